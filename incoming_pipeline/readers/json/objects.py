"""From JSON records to the declared columns."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import polars as pl

from incoming_pipeline.config import Column
from incoming_pipeline.model.batch import REJECT_SCHEMA, TextBatch, no_rejects
from incoming_pipeline.model.table import LINE
from incoming_pipeline.readers import limits
from incoming_pipeline.readers.json import grammar
from incoming_pipeline.readers.json.members import Member, Shape, members
from incoming_pipeline.readers.json.values import as_text
from incoming_pipeline.readers.paths import Paths, is_read_as_written
from incoming_pipeline.readers.records import record_rejects
from incoming_pipeline.readers.request import Request, shown
from incoming_pipeline.readers.rescue import Undeclared, with_rescued
from incoming_pipeline.readers.text import TEXT, Block

# What some programs write for an object that is not there.
_NOTHING = rf'^(?:null|""|\[{grammar.GAP}\])$'
_RECORDS_ADVICE = ". If the records are inside a document, set format.records"


def take_apart(
    block: Block, opens: Callable[[str], object], *, is_strict: bool
) -> tuple[list[Member], pl.DataFrame]:
    """The records' members by their paths, and rejects for the records that are no objects.

    `opens` says whether to go into the objects at a path. With `is_strict`, bad JSON is a fault.
    """
    texts = block.records[TEXT].rechunk()
    rows = pl.int_range(len(texts), dtype=pl.UInt32, eager=True)
    found, rejects = list[Member](), no_rejects()
    if len(texts) and (shape := Shape.of(texts[0])):
        fits, found = shape.split(rows, texts)
        rows, texts = rows.filter(~fits), texts.filter(~fits)
    if len(texts):
        faults = grammar.faults(texts)
        bad = block.records[rows].with_columns(fault=faults).drop_nulls("fault")
        rejects = _rejects(bad, is_strict)
        found += members(rows.filter(faults.is_null()), texts.filter(faults.is_null()))
    return list(_with_inner(found, opens)), rejects


def _rejects(bad: pl.DataFrame, is_strict: bool) -> pl.DataFrame:
    fault = pl.col("fault")
    is_no_object = fault == grammar.NO_OBJECT
    fatal = bad.filter(~is_no_object if is_strict else fault == grammar.TOO_DEEP)
    for line, words in fatal.select(LINE, fault).head(1).rows():
        raise grammar.fault_at(f"line {line}", words)
    cause = pl.when(is_no_object).then(pl.lit("not an object")).otherwise(pl.lit("not JSON"))
    advice = pl.when(is_no_object).then(pl.lit("")).otherwise(pl.lit(_RECORDS_ADVICE))
    return record_rejects(bad, cause, fault + advice)


def _with_inner(found: Sequence[Member], opens: Callable[[str], object]) -> Iterator[Member]:
    for member in found:
        yield member
        if opens(member.key):
            is_object = member.values.str.starts_with("{")
            inner = members(member.rows.filter(is_object), member.values.filter(is_object))
            named = [replace(each, key=f"{member.key}.{each.key}") for each in inner]
            yield from _with_inner(named, opens)


class Splitter:
    """Makes a batch of each block, and remembers the keys that it has seen."""

    def __init__(self, request: Request, *, is_strict: bool) -> None:
        self._request, self._is_strict = request, is_strict
        self._paths = Paths(request)
        self._has_objects = False
        self._seen: set[str] = set()

    def __call__(self, block: Block) -> TextBatch:
        found, rejects = take_apart(block, self._paths.below, is_strict=self._is_strict)
        self._has_objects |= len(rejects) < len(block.records)
        self._seen.update(member.key for member in found)
        if len(self._seen) > limits.COLUMNS:
            raise limits.too_many_keys()
        by_column, flaws = defaultdict(list), _Flaws(block)
        for member in found:
            for column in self._paths.at(member.key):
                by_column[column.name].append(member)
            for column in self._paths.below(member.key):
                flaws.no_object(column, member)
        columns, values, typed = self._request.columns, {}, {}
        given = [_values(column, by_column[column.name], flaws) for column in columns]
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            texts = list(pool.map(as_text, given))
        for column, written, (text, is_string) in zip(columns, given, texts, strict=True):
            values[column.name], typed[column.name] = text, _is_typed(column, written, is_string)
            flaws.no_text(column, written, text)
        table, marks = pl.DataFrame(values | {LINE: block.records[LINE]}), pl.DataFrame(typed)
        if self._request.rescues:
            table = with_rescued(table, self._undeclared(found, block.records[LINE]))
        rejects = flaws.added_to(rejects)
        if len(rejects) and not self._request.keeps_damaged:
            is_kept = ~table[LINE].is_in(rejects["line"].implode())
            table, marks = table.filter(is_kept), marks.filter(is_kept) if typed else marks
        return TextBatch(table, block.texts, rejects, typed=marks)

    def _undeclared(self, found: Sequence[Member], lines: pl.Series) -> Iterator[Undeclared]:
        for member in found:
            if not self._paths.is_declared(member.key):
                # A string that is no text stays as its JSON.
                text, is_string = as_text(member.values)
                text = text.zip_with(text.is_not_null() | ~is_string, member.values)
                yield member.key, lines.gather(member.rows), text

    def close(self) -> tuple[tuple[str, ...] | None, tuple[str, ...]]:
        """The header and the notes, which are known only once every record has been seen."""
        paths = sorted(self._seen)
        if self._has_objects:
            self._paths.check_held(paths, "" if self._request.format.records else _RECORDS_ADVICE)
        return tuple(paths) or None, self._paths.undeclared(paths)


def _values(column: Column, found: Sequence[Member], flaws: "_Flaws") -> pl.Series:
    """The column's JSON in each record."""
    if len(found) == 1 and len(found[0].rows) == flaws.height and _is_distinct(found[0].rows):
        return found[0].values
    values = pl.repeat(None, flaws.height, dtype=pl.String, eager=True)
    if not found:
        return values
    given = pl.concat(
        pl.DataFrame({"row": member.rows, "value": member.values}).with_columns(
            is_exact=member.key in (column.source or ())
        )
        for member in found
    )
    if not _is_distinct(given["row"].sort()):
        # Of keys that differ only in spelling, `source` can name one.
        given = given.filter(pl.col("is_exact") == pl.col("is_exact").any().over("row"))
        flaws.repeated(column, given["row"].filter(given["row"].is_duplicated()).unique())
    return values.scatter(given["row"], given["value"])


