"""Fixed-width text."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from incoming_pipeline.config import Column
from incoming_pipeline.model.batch import TextBatch, no_rejects
from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.model.table import LINE
from incoming_pipeline.readers.dialect import Dialect
from incoming_pipeline.readers.head import preview, top_lines
from incoming_pipeline.readers.header import header_key
from incoming_pipeline.readers.records import Split, batches, record_rejects
from incoming_pipeline.readers.request import Request, listed
from incoming_pipeline.readers.text import TEXT, Block, Text

__all__ = ["preview", "read"]


def read(request: Request) -> Iterator[TextBatch]:
    text = Text(request)
    if request.format.has_header:
        _skip_header(request, text)
    yield from batches(text, request.format, Dialect(), partial(_Splitter, request))


def _skip_header(request: Request, text: Text) -> None:
    keys = [header_key(column.header) for column in request.columns]
    for line in map(header_key, top_lines(text)):
        if all(key in line for key in keys):
            text.skip()
            return
    raise FileFault(
        f"no header was found that holds {listed([c.header for c in request.columns])}. Set the "
        "columns' source, or format.header: false with format.skip_lines for the headings"
    )


def _span(column: Column) -> tuple[int, int]:
    """The column's 0-based start, and its width."""
    assert column.start and column.width
    return column.start - 1, column.width


class _Splitter:
    def __init__(self, request: Request, sample: pl.DataFrame) -> None:
        self._request = request
        self._end = max(sum(_span(column)) for column in request.columns)
        # Editors drop trailing spaces, which leaves text whole. A number would be cut or nulled.
        exact = [column for column in request.columns if column.type.kind != "text"]
        self._needed = max((sum(_span(column)) for column in exact), default=0)
        longer = sum(bool(line[self._end :].strip()) for line in sample[TEXT])
        self._has_more_columns = 2 * longer > len(sample)
        self._noted = False

    def __call__(self, block: Block) -> Split:
        records, rejects = block.records, no_rejects()
        is_ascii = block.source is not None and block.source.isascii()
        lengths = records[TEXT].str.len_bytes() if is_ascii else records[TEXT].str.len_chars()
        is_bad, notes = lengths < self._needed, tuple[str, ...]()
        if (lengths > self._end).any():
            spills, notes = self._look_past_the_end(records)
            is_bad |= spills
        if is_bad.any():
            records, rejects = records.filter(~is_bad), self._rejects(records.filter(is_bad))
        values = (
            pl.col(TEXT).str.slice(*_span(column)).str.strip_chars(" ").alias(column.name)
            for column in self._request.columns
        )
        return Split(records.select(*values, LINE), rejects, notes)

    def _look_past_the_end(self, records: pl.DataFrame) -> tuple[pl.Series, tuple[str, ...]]:
        """Which lines' last value overflows, and the note for any other text out there."""
        tail = records[TEXT].str.slice(self._end - 1)
        spills = tail.str.contains(r"^\S\S") & (not self._has_more_columns)
        if self._noted or not (tail.str.contains(r"^.\s*\S") & ~spills).any():
            return spills, ()
        self._noted = True
        return spills, self._request.undeclared([f"the text after character {self._end}"])

    def _rejects(self, records: pl.DataFrame) -> pl.DataFrame:
        length = pl.col(TEXT).str.len_chars()
        is_short = length < self._needed
        short = (
            f"has {{}} characters, and the columns need {self._needed}. Check their start and "
            "width. If it is no record, leave it out with format.skip_lines"
        )
        long = f"has a value that runs past character {self._end}. Check the last column's width"
        return record_rejects(
            records,
            pl.when(is_short).then(pl.lit("line too short")).otherwise(pl.lit("line too long")),
            pl.when(is_short).then(pl.format(short, length)).otherwise(pl.lit(long)),
        )
