"""JSON: an object on each line, or an array of objects."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from incoming_pipeline.model.batch import TextBatch
from incoming_pipeline.model.table import LINE
from incoming_pipeline.readers.json.framing import is_document, of_document, of_lines, opening
from incoming_pipeline.readers.json.objects import Splitter
from incoming_pipeline.readers.json.preview import preview
from incoming_pipeline.readers.paths import Paths
from incoming_pipeline.readers.request import Request
from incoming_pipeline.readers.text import RECORDS, Block

__all__ = ["preview", "read"]


def read(request: Request) -> Iterator[TextBatch]:
    if not any(column.optional for column in request.columns):
        yield from _batches(request)
        return
    # A column that no record has is left out of every batch, and only the whole file can tell.
    with request.content.repeatable() as again:
        *_, header = (batch.header for batch in _batches(replace(request, content=again())))
        paths = Paths(request)
        held = {column.name for path in header or () for column in paths.at(path)}
        columns = [c for c in request.columns if c.name in held or not c.optional]
        yield from _batches(replace(request, content=again(), columns=columns))


def _batches(request: Request) -> Iterator[TextBatch]:
    request, first_line = opening(request)
    is_strict = is_document(request, first_line)
    split = Splitter(request, is_strict=is_strict)
    last = split(Block(pl.DataFrame(schema=RECORDS)))
    for last in (of_document if is_strict else of_lines)(request, split):
        yield replace(last, sums={})
    header, notes = split.close()
    values, typed = last.values.clear(), last.values.clear().drop(LINE).cast(pl.Boolean)
    yield TextBatch(
        values, last.records, typed=typed, sums=last.sums, notes=notes, header=header, progress=1.0
    )