def _is_distinct(ordered: pl.Series) -> bool:
    return (ordered[1:] != ordered[:-1]).all()


def _is_typed(column: Column, values: pl.Series, is_string: pl.Series) -> pl.Series:
    if is_read_as_written(column):
        return ~is_string & ~values.str.contains("^-?[0-9]+$").fill_null(False)
    return ~is_string


class _Flaws:
    """The values of a block that cannot be read."""

    def __init__(self, block: Block) -> None:
        self.height = len(block.records)
        self._records = block.records
        self._found: list[pl.DataFrame] = []

    def repeated(self, column: Column, rows: pl.Series) -> None:
        reason = "has its key twice. If they differ in spelling, set the column's source to one"
        self._add(column, rows, None, "repeated key", reason)

    def no_object(self, column: Column, member: Member) -> None:
        is_other = ~member.values.str.starts_with("{") & ~member.values.str.contains(_NOTHING)
        reason = (
            f"stands at {shown(member.key)}, where the column's source needs an object. "
            f"To keep its JSON, declare a text column with source {shown(member.key)}"
        )
        rows, values = member.rows.filter(is_other), member.values.filter(is_other)
        self._add(column, rows, values, "not an object", reason)

    def no_text(self, column: Column, written: pl.Series, text: pl.Series) -> None:
        if text.null_count() > written.null_count():
            rows = (text.is_null() & (written != "null")).arg_true()
            reason = "holds half of a surrogate pair, which is no character"
            self._add(column, rows, written.gather(rows), "not text", reason)

    def added_to(self, rejects: pl.DataFrame) -> pl.DataFrame:
        if not self._found:
            return rejects
        return pl.concat([rejects, *self._found]).sort("line", "column_name", "cause", "value")

    def _add(
        self, column: Column, rows: pl.Series, values: pl.Series | None, cause: str, reason: str
    ) -> None:
        if len(rows):
            found = record_rejects(self._records[rows], pl.lit(cause), pl.lit(reason))
            found = found.with_columns(column_name=pl.lit(column.name), value=values)
            self._found.append(found.cast(REJECT_SCHEMA))
