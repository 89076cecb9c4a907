"""Parquet. Its values go through text, so that the same rules judge them as any other's."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import polars as pl
import pyarrow as pa

from incoming_pipeline.config import Column
from incoming_pipeline.model.batch import REJECT_SCHEMA, Stored, TextBatch, no_rejects
from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.model.table import LINE
from incoming_pipeline.readers import limits, unpack
from incoming_pipeline.readers.parquet.file import BATCH_BYTES, Field, ParquetFile
from incoming_pipeline.readers.parquet.values import as_series, as_text, column_type, is_typed
from incoming_pipeline.readers.paths import Paths, is_read_as_written, refuse_line_settings
from incoming_pipeline.readers.preview import Preview
from incoming_pipeline.readers.request import Request, shown
from incoming_pipeline.readers.rescue import with_rescued

_NOT_TEXT = "holds bytes that are not UTF-8 text. Ask for it as text, or leave the column out"


def read(request: Request) -> Iterator[TextBatch]:
    refuse_line_settings(request, "Parquet")
    with _opened(request) as file:
        paths = Paths(request)
        fields = file.fields(paths.below)
        header = tuple(field.path for field in fields)
        paths.check_held(header)
        notes = paths.undeclared(header)
        chosen = [(c, field) for c in request.columns if (field := _field_of(c, fields, paths))]
        nothing = pl.DataFrame(schema={c.name: pl.String for c, _ in chosen} | {LINE: pl.Int64})
        no_marks = nothing.drop(LINE).cast(pl.Boolean)
        others = [f for f in fields if not paths.is_declared(f.path)] if request.rescues else None
        nothing = nothing if others is None else with_rescued(nothing, [])
        yield TextBatch(
            nothing, partial(_records, nothing), typed=no_marks, notes=notes, header=header
        )
        short = [column.name for column, field in chosen if is_typed(field.type)]
        done, strings = 0, [name for name in nothing.columns if name not in (*short, LINE)]
        for rows in file.batches([*(field for _, field in chosen), *(others or ())]):
            for batch in _bounded(_batch(request, rows, chosen, others, done + 1), strings):
                yield replace(batch, progress=(done + len(rows)) / max(1, file.rows))
            done += len(rows)
        if done != file.rows:
            raise pa.ArrowInvalid(f"it counts {file.rows} rows, and has {done}")


def preview(request: Request) -> list[Preview]:
    with _opened(request) as file:
        fields = [each for each in file.fields(bool) if not pa.types.is_struct(each.type)]
        return [Preview([], columns={each.path: column_type(each.type) for each in fields})]


@contextmanager
def _opened(request: Request) -> Iterator[ParquetFile]:
    with (
        request.content.seekable() as file,
        unpack.damage_is_a_fault(
            "Parquet file", pa.ArrowInvalid, pa.ArrowIndexError, pl.exceptions.OutOfBoundsError
        ),
    ):
        yield ParquetFile(file)


def _field_of(column: Column, fields: Sequence[Field], paths: Paths) -> Field | None:
    found = [field for field in fields if paths.is_for(column, field.path)]
    if found[1:]:
        exact = [field for field in found if field.path in (column.source or ())]
        if len(exact) == 1:
            return exact[0]
        names = " or ".join(shown(field.path) for field in found)
        raise FileFault(
            f"the file does not tell which is column {column.name}: {names}. "
            "Set its source to the exact spelling"
        )
    return next(iter(found), None)


def _batch(
    request: Request,
    rows: pa.RecordBatch,
    chosen: Sequence[tuple[Column, Field]],
    rescued: Sequence[Field] | None,
    first_line: int,
) -> TextBatch:
    texts, typed, stored, bad = {}, {}, {}, {}
    given = [field.of(rows) for _, field in chosen]
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        spelled = list(pool.map(as_text, given))
    for (column, field), values, text in zip(chosen, given, spelled, strict=True):
        as_written = is_read_as_written(column) and pa.types.is_integer(field.type)
        texts[column.name] = text
        typed[column.name] = text.is_null() | (is_typed(field.type) and not as_written)
        if not as_written and (own := as_series(values)) is not None:
            stored[column.name] = Stored(own, text)
        if text.null_count() > values.null_count:
            bad[column.name] = text.is_null() & pl.Series(values.is_valid())
    lines = pl.int_range(first_line, first_line + len(rows), eager=True)
    table, marks, rejects = pl.DataFrame(texts | {LINE: lines}), pl.DataFrame(typed), no_rejects()
    if rescued is not None:
        others = [(field.path, lines, as_text(field.of(rows))) for field in rescued]
        table = with_rescued(table, others)
        for field, (_, _, text) in zip(rescued, others, strict=True):
            if text.null_count() > field.of(rows).null_count:
                bad[field.path] = text.is_null() & pl.Series(field.of(rows).is_valid())
    if bad:
        rejects = pl.concat(_rejects(table.filter(bad[name]), name) for name in bad)
        rejects = rejects.sort("line", maintain_order=True)
        is_kept = ~lines.is_in(rejects["line"].implode()) | request.keeps_damaged
        table, marks = table.filter(is_kept), marks.filter(is_kept)
    return TextBatch(table, partial(_records, table), rejects, typed=marks, stored=stored)


def _bounded(batch: TextBatch, strings: list[str]) -> Iterator[TextBatch]:
    assert batch.typed is not None
    rejects = batch.rejects
    for start, length in _slices(batch.values, strings):
        values, typed = batch.values.slice(start, length), batch.typed.slice(start, length)
        is_last = start + length == len(batch.values)
        is_own = rejects["line"] > 0 if is_last else rejects["line"] < values[LINE][-1]
        yield replace(batch, values=values, typed=typed, rejects=rejects.filter(is_own))
        rejects = rejects.filter(~is_own)


def _slices(table: pl.DataFrame, strings: list[str]) -> Iterator[tuple[int, int]]:
    """The start and length of runs of rows that have about `BATCH_BYTES` of text at most."""
    lengths = [table[name].str.len_bytes().cast(pl.Int64) for name in strings]
    if sum(each.sum() for each in lengths) <= BATCH_BYTES:
        yield 0, len(table)
        return
    sizes = pl.select(pl.sum_horizontal(lengths)).to_series()
    for line in table[LINE].filter(sizes > limits.RECORD_BYTES):
        raise limits.record_too_long(f"line {line}", "Leave out its longest column")
    start = 0
    for length in (sizes.cum_sum() // BATCH_BYTES).rle().struct["len"]:
        yield start, length
        start += length


def _rejects(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    return rows.select(
        line=LINE,
        column_name=pl.lit(name),
        value=None,
        reason=pl.lit(_NOT_TEXT),
        record=_records(rows, rows[LINE]),
        cause=pl.lit("not text"),
    ).cast(REJECT_SCHEMA)


def _records(table: pl.DataFrame, lines: pl.Series) -> pl.Series:
    """The declared columns' text, as a JSON object."""
    return table[table[LINE].search_sorted(lines)].drop(LINE).to_struct().struct.json_encode()
