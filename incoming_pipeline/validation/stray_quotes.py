"""Telling a value of several lines from the records that two stray quotes enclose."""

from collections.abc import Sequence

import polars as pl

from incoming_pipeline.config import Column, Feed
from incoming_pipeline.model.batch import TextBatch
from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.model.sections import place
from incoming_pipeline.model.table import LINE
from incoming_pipeline.validation.cast import cast
from incoming_pipeline.validation.flaws import values_of
from incoming_pipeline.validation.spelling import Spelling

_ADVICE = """Set format.quote to null if quotes are plain text, or to '"' if they enclose values"""


def judge_quotes(batch: TextBatch, feed: Feed, columns: Sequence[Column]) -> str | None:
    """Refuses a record that has two readings. Gives a notice where there are no types to tell."""
    lines = batch.enclosed_lines
    if lines is None:
        return None
    typed = [c for c in columns if c.name in lines.columns and c.type.kind != "text"]
    for column in typed:
        flaws = cast(values_of(lines, column.name), column.type, Spelling.of(column, feed)).flaws
        if flaws:
            unreadable = lines[LINE].gather(pl.concat(flaw.rows for flaw in flaws))
            lines = lines.filter(~pl.col(LINE).is_in(unreadable.implode()))
    if lines.is_empty():
        return None
    doubt = (
        f"{place(lines[LINE][0], [batch.section])}: a quote opens a value of several lines, "
        "and each of them could also be a record of its own"
    )
    if typed:
        raise FileFault(f"{doubt}. {_ADVICE}")
    return f"{doubt}. They were read as one record. {_ADVICE}"
