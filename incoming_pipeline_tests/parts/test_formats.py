"""Every format gives the same tables, and each has its own ways to go wrong."""

import gzip
import io
import json
import random
import zipfile

import pytest

from incoming_pipeline.config import Format
from incoming_pipeline.config.parts import Part
from incoming_pipeline.readers import read, unpack
from incoming_pipeline.readers.json import parts as json_parts
from incoming_pipeline_tests.parts.trees import (
    FORMATS,
    PARENTS,
    Record,
    batch,
    expected,
    families,
    settings,
    stored,
    written,
)

pytestmark = pytest.mark.slow


def random_record(chance, part):
    kinds = [name for name, parent in PARENTS.items() if parent == part]
    chance.shuffle(kinds)
    counts = {kind: chance.choice([0, 1, 1, 2, 5]) for kind in kinds}
    inner = [random_record(chance, kind) for kind in kinds for _ in range(counts[kind])]
    n = "oops" if chance.random() < 0.04 else chance.randrange(-99, 9999)
    return Record(part, n, chance.choice(["a", "é b", "x]}", "N"]), inner)


@pytest.mark.parametrize("format", FORMATS)
def test_random_trees_give_the_same_tables_in_every_format(site, monkeypatch, format):
    site.configure(feeds={"f": settings(format) | {"max_rejected": "100%"}})
    for seed in range(3):
        chance = random.Random(seed)
        tree = [random_record(chance, "batches") for _ in range(8)]
        if seed:  # Families then lie across blocks, and JSON walks through the larger ones.
            monkeypatch.setattr(unpack, "CHUNK_BYTES", 400 * seed)
            monkeypatch.setattr(json_parts, "LARGE_RECORD", 150 * seed)
        site.load(f"{seed}.{format}", written(format, tree))
        tables, rejected = expected(tree)
        assert rejected and all(tables.values())
        assert not site.blocked()
        assert stored(site, f"_file_id = {seed + 1}") == tables
        own = f"SELECT line FROM _incoming_rejects WHERE file_id = {seed + 1} ORDER BY ordinal"
        assert [line for (line,) in site.query(own)] == rejected
        counts = site.ledger("rows_loaded, rows_rejected, parts")[-1]
        assert counts[:2] == (sum(map(len, tables.values())), len(rejected))
        loaded = {name: part["rows_loaded"] for name, part in json.loads(counts[2]).items()}
        assert loaded == {name: len(rows) for name, rows in tables.items()}
    assert site.problems() == []


def rejects(site):
    return site.query("SELECT line, code FROM _incoming_rejects ORDER BY file_id, ordinal")


def test_a_line_of_no_part_withholds_its_family_and_an_orphan_is_a_reject(site):
    own = settings("csv")
    own["format"] |= {"skip_lines": ["^#"], "trailer": r"^END,(?P<rows>\d+)"}
    site.configure(feeds={"f": own | {"max_rejected": 3}})
    lines = ["E,9,w", "#", "B,1,w", "E,1,w", "N,0,w", "B,2,w", "?", "E,2,w", "B,3,w", "N,0,w"]
    site.load("a.csv", "\n".join([*lines, "B,4,w", "END,10\n"]))
    assert families(site) == {1: [1], 4: []}
    assert rejects(site) == [
        *[(1, "no-parent"), (6, "withheld"), (7, "no-part")],
        *[(8, "withheld"), (9, "withheld"), (10, "no-parent")],
    ]
    assert site.ledger("rows_read, rows_loaded, rows_skipped") == [(11, 4, 1)]
    site.load("b.csv", "E,9,w\nEND,1\n")
    assert (site.blocked(), rejects(site)[-1]) == (None, (1, "no-parent"))


def test_by_default_one_reject_blocks_the_file_and_no_table_gets_a_row(site):
    site.configure(feeds={"f": settings("fixed")})
    site.load("a.txt", written("fixed", [batch(1, 1)]))
    site.load("b.txt", written("fixed", [batch(2, 2), batch(3, "oops")]) + "?\n")
    assert 'line 5, column n: "oops"' in site.blocked()
    assert "line 7: fits the keep_lines of no part" in site.blocked()
    assert families(site) == {1: [1]}


def test_no_family_runs_on_into_the_next_member_of_an_archive(site):
    own = settings("csv")
    site.configure(
        feeds={"f": own | {"format": own["format"] | {"member": "*"}, "max_rejected": 1}}
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", written("csv", [batch(1, 1)]))
        archive.writestr("b.csv", "E,9,w\n" + written("csv", [batch(2, 2)]))
    site.load("a.zip", file.getvalue())
    assert (families(site), rejects(site)) == ({1: [1], 2: [2]}, [(4, "no-parent")])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("B*1*w~E*12", "line 2: the last line does not end in format.line_end"),
        ("B*1*w~\nE*1\n2*w~", "line 2: it has a line break"),
    ],
)
def test_a_cut_or_wrapped_line_is_not_taken_for_a_short_one(site, text, words):
    site.configure(feeds={"f": settings("x12")})
    site.load("a.edi", 'B*1~B*2*"w~')
    assert site.query("SELECT n, word FROM batches ORDER BY n") == [(1, None), (2, '"w')]
    site.load("b.edi", text)
    assert words in site.blocked()


