"""One batch's way from text to the table's rows: cast, rules, transform, checks, fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from incoming_pipeline.config import Column, Feed
from incoming_pipeline.model.batch import TextBatch
from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.model.table import LINE, Table, TableColumn
from incoming_pipeline.validation.cast import cast
from incoming_pipeline.validation.checks import Checks
from incoming_pipeline.validation.columns import find_name
from incoming_pipeline.validation.convert import as_text, type_of
from incoming_pipeline.validation.fit import fit, target_of
from incoming_pipeline.validation.flaws import Flaw, Flaws
from incoming_pipeline.validation.rejects import bounded, make_rejects
from incoming_pipeline.validation.rules import Rules
from incoming_pipeline.validation.spelling import Spelling
from incoming_pipeline.validation.transform import Transform, unstorable


@dataclass(frozen=True)
class Outcome:
    typed: pl.DataFrame
    """Every record in the declared types, with null for what could not be read."""
    rows: pl.DataFrame | None
    """In the table's types, rejected rows included. None if no row reached the transform."""
    rejects: pl.DataFrame
    """By line. Only a record's first reject has its text."""
    dropped: int
    """The records that the transform left out."""


class BatchValidator:
    def __init__(
        self, feed: Feed, columns: Sequence[Column], table: Table, file_time: datetime | None
    ) -> None:
        self._feed, self._columns, self._table = feed, columns, table
        self._spellings = {column.name: Spelling.of(column, feed) for column in columns}
        self._rules = Rules(columns, feed.timezone)
        self._transform = Transform(feed.transform, feed) if feed.transform else None
        self.checks = Checks(feed.checks, feed.root) if feed.checks else None
        self._constants = {c.name: self._file_date(c, file_time) for c in columns if c.from_}
        self.targets = {} if feed.transform else {c.name: target_of(c.name, table) for c in columns}
        """The table's column for each name in the rows."""
        self.added: list[Column] = []

    def run(self, batch: TextBatch) -> Outcome:
        typed, flaws = self._cast(batch)
        found = _rejects(flaws + self._rules.flaws(typed), batch.values, typed)
        frame, written, dropped = typed, batch.values, 0
        if self._transform:
            given = _passing(typed, found)
            if given.is_empty():
                return Outcome(typed, None, _finished(found, batch), 0)
            frame = written = self._transform.apply(given)
            dropped = given.height - frame[LINE].n_unique()
        if self.checks:
            given = frame if self._transform else _passing(frame, found)
            found += _rejects(self.checks.flaws(given), given, given)
        rows, flaws = self._fit(frame)
        found += _rejects(flaws, written, frame)
        return Outcome(typed, rows, _finished(found, batch), dropped)

    def learn_columns(self, typed: pl.DataFrame) -> None:
        """Asks the transform what a new table needs, if no row has reached it."""
        if self._transform and not self.targets and not self._table.exists:
            self._fit(self._transform.apply(typed.clear()))

    def _cast(self, batch: TextBatch) -> tuple[pl.DataFrame, Flaws]:
        values: dict[str, pl.Series] = {}
        flaws: Flaws = []
        present, cells = {*batch.values.columns}, batch.typed
        for column in self._columns:
            name = column.name
            if column.from_:
                values[name] = self._constants[name].new_from_index(0, batch.values.height)
            elif name in present or not column.optional:
                typed = None if cells is None else cells.get_column(name, default=None)
                reading = cast(batch.values[name], column.type, self._spellings[name], typed)
                values[name] = reading.values
                flaws += [(name, flaw) for flaw in reading.flaws]
        return pl.DataFrame(values | {LINE: batch.values[LINE].cast(pl.Int64)}), flaws

    def _fit(self, frame: pl.DataFrame) -> tuple[pl.DataFrame, Flaws]:
        values: dict[str, pl.Series] = {}
        flaws: Flaws = []
        for column in frame.drop(LINE).iter_columns():
            name = column.name
            spelling = self._spellings.get(name) or Spelling.of(Column(name=name), self._feed)
            reading = fit(column, self._target(column), spelling)
            flaws += [(name, flaw) for flaw in reading.flaws]
            if self._transform:
                reading = unstorable(reading.values)
                flaws += [(name, flaw) for flaw in reading.flaws]
            values[name] = reading.values
        for name in (find_name(name, values, "key") for name in self._feed.key):
            if frame[name].has_nulls():
                reason = "is null, but the column is part of the key"
                flaws.append((name, Flaw(frame[name].is_null().arg_true(), "no value", reason)))
        return pl.DataFrame(values | {LINE: frame[LINE]}), flaws

    def _target(self, values: pl.Series) -> TableColumn:
        name = values.name
        if name in self.targets:
            return self.targets[name]
        if self._transform and not self._table.exists and not self._table.column(name):
            type = type_of(values.dtype)
            if type is None:
                raise self._transform.broke(f"returned {name} with no type. Cast it to one")
            self.added.append(Column(name=name, type=type))
            return self.targets.setdefault(name, TableColumn(name, type))
        return self.targets.setdefault(name, target_of(name, self._table))

    def _file_date(self, column: Column, file_time: datetime | None) -> pl.Series:
        if file_time is None:
            raise FileFault(f"column {column.name} needs the file's date. Check date_in_name.")
        text = str(file_time.date() if column.type.kind == "date" else file_time)
        reading = cast(pl.Series([text]), column.type, Spelling(self._feed.timezone))
        for flaw in reading.flaws:
            raise FileFault(f'column {column.name}: the file\'s date "{text}" {flaw.reason[0]}.')
        return reading.values


def _rejects(flaws: Flaws, written: pl.DataFrame, typed: pl.DataFrame) -> list[pl.DataFrame]:
    """Values are quoted as they were written, where they were."""
    found = []
    for name, flaw in flaws:
        values = None
        if name is not None:
            source = written if name in written.columns else typed
            values = as_text(source[name].gather(flaw.rows)).fill_null("")
        lines = typed[LINE].gather(flaw.rows)
        found.append(make_rejects(lines, name, values, flaw.cause, flaw.reason))
    return found


def _passing(frame: pl.DataFrame, rejects: list[pl.DataFrame]) -> pl.DataFrame:
    if not rejects:
        return frame
    return frame.filter(~frame[LINE].is_in(pl.concat(each["line"] for each in rejects).implode()))


def _finished(found: list[pl.DataFrame], batch: TextBatch) -> pl.DataFrame:
    if not found and batch.rejects.is_empty():
        return batch.rejects
    line, parts = pl.col("line"), [batch.rejects]
    if found:
        # A value that cannot be read is null from there on, which is no second fault.
        first = pl.struct(line, "column_name").is_first_distinct()
        rejects = pl.concat(found).filter(first | pl.col("column_name").is_null())
        lines = rejects["line"].unique().sort()
        records = pl.DataFrame({"line": lines, "record": batch.records(lines)})
        parts.append(rejects.drop("record").join(records, on="line", maintain_order="left"))
    return (
        pl.concat(parts, how="diagonal")
        .sort(line, maintain_order=True)
        .with_columns(record=pl.when(line.is_first_distinct()).then(pl.col("record").fill_null("")))
        .with_columns(bounded("value"), bounded("reason"), bounded("record"))
    )
