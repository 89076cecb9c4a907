"""A JSON record that is walked through, as a large one is, against the same record read whole."""

import json
from unittest import mock

import pytest
from hypothesis import strategies as st

from incoming_pipeline.config import Format
from incoming_pipeline.config.parts import Part
from incoming_pipeline.readers import read
from incoming_pipeline.readers.json import parts as json_parts
from incoming_pipeline_tests.fuzzing.harness import fuzzed, or_refusal
from incoming_pipeline_tests.readers.reading import in_chunks_of

pytestmark = pytest.mark.slow

LONG = "a text that is longer than a small record"
SCALARS = st.sampled_from([None, 1, "", "a", LONG, LONG * 4])
VALUES = st.recursive(
    SCALARS,
    lambda values: (
        st.lists(values, max_size=3) | st.dictionaries(st.sampled_from("nx"), values, max_size=2)
    ),
    max_leaves=6,
)


def records(**keys):
    """Objects with some of these keys, in any order."""
    some = st.fixed_dictionaries({}, optional=keys)
    return some.flatmap(lambda record: st.permutations([*record.items()])).map(dict)


def children(each):
    return st.lists(each, max_size=3) | each | VALUES


LINES = children(records(n=VALUES, tags=children(records(n=VALUES))))
ORDERS = st.lists(records(n=VALUES, x=VALUES, box=records(n=VALUES, lines=LINES)), max_size=3)
LAST = {"n": 1, "x": {"n": 1}, "box": {"n": 1, "lines": [{"n": 1, "tags": [{"n": 1}]}]}}
"""So that no column is missing."""
SOURCES = st.sampled_from(["n", "x", "x.n", "box", "box.n", "box.lines", "."])


def _read(path, source, large_record, chunk_bytes):
    parts = {
        "orders": Part(records="orders", columns=[{"name": "kept", "source": source}]),
        "lines": Part(records="box.lines", parent="orders", columns=[{"name": "n"}]),
        "tags": Part(records="tags", parent="lines", columns=[{"name": "n"}]),
    }
    with in_chunks_of(chunk_bytes), mock.patch.object(json_parts, "LARGE_RECORD", large_record):
        batches = [*read(path, path.name, Format(), (), parts=parts)]
    rows = (row | {"part": each.part} for each in batches for row in each.values.to_dicts())
    rejects = (row for each in batches for row in each.rejects.select("line", "code").rows())
    return sorted(rows, key=lambda row: row["_line"]), sorted(rejects)


@fuzzed(
    "json", ORDERS, SOURCES, st.sampled_from([5, 20, 60]), st.sampled_from([3, 29]), examples=20
)
def test_a_large_record_gives_the_rows_of_a_small_one(folder, orders, source, large, chunk_bytes):
    (path := folder / "f.json").write_text(json.dumps({"orders": [LAST, *orders]}))
    walked = or_refusal(_read, path, source, large, chunk_bytes)
    assert walked == or_refusal(_read, path, source, 1 << 20, 1 << 20)
    return "agreed" if walked else "refused"
