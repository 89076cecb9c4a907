"""Random typed tables, written by Python's csv module in random dialects."""

import csv
import io
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

from hypothesis import strategies as st

from incoming_pipeline.model.errors import FileFault
from incoming_pipeline_tests.fuzzing.harness import fuzzed
from incoming_pipeline_tests.readers.reading import in_chunks_of
from incoming_pipeline_tests.reading.staging import rows_of, stage_file
from incoming_pipeline_tests.support.feeds import make_feed

TIMES = st.datetimes(datetime(1000, 1, 1), datetime(9999, 1, 1))
VALUES = {
    "text": st.text("ab0 ,;|\t\"'\\\né€", min_size=1, max_size=8).map(lambda t: t.strip() or "x"),
    "integer": st.integers(-(2**63), 2**63 - 1),
    "decimal(20,4)": st.integers(1 - 10**20, 10**20 - 1).map(lambda n: Decimal(n).scaleb(-4)),
    "float": st.floats(allow_nan=False, allow_infinity=False),
    "boolean": st.booleans(),
    "date": TIMES.map(datetime.date),
    "timestamp": TIMES,
    "timestamptz": TIMES.map(lambda time: time.replace(tzinfo=UTC)),
}


@dataclass
class Dialect:
    delimiter: str
    line_end: str
    quoting: int
    escape: str | None
    encoding: str
    decimal_mark: str
    day_first: bool
    title: str
    chunk_bytes: int

    def spell(self, value):
        if isinstance(value, Decimal | float):
            return str(value).replace(".", self.decimal_mark)
        if self.day_first and hasattr(value, "year"):
            return re.sub(r"^(\d+)-(\d+)-(\d+)", r"\3/\2/\1", str(value))
        return "" if value is None else str(value)

    def record(self, fields):
        out = io.StringIO()
        csv.writer(
            out,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_ALL if self.escape else self.quoting,
            escapechar=self.escape,
            doublequote=not self.escape,
        ).writerow(fields)
        return out.getvalue().removesuffix("\r\n")

    def stage(self, folder, types, records, **settings):
        """The staged file, and the line on which each record starts."""
        header = self.record([f"Col {n}" for n in range(len(types))])
        text, lines = self.title + header + self.line_end, []
        for record in records:
            lines.append(len(re.findall(r"\r\n?|\n", text)) + 1)
            text += record + self.line_end
        (folder / "f.csv").write_bytes(text.encode(self.encoding))
        format = {"encoding": self.encoding, "decimal_mark": self.decimal_mark}
        format |= {"escape": self.escape, "date_order": "dmy" if self.day_first else None}
        columns = [{"name": f"col_{n}", "type": type} for n, type in enumerate(types)]

        def read(**more):
            feed = make_feed(folder, format=format | more, columns=columns, **settings)
            with in_chunks_of(self.chunk_bytes):
                return stage_file(folder / "f.csv", feed), lines

        try:
            return read()
        except FileFault as fault:
            if "could also be a record of its own" not in str(fault):
                raise
        return read(quote='"')


DIALECTS = st.builds(
    Dialect,
    st.sampled_from(",;|\t"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([None, None, "\\"]),
    st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
    st.sampled_from(".,"),
    st.booleans(),
    st.sampled_from(["", 'Export, "May"\n\n']),
    st.sampled_from([37, 1 << 20]),
)


@st.composite
def tables(draw):
    """The first column is an integer that is never null, so that no row is all blank."""
    types = draw(st.lists(st.sampled_from(list(VALUES)), min_size=1, max_size=4))
    row = st.tuples(VALUES["integer"], *(VALUES[type] | st.none() for type in types))
    return ["integer", *types], draw(st.lists(row, min_size=1, max_size=10))


@fuzzed("delimited", tables(), DIALECTS, examples=60)
def test_a_table_comes_back_exactly(folder, table, dialect):
    types, rows = table
    records = [dialect.record(map(dialect.spell, row)) for row in rows]
    staged, lines = dialect.stage(folder, types, records)
    assert rows_of(staged) == rows
    assert [line for frame in staged.rows() for line in frame["_line"]] == lines


DAMAGE = {
    "none": lambda fields: fields,
    "blank": lambda fields: [""] * len(fields),
    "short": lambda fields: fields[:-1],
    "long": lambda fields: [*fields, "more"],
    "bad value": lambda fields: ["many", *fields[1:]],
}


@fuzzed(
    "delimited",
    tables(),
    DIALECTS,
    st.lists(st.sampled_from(list(DAMAGE)), min_size=10, max_size=10),
    examples=60,
)
def test_damage_is_counted_and_found_on_its_own_line(folder, table, dialect, damage):
    types, rows = table
    harmed = list(zip(rows, damage, strict=False))
    records = [dialect.record(DAMAGE[how]([*map(dialect.spell, row)])) for row, how in harmed]
    staged, lines = dialect.stage(folder, types, records, max_rejected=10)
    whole = [row for row, how in harmed if how == "none"]
    bad = [
        (lines[n], records[n]) for n, (_, how) in enumerate(harmed) if how not in ("none", "blank")
    ]
    assert rows_of(staged) == whole
    assert [row for frame in staged.rejects() for row in frame["line", "record"].rows()] == bad
    counts = staged.counts
    assert (counts.read, counts.loaded, counts.rejected) == (len(rows), len(whole), len(bad))
    assert counts.skipped == len(rows) - len(whole) - len(bad)


def test_a_value_whose_lines_could_be_records_loads_once_the_quote_is_declared(tmp_path):
    dialect = Dialect(";", "\n", csv.QUOTE_MINIMAL, None, "utf-8", ".", False, "", 37)
    staged, _ = dialect.stage(tmp_path, ["integer", "text"], ['0;"0\n;"'])
    assert rows_of(staged) == [(0, "0\n;")]
