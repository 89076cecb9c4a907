"""One batch's way from text to the table's rows: cast, rules, transform, checks, fit."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from math import ceil

import polars as pl

from incoming_pipeline.config import Column, Feed
from incoming_pipeline.model import reject_codes as codes
from incoming_pipeline.model.batch import TextBatch
from incoming_pipeline.model.table import LINE, Table, TableColumn
from incoming_pipeline.validation.batch_files import among, without_lines
from incoming_pipeline.validation.checks import Checks
from incoming_pipeline.validation.columns import find_name
from incoming_pipeline.validation.erased import NOTHING_LEFT_OUT, Erased, LeftOut
from incoming_pipeline.validation.file_name import value_from_name, value_from_setting
from incoming_pipeline.validation.fill_down import FillDown, unfilled_flaws
from incoming_pipeline.validation.fit import fit, require_room_for_hashes, target_of
from incoming_pipeline.validation.hashing import with_hashes
from incoming_pipeline.validation.lookups import Answers, Lookup, Lookups
from incoming_pipeline.validation.operations import Operations
from incoming_pipeline.validation.protecting import protected_rejects
from incoming_pipeline.validation.rejects import forgotten, rejects_for, with_records
from incoming_pipeline.validation.rules import Rules
from incoming_pipeline.validation.transform import Transform, unstorable
from incoming_pipeline.validation.values.cast import cast, with_escaped
from incoming_pipeline.validation.values.convert import type_of
from incoming_pipeline.validation.values.flaws import NO_VALUE_GIVEN, Flaw, Flaws, Why, values_of
from incoming_pipeline.validation.values.spelling import Spelling
from incoming_pipeline.validation.values.stacking import alike_columns, cast_stacked
from incoming_pipeline.validation.values.stored import as_stored

MOST_FLAWS = 200_000
"""A reject takes hundreds of bytes, so a batch with more flaws than this is taken in slices."""

_NO_KEY = Why(
    codes.NO_VALUE, "is null, but the column is part of the key", for_sender=NO_VALUE_GIVEN
)


class _TooManyFlaws(Exception):
    pass


@dataclass(frozen=True)
class Outcome:
    """What validating one batch has found."""

    batch: TextBatch
    typed: pl.DataFrame
    """Every record in the declared types, with null for what could not be read."""
    rows: pl.DataFrame | None
    """In the table's types, rejected rows included. None if no row reached the transform."""
    rejects: pl.DataFrame
    dropped: int
    """The records that the transform left out."""
    deletes: pl.Series | None = None
    """In `mode: changes`, the lines whose operation deletes their key."""
    answers: Answers = field(default_factory=dict)
    left_out: LeftOut = NOTHING_LEFT_OUT
    """The records of erased people, which are in neither `rows` nor `rejects`."""


