"""JSON in each layout, sound or damaged, against Python's `json`."""

import json
import re

import pytest
from hypothesis import strategies as st

from incoming_pipeline_tests.fuzzing.harness import damage, damaged, fuzzed, joined, or_refusal
from incoming_pipeline_tests.readers.reading import in_chunks_of
from incoming_pipeline_tests.readers.workbooks import batches_of

pytestmark = pytest.mark.slow

PATHS = ("k", "qty", "c.id")
COLUMNS = [{"name": path.replace(".", "_"), "source": path} for path in PATHS]
LAST = '{"k":1,"qty":2,"c":{"id":3}}'
"""So that no column is missing."""

CHARACTERS = [*"a:,{}[] é😀\x7f\x85\u2028", "null", r"\"", r"\":", r"\\", r"\/", r"\n", r"\b"]
CHARACTERS += [r"\u0000", r"\u0022", r"\u00E9", r"\ud83d\ude00", r"\ud83d", r"\uDE00", "ud83d"]
PIECES = [*'"\\:,{}[]0-+.eE \t\n\r\x0c\0é', "null", "NaN", '"k":', "},{", "\\u"]
NUMBERS = ["0", "-0", "7", "1.10", "-1E+400", "2e-3", "12345678901234567890123.4500", "NaN"]
KEYS = ["k", "qty", "c", "id", "x", "K", "q_ty", "c.id", r"\u006b", "", ":", r"x\":", "k:"]

GAPS = st.sampled_from(["", "", "", " ", "\t "])
STRINGS = joined(CHARACTERS, 4).map('"{}"'.format)
SCALARS = STRINGS | st.sampled_from([*NUMBERS, "true", "false", "null"])


def objects(values):
    member = st.builds('{2}"{0}"{3}:{2}{1}{3}'.format, st.sampled_from(KEYS), values, GAPS, GAPS)
    return st.lists(member, max_size=4).map(lambda members: "{" + ",".join(members) + "}")


def arrays(values):
    return st.builds(
        lambda v, gap: f"[{gap}{f'{gap},'.join(v)}]", st.lists(values, max_size=3), GAPS
    )


VALUES = st.recursive(SCALARS, lambda values: objects(values) | arrays(values), max_leaves=5)
# Flat records with the same keys are split in a quicker way.
ALIKE = st.builds('{{"k":{}, "qty": {},"c.id":{}}}'.format, SCALARS, SCALARS, SCALARS)
RECORDS = st.lists(ALIKE | objects(VALUES) | objects(objects(SCALARS)) | VALUES, max_size=5)
CHUNKS = st.sampled_from([1 << 20, 1 << 20, 3, 29])


class Members(list):
    """An object's keys and values, repeated ones too."""

    def __eq__(self, other):
        return isinstance(other, Members) and list(self) == list(other)


class Unreadable(Exception):
    """A record that the manual says is a reject."""


def _number(written):
    return written.encode()


DECODER = json.JSONDecoder(
    object_pairs_hook=Members, parse_float=_number, parse_int=_number, parse_constant=_number
)


def _name(key):
    return re.sub(r"[\s_]", "", key.casefold())


def _found(record, path, above=""):
    """Each key that spells the path, and its value."""
    for key, value in record:
        if _name(above + key) == path:
            yield above + key, value
        elif path.startswith(_name(above + key) + "."):
            if isinstance(value, Members):
                yield from _found(value, path, f"{above}{key}.")
            elif value not in (None, "", []):
                raise Unreadable


def _value_at(record, path):
    found = list(_found(record, path))
    values = [value for key, value in found if key == path]  # `LAST` has that spelling
    if values[1:] or any(isinstance(v, str) and re.search("[\ud800-\udfff]", v) for v in values):
        raise Unreadable
    return values[0] if values else None


def _row(record):
    """None for a reject."""
    try:
        return [_value_at(record, path) for path in PATHS] if isinstance(record, Members) else None
    except Unreadable:
        return None


def _compare(batches, records):
    """`records` has what `json` read, by line."""
    rows = {line: row for batch in batches for *row, line in batch.values.rows()}
    expected = {line: _row(record) for line, record in records.items()}
    rejected = {line for batch in batches for line in batch.rejects["line"]}
    assert rejected == {line for line, row in expected.items() if row is None}
    assert rows.keys() == expected.keys() - rejected
    for line, row in rows.items():
        for text, value in zip(row, expected[line], strict=True):
            assert (text if isinstance(value, str | None) else DECODER.decode(text)) == value


def _read(path, text, chunk_bytes, **format):
    path.write_bytes(text.encode())
    with in_chunks_of(chunk_bytes):
        return or_refusal(batches_of, path, COLUMNS, **format)


def _decoded(text):
    try:
        return DECODER.decode(text)
    except ValueError:
        return Unreadable


def _by_line(text):
    lines = enumerate(re.split(r"\r\n?|\n", text), 1)
    return {number: _decoded(line) for number, line in lines if line.strip()}


def _starts_with_a_row(text):
    """Whether the first line has a whole array that starts with a plain value, as a row does."""
    first = re.split(r"[\r\n]", text)[0]
    try:
        row, end = DECODER.raw_decode(first)
    except ValueError:
        return False
    is_document = not text[end:].strip() or first[end:].lstrip().startswith("[")
    return bool(row) and not isinstance(row[0], list) and not is_document


@fuzzed("json", RECORDS, damage(PIECES), CHUNKS, examples=80)
def test_lines_are_read_as_pythons_json_reads_each(folder, records, edits, chunk_bytes):
    text = damaged("\n".join(records), edits) + "\n" + LAST
    # It might be taken for a document, or for UTF-16.
    if re.match(r"\s*(\[|\{[^\S\r\n]*[\r\n]|.*\}\s*\{|\0*[\[{]\0)", text):
        text = f"{LAST}\n{text}"
    batches = _read(folder / "f.jsonl", text, chunk_bytes)
    assert batches is not None
    _compare(batches, _by_line(text))


FRAMES = {
    "[%s]": None,
    '{"before":[1,{"a":"]"}],"data":{"n":-1.5e3,"items":\n[\n%s\n]},"z":null}\n': "data.items",
}


@fuzzed("json", RECORDS, st.sampled_from([*FRAMES]), damage(PIECES), CHUNKS, examples=80)
def test_a_document_is_read_as_pythons_json_reads_it_or_is_refused(
    folder, records, frame, edits, chunk_bytes
):
    whole = frame % ",\n".join([*records, LAST])
    text = whole[0] + damaged(whole[1:], edits)
    batches = _read(folder / "f.json", text, chunk_bytes, records=FRAMES[frame])
    if batches is None:
        assert text != whole, "a sound file is refused"
        return "refused"
    if not FRAMES[frame] and _starts_with_a_row(text):  # The damage has made it JSON Lines.
        _compare(batches, _by_line(text))
        return "agreed"
    records = []
    while text := text.strip(" \t\r\n"):
        array, end = DECODER.raw_decode(text)
        if FRAMES[frame]:
            [array] = (value for _, value in _found(array, FRAMES[frame]) if type(value) is list)
        records, text = records + array, text[end:]
    # If the damage has left a column with no value, it may read another spelling of its key.
    if any(all(v is None for v in c) for c in zip(*filter(None, map(_row, records)), strict=True)):
        return "read"
    _compare(batches, dict(enumerate(records, 1)))
    return "agreed"