@pytest.mark.parametrize(
    ("most", "text", "words"),
    [
        (None, "B*1*O*Brien~B*2~", "line 1: has 4 fields, and the feed declares 3"),
        (None, "B*1*w~B*2*wB*3*w~", "line 2: has 5 fields, and a usual record has 3"),
        (None, "B*1*w*x~B*2*w*x~B*3~", None),
        (4, "B*1~B*2~B*3*w*x~", None),
        (4, "B*1*O*Brien*x~", "line 1: has 5 fields, and max_fields is 4"),
    ],
)
def test_a_stray_delimiter_or_a_lost_line_end_in_x12_is_a_reject(site, most, text, words):
    own = settings("x12")
    own["parts"]["batches"]["max_fields"] = most
    site.configure(feeds={"f": own}).load("a.edi", text)
    if words:
        assert words in site.blocked()
        assert "set max_fields on its part" in site.blocked()
    else:
        assert families(site) == {1: [], 2: [], 3: []}


def test_json_has_objects_plain_values_and_parts_that_are_not_related(site):
    parts = {
        "pages": {"records": ".", "columns": [{"name": "at", "source": "meta.at"}]},
        "items": {"records": "data.items", "columns": [{"name": "id", "type": "integer"}]},
        "tags": {"records": "tags", "parent": "items", "columns": [{"name": "tag", "source": "."}]},
        "owners": {
            "records": "owner",
            "parent": "items",
            "columns": [{"name": "name"}, {"name": "city", "if_absent": "?"}],
        },
    }
    site.configure(feeds={"f": {"parts": parts, "max_rejected": 1, "extra_columns": "fail"}})
    items = [
        {"owner": {"name": "Ada"}, "id": 1, "tags": ["a", 2]},
        {"id": 2, "tags": "c", "owner": {"name": "Bo"}},
        {"id": 3, "tags": None},
    ]
    document = {"data": {"items": items}, "meta": {"at": "noon"}}
    site.load("a.json.gz", gzip.compress(json.dumps(document, indent=2).encode()))
    assert site.query('SELECT _line, "at" FROM pages') == [(1, "noon")]
    assert site.query("SELECT _line, id FROM items ORDER BY 1") == [(2, 1), (8, 3)]
    assert site.query("SELECT _line, _parent_line, name, city FROM owners") == [(3, 2, "Ada", "?")]
    assert site.query("SELECT _line, tag FROM tags ORDER BY 1") == [(4, "a"), (5, "2")]
    assert rejects(site) == [(6, "not-an-array"), (7, "withheld")]


def test_a_json_document_without_the_parts_blocks_and_a_misspelt_path_is_a_notice(site):
    own = settings("json")
    own["parts"]["totals"]["records"] = "total"
    site.configure(feeds={"f": own})
    site.load("a.json", '{"data": [{"n": 1, "word": "w", "totals": [{"n": 1}]}]}')
    assert 'no record has "total", and nothing reads the array "totals"' in site.notices()[-1]
    site.load("b.json", '{"error": "try later"}')
    assert 'the JSON document has no records at "data"' in site.blocked()


@pytest.mark.parametrize("source", ["shape.points", "shape", "."])
@pytest.mark.parametrize("is_large", [False, True])
def test_a_column_keeps_its_json_beside_a_child_part(tmp_path, monkeypatch, source, is_large):
    if is_large:
        monkeypatch.setattr(unpack, "CHUNK_BYTES", 100)
        monkeypatch.setattr(json_parts, "LARGE_RECORD", 50)
    order = {"shape": {"points": [*range(200)]}, "lines": [{"n": 7}]}
    (path := tmp_path / "f.json").write_text(json.dumps({"orders": [order]}))
    parts = {
        "orders": Part(records="orders", columns=[{"name": "kept", "source": source}]),
        "lines": Part(records="lines", parent="orders", columns=[{"name": "n"}]),
    }
    batches = read(path, path.name, Format(), (), parts=parts)
    rows = sorted((each.part, row) for each in batches for row in each.values.rows())
    kept = {"shape.points": [*range(200)], "shape": order["shape"], ".": order}[source]
    assert rows == [("lines", ("7", 2, 1)), ("orders", (json.dumps(kept).replace(" ", ""), 1))]


@pytest.mark.parametrize("length", [5, 200])
@pytest.mark.parametrize("source", ["n", "."])
def test_a_text_in_place_of_an_array_rejects_its_parent(tmp_path, monkeypatch, source, length):
    monkeypatch.setattr(unpack, "CHUNK_BYTES", 20)
    monkeypatch.setattr(json_parts, "LARGE_RECORD", 50)
    orders = [{"id": 1, "lines": [{"n": 7}]}, {"id": 2, "lines": "x" * length}]
    (path := tmp_path / "f.json").write_text(json.dumps({"orders": orders}))
    parts = {
        "orders": Part(records="orders", columns=[{"name": "id"}]),
        "lines": Part(records="lines", parent="orders", columns=[{"name": "n", "source": source}]),
    }
    batches = [*read(path, path.name, Format(), (), parts=parts)]
    assert sorted(line for each in batches for line in each.values["_line"]) == [1, 2]
    found = [row for each in batches for row in each.rejects.select("line", "code").rows()]
    assert found == [(3, "not-an-array")]