class BatchValidator:
    def __init__(
        self,
        feed: Feed,
        columns: Sequence[Column],
        table: Table,
        file_name: str | None,
        file_time: datetime | None,
        arrived_on: date,
        *,
        is_lenient: bool,
        lookup: Lookup | None = None,
        erased: Erased | None = None,
    ) -> None:
        self._erased = erased if erased and (erased.sought or erased.settled) else None
        self._reusing = erased if erased and erased.hangs_on_reused else None
        if is_lenient:
            table = replace(table, columns=tuple(replace(c, misread=()) for c in table.columns))
        self._feed, self._columns, self._table = feed, columns, table
        self._arrived_on = arrived_on
        century_by = None if is_lenient else arrived_on
        self._spellings = {c.name: Spelling.of(c, feed, century_by) for c in columns}
        self._alike = alike_columns([c for c in columns if not c.copies], self._spellings)
        self._fill_down = FillDown(columns)
        self._rules: Rules | None = None
        self._if_absent = {
            c.name: value_from_setting(c, feed, "if_absent", c.if_absent)
            for c in columns
            if c.has_if_absent
        }
        self.absent: list[str] = []
        """The columns that the file lacks, and that `if_absent` fills."""
        self._transform = Transform(feed.transform, feed) if feed.transform else None
        self.checks = Checks(feed.checks, feed.root) if feed.checks else None
        self.constants = {
            c.name: value_from_name(c, feed, file_name, file_time, century_by)
            for c in columns
            if c.is_file_wide
        }
        self._operations = Operations(feed, columns) if feed.operation else None
        assert lookup or not feed.referring
        self.lookups = Lookups(feed.referring, lookup) if lookup and feed.referring else None
        stored = () if feed.transform else feed.stored(columns)
        self.targets = {column.name: target_of(column.name, table) for column in stored}
        """The table's column for each name in the rows."""
        require_room_for_hashes(feed, table)
        self.added: list[Column] = []
        self._slice_rows = max(MOST_FLAWS // len(columns), 1)

    def outcomes(self, batch: TextBatch) -> Iterator[Outcome]:
        if self._rules is None:
            self.absent = [name for name in self._if_absent if name not in batch.values]
            self.constants |= {name: self._if_absent[name] for name in self.absent}
            held = [column for column in self._columns if column.name not in self.absent]
            self._rules = Rules(held, self._feed.timezone, self._arrived_on)
        batch = self._fill_down.apply(batch)
        try:
            outcomes: Iterable[Outcome] = [self._run(batch)]
        except _TooManyFlaws:
            count = ceil(batch.values.height / self._slice_rows)
            outcomes = map(self._run, batch.slices([self._slice_rows] * count))
        yield from outcomes

    def _run(self, batch: TextBatch) -> Outcome:
        typed, flaws = self._cast(batch)
        assert self._rules
        flaws += self._rules.flaws(typed)
        deletes = None
        if self._operations:
            deletes, unknown = self._operations.read(typed)
            flaws += unknown
        frame = with_hashes(typed, self._feed)
        out = (
            self._erased.left_out(batch, typed, frame, flaws) if self._erased else NOTHING_LEFT_OUT
        )
        answers = (
            self.lookups.answers(without_lines(frame, out.lines), deletes) if self.lookups else {}
        )
        flaws += self.lookups.flaws(typed, answers) if self.lookups else []
        if self._reusing:
            in_doubt = pl.concat([out.in_doubt, self._reusing.once_theirs(answers)])
            out = replace(out, in_doubt=in_doubt)
        flaws = self._that_count(flaws, typed, deletes)
        self._limit(flaws, batch)
        found = rejects_for(flaws, batch.values, typed)
        written, dropped = batch.values, 0
        if self._transform:
            given = _passing(without_lines(frame, out.lines), found)
            if given.is_empty():
                rejects = self._rejects(found, batch, typed, out)
                return Outcome(batch, typed, None, rejects, 0, answers=answers, left_out=out)
            frame = written = self._transform.apply(given)
            dropped = given.height - frame[LINE].n_unique()
        if self.checks:
            given = frame if self._transform else _passing(without_lines(typed, out.lines), found)
            given = given if deletes is None else without_lines(given, deletes)
            found += rejects_for(self.checks.flaws(given), given, given)
        rows, flaws = self._fit(frame)
        flaws = self._that_count(flaws, frame, deletes)
        if not self._transform:  # which is given each record only once
            self._limit(flaws, batch)
        found += rejects_for(flaws, written, frame)
        rows, rejects = without_lines(rows, out.lines), self._rejects(found, batch, typed, out)
        return Outcome(batch, typed, rows, rejects, dropped, deletes, answers, out)

    def _rejects(
        self, found: list[pl.DataFrame], batch: TextBatch, typed: pl.DataFrame, out: LeftOut
    ) -> pl.DataFrame:
        rejects = with_records(found, batch)
        if (self._erased or self._reusing) and rejects.height:
            rejects = rejects.filter(~among(rejects["line"], out.lines))
            rejects = forgotten(rejects, pl.col("line").is_in(out.in_doubt.implode()))
        return protected_rejects(rejects, typed, self._feed)

    def _that_count(self, flaws: Flaws, frame: pl.DataFrame, deletes: pl.Series | None) -> Flaws:
        """The flaws, less those of values that a delete does not need."""
        if self._operations is None or deletes is None:
            return flaws
        return self._operations.excuse_deletes(flaws, frame[LINE].is_in(deletes.implode()))

    def fitted(self, name: str, values: pl.Series) -> pl.Series:
        """A declared column's values as the table has them, with null for any that do not fit."""
        values = values_of(with_hashes(values.to_frame(name), self._feed), name)
        return fit(values, self._target(name, values.dtype), self._spellings[name]).values

    def learn_columns(self, schema: pl.Schema) -> None:
        """If the transform has had no rows, runs it on none to learn a new table's columns."""
        if self._transform and not self.targets and not self._table.exists:
            self._fit(self._transform.apply(with_hashes(schema.to_frame(), self._feed)))

    @property
    def dropped(self) -> tuple[str, ...]:
        """The declared columns that the transform does not return."""
        returned = {name.casefold() for name in self.targets}
        stored = self._feed.stored(self._columns) if returned else ()
        return tuple(c.name for c in stored if c.name.casefold() not in returned)

    def _limit(self, flaws: Flaws, batch: TextBatch) -> None:
        """Raises _TooManyFlaws if the batch should be taken in slices."""
        large = batch.values.height > self._slice_rows
        if large and sum(len(flaw.rows) for _, flaw in flaws) > MOST_FLAWS:
            raise _TooManyFlaws

    def _cast(self, batch: TextBatch) -> tuple[pl.DataFrame, Flaws]:
        values: dict[str, pl.Series] = {}
        flaws: Flaws = []
        present, cells = {*batch.values.columns}, batch.typed
        sound = cast_stacked(batch, self._alike)
        for column in self._columns:
            name = column.name
            if name in self.constants:
                values[name] = self.constants[name].new_from_index(0, batch.values.height)
            elif column.copies:  # `_parent_line`. The others are filled later.
                values[name] = batch.values[name].cast(pl.Int64)
            elif name in sound:
                values[name] = sound[name]
            elif name in present or not column.optional:
                text = values_of(batch.values, name)
                typed = values_of(cells, name) if cells is not None and name in cells else None
                spelling = self._spellings[name]
                reading = as_stored(batch.stored.get(name), text, column.type, spelling)
                reading = reading or cast(text, column.type, spelling, typed)
                if batch.escaped is not None and name in batch.escaped:
                    escaped = values_of(batch.escaped, name)
                    reading = with_escaped(reading, text, escaped, column.type, spelling)
                values[name] = reading.values
                if found := [*unfilled_flaws(batch, name), *reading.flaws]:
                    flaws += [(name, flaw) for flaw in found]
                    self._limit(flaws, batch)
        return pl.DataFrame(values | {LINE: batch.values[LINE].cast(pl.Int64)}), flaws

    def _fit(self, frame: pl.DataFrame) -> tuple[pl.DataFrame, Flaws]:
        values: dict[str, pl.Series] = {}
        flaws: Flaws = []
        for name in frame.columns:
            if name == LINE or (self._operations and name == self._operations.name):
                continue
            column = values_of(frame, name)
            spelling = self._spellings.get(name) or Spelling.of(Column(name=name), self._feed)
            reading = fit(column, self._target(name, column.dtype), spelling)
            flaws += [(name, flaw) for flaw in reading.flaws]
            if self._transform:
                reading = unstorable(reading.values)
                flaws += [(name, flaw) for flaw in reading.flaws]
            values[name] = reading.values
        # These go first, since a value gets only one reject, and "part of the key" explains more
        # than the table's NOT NULL.
        blank: Flaws = []
        for name in (find_name(name, values, "key") for name in self._feed.key):
            if (key := values_of(frame, name)).has_nulls():
                blank.append((name, Flaw.at(key.is_null().arg_true(), _NO_KEY)))
        return pl.DataFrame(values | {LINE: frame[LINE]}), blank + flaws

    def _target(self, name: str, dtype: pl.DataType) -> TableColumn:
        if name in self.targets:
            return self.targets[name]
        if self._transform and not self._table.exists and not self._table.column(name):
            type = type_of(dtype)
            if type is None:
                raise self._transform.broke(f"returned {name} with no type. Cast it to one")
            self.added.append(Column(name=name, type=type))
            return self.targets.setdefault(name, TableColumn(name, type))
        return self.targets.setdefault(name, target_of(name, self._table))


def _passing(frame: pl.DataFrame, rejects: list[pl.DataFrame]) -> pl.DataFrame:
    if not rejects:
        return frame
    return frame.filter(~frame[LINE].is_in(pl.concat(each["line"] for each in rejects).implode()))
