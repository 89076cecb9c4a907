"""Delimited text, sound or damaged, against Python's `csv`."""

import csv
import io
import re
from dataclasses import dataclass

import pytest
from hypothesis import strategies as st

from incoming_pipeline_tests.fuzzing.harness import damage, damaged, fuzzed, joined, or_refusal
from incoming_pipeline_tests.readers.reading import in_chunks_of, read_path

pytestmark = pytest.mark.slow

# Files are made with a comma and a double quote, which a dialect then swaps for its own.
PIECES = [*'ab1 ,,""\n\r\t#^$é😀', "\r\n", '""', '","', '"\n', "x^", "\\", "\\\\", '\\"', "\\,"]
PIECES += [*"\0\x0b\x0c\x1a\x1c\x1f\x7f\x85\xa0\u2028\ufeff"]
BLANK = re.compile(r"[\s\x1a\ufeff]*")


@dataclass
class Dialect:
    delimiter: str
    quote: str | None
    escape: str | None
    has_header: bool
    encoding: str
    chunk_bytes: int

    def respelled(self, text):
        return text.replace('"', self.quote or '"').replace(",", self.delimiter)

    def without_differences(self, text):
        """Less what the manual says that incoming reads in another way than `csv`."""
        text = text.lstrip("\ufeff").rstrip("\x1a")
        if self.escape:
            # It protects no other character, nor a line break outside quotes.
            marks = '\\,"' if self.quote else "\\,"
            text = re.sub(r"(?s)\\(.?)", lambda m: m[0] if m[1] in [*marks] else m[1], text)
        if self.quote:
            text = re.sub(r'(?<![^,\r\n])[ \t]+(?=")|(?<=")[ \t]+(?![^,\r\n])', "", text)
        return text.replace("\t", " ") if self.delimiter == "\t" else text

    def records(self, text):
        """Each record's first line, its count of lines, and its fields or None if `csv` balks."""
        lines = io.StringIO(text, newline="").readlines()
        quoting = csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE
        options = {"quoting": quoting, "escapechar": self.escape}
        reader, done = csv.reader(lines, **options), 0
        for _ in reader:
            try:
                [fields] = csv.reader(lines[done : reader.line_num], strict=True, **options)
                fields = [*map(self.respelled, fields)]
            except csv.Error:
                fields = None
            yield done + 1, reader.line_num - done, fields
            done = reader.line_num

    def read(self, path, text, names):
        path.write_bytes(self.respelled(text).encode(self.encoding))
        format = {"quote": self.quote, "escape": self.escape, "encoding": self.encoding}
        format |= {"delimiter": self.delimiter, "header": self.has_header}
        with in_chunks_of(self.chunk_bytes):
            return or_refusal(read_path, path, " ".join(names), **format)


DIALECTS = st.builds(
    Dialect,
    st.sampled_from([",", ";", "\t", "|", "§", "|@|"]),
    st.sampled_from(['"', '"', "'", None]),
    st.sampled_from([None, None, "\\"]),
    st.booleans(),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([1 << 20, 1 << 20, 5, 23]),
)


@st.composite
def tables(draw):
    """A width, and rows of that width as `csv` writes them."""
    width, out = draw(st.integers(1, 4)), io.StringIO()
    row = st.lists(joined(PIECES, 4), min_size=width, max_size=width)
    quoting = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    writer = csv.writer(out, quoting=quoting, lineterminator=draw(st.sampled_from(["\n", "\r\n"])))
    # The first 20 records are read together, so only later ones meet the end of a block.
    writer.writerows([["p"] * width] * draw(st.sampled_from([0, 21])))
    start = out.tell()
    writer.writerows(draw(st.lists(row, min_size=1, max_size=6)))
    text = out.getvalue()
    return width, text[:start] + damaged(text[start:], draw(damage(PIECES)))


@fuzzed("delimited", tables(), DIALECTS, examples=150)
def test_records_are_those_of_pythons_csv_or_are_refused(folder, table, dialect):
    width, text = table
    names = [f"c{n}" for n in range(width)]
    while text != (text := dialect.without_differences(text)):
        pass
    text = (",".join(names) + "\n" if dialect.has_header else "") + text
    records = list(dialect.records(text))[dialect.has_header :]
    result = dialect.read(folder / "f.csv", text, names)
    if dialect.escape and '"\\' in text and any(fields is None for _, _, fields in records):
        return "not compared"  # `csv` takes an escape that follows a closing quote for text.
    is_dump = dialect.escape and not dialect.quote
    if result is None:
        is_lost = any(fields is None and lines > 1 for _, lines, fields in records)
        is_lost |= bool(is_dump) and text.endswith("\r")
        assert is_lost or records[-1][2] is None or "\0" in text, "a sound file is refused"
        return "refused"
    if is_dump and "\r" in text:
        return "not compared"  # As in MySQL's dumps, a CR may be part of a value.
    loaded = dict(zip(result.lines, result.rows, strict=True))
    rejected = {line for line, _, _ in result.rejects}
    assert len(loaded) + len(rejected) + result.skipped == len(records)
    has_spare = any(f and f[width:] and _is_blank(f[width:]) for _, _, f in records)
    for line, _, fields in records:
        if line in loaded:
            assert fields and loaded[line] == tuple(fields[:width]) and _is_blank(fields[width:])
        elif line in rejected:
            assert fields is None or len(fields) != width or has_spare, "a sound record is rejected"
        else:
            assert fields is None or _is_blank(fields), "a record is passed over"
    return "agreed"


def _is_blank(fields):
    return BLANK.fullmatch("".join(fields))
