"""Recognising, by their hashes, the records of erased people and the records that refer to them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Self

import polars as pl

from incoming_pipeline.config import Column, Feed
from incoming_pipeline.config.hash_keys import fingerprint
from incoming_pipeline.model.batch import TextBatch
from incoming_pipeline.model.erasures import ErasureLine
from incoming_pipeline.model.patterns import matching
from incoming_pipeline.model.table import LINE
from incoming_pipeline.validation.batch_files import (
    NO_LINES,
    among,
    less,
    with_lines,
    without_lines,
)
from incoming_pipeline.validation.hashing import hashes
from incoming_pipeline.validation.lookups import Answers
from incoming_pipeline.validation.possible import possible_keys
from incoming_pipeline.validation.values.flaws import Flaws, values_of

_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("erasure", "of", "key", "hash"), pl.String()),
        "is_text": pl.Boolean(),
    }
)
WHOSE = pl.Schema({LINE: pl.Int64(), "erasure": pl.String()})
"""The line of each record that is left out, and the erasure that is the reason."""


def as_frame(lines: Iterable[ErasureLine]) -> pl.DataFrame:
    rows = [(each.erasure, each.of, each.key, each.hash, each.is_text) for each in lines]
    return pl.DataFrame(rows, _SCHEMA, orient="row")


@dataclass(frozen=True)
class LeftOut:
    """The records of a batch or file that are left out because of erasures."""

    whose: pl.DataFrame = field(default_factory=WHOSE.to_frame)
    in_doubt: pl.Series = field(default_factory=NO_LINES.clone)
    """The lines of rejects that might be an erased person's. Their text must not be kept."""
    hung_on: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    """For each column that other feeds reference: its `value` in these records, and the `erasure`.
    """
    parts: Mapping[str, pl.Series] = field(default_factory=dict)
    """The lines that are left out of each part."""

    @property
    def lines(self) -> pl.Series:
        return self.whose[LINE]


NOTHING_LEFT_OUT = LeftOut()


@dataclass(frozen=True, eq=False)
class Erased:
    """The erasures in force, as they apply to one feed."""

    feed: Feed
    lines: pl.DataFrame
    """The erasures' hashes, as `as_frame` gives them."""
    reused: Sequence[ErasureLine] = ()
    """The hashes of referenced values that were an erased person's, and are now someone else's."""
    spared: pl.Series = field(default_factory=NO_LINES.clone)
    """Lines of one file that are not left out, since a correction has made them someone else's."""
    settled: LeftOut | None = None
    """For a file with parts: what a first pass has found.

    It needs one, as a parent may come last.
    """

    def of_table(self, own: Feed) -> Self:
        """The same erasures, for one of the feed's `tables`."""
        return replace(self, feed=own) if own.part else self

    def as_of(self, loaded_at: datetime | None) -> Self:
        """The erasures for a file that first loaded at this time.

        A value that was reused only later still belongs to the erased person in that file.
        """
        later = [e for e in self.reused if loaded_at and loaded_at < (e.since or e.at)]
        return self.changed(later) if later else self

    @property
    def hangs_on_reused(self) -> bool:
        """Whether the feed refers to a reused value. Only a row's file then tells whose it is."""
        return any(line.of in self.feed.hanging.values() for line in self.reused)

    def changed(self, added: Iterable[ErasureLine], in_use: Iterable[ErasureLine] = ()) -> Self:
        """The erasures with the `added` hashes, and without those that are `in_use` again."""
        kept = self.lines.join(as_frame(in_use), ["of", "hash"], "anti")
        return replace(self, lines=pl.concat([kept, as_frame(added)]))

    @cached_property
    def sought(self) -> Mapping[str, pl.DataFrame]:
        """For each column that can identify an erased record, the hashes to look for in it."""
        found = {}
        for column in self.feed.columns or self.feed.part_columns:
            places = filter(None, [column.subject, self.feed.hanging.get(column.name)])
            own = self.lines.filter(pl.col("of").is_in([*places]))
            if (own := own.filter("is_text") if column.type.kind == "text" else own).height:
                found[column.name] = own
        return found

    def column(self, name: str) -> Column:
        """The declared column of this name, or one with no settings if the feed declares none."""
        return next((c for c in self.feed.columns if c.name == name), Column(name=name))

    def of_stored(self, name: str, values: pl.Series, lines: pl.DataFrame) -> pl.Series:
        """For each value, in the form that the table stores: the erasure it matches, or null."""
        if self.column(name).is_hashed:
            return _looked_up(values, lines)
        return self._under_each_key(values, lines)

    def _under_each_key(
        self, values: pl.Series, lines: pl.DataFrame, hashed: pl.Series | None = None
    ) -> pl.Series:
        """The erasure that each value matches under any of the feed's hash keys, or null.

        `hashed` has the values hashed under the first key, if that has been done already.
        """
        found = pl.repeat(None, len(values), dtype=pl.String, eager=True)
        for key in self.feed.hash_key:
            if (own := lines.filter(key=fingerprint(key))).height:
                more = _looked_up(hashes(values, key) if hashed is None else hashed, own)
                found = found.fill_null(more) if found.count() else more
            hashed = None
        return found

    def left_out(
        self, batch: TextBatch, typed: pl.DataFrame, hashed: pl.DataFrame, flaws: Flaws
    ) -> LeftOut:
        """The records of this batch to leave out.

        `hashed` is `typed` after its columns are hashed.
        """
        if self.settled:
            known = typed.select(LINE).join(self.settled.whose, LINE, "left", maintain_order="left")
            found = [known["erasure"]]
        else:
            found = [
                self._of_column(name, values_of(typed, name), values_of(hashed, name))
                for name in self.sought
            ]
        erasure = pl.select(pl.coalesce(found)).to_series()
        is_taken = erasure.is_not_null()
        if len(self.spared):
            is_taken &= ~among(typed[LINE], self.spared)
        whose = pl.DataFrame({LINE: typed[LINE], "erasure": erasure}).filter(is_taken)
        hung_on = {
            name: pl.DataFrame(
                {"value": values_of(hashed, name).filter(is_taken), "erasure": whose["erasure"]}
            ).drop_nulls()
            for name in self.feed.hung_on
            if name in hashed.columns and whose.height
        }
        if self.settled:
            damaged = with_lines(self.settled.whose, batch.rejects["line"])
            return LeftOut(pl.concat([whose, damaged]), self.settled.in_doubt, hung_on)
        unread = (typed[LINE].gather(flaw.rows) for name, flaw in flaws if name in self.sought)
        unsplit, in_doubt = self._of_unsplit(batch)
        whose = pl.concat([whose, without_lines(unsplit, self.spared)])
        return LeftOut(whose, less(pl.concat([in_doubt, *unread]), whose[LINE]), hung_on)

    def once_theirs(self, answers: Answers) -> pl.Series:
        """The lines that reference a reused value which its table does not have.

        The file that reused it was undone or never committed, so they may be the erased person's.
        """
        found, reused = [NO_LINES], as_frame(self.reused)
        for name in answers.keys() & self.feed.hanging.keys():
            unknown, own = answers[name].filter(is_stored=False), self.feed.hanging[name]
            erasure = self.of_stored(name, unknown["value"], reused.filter(of=own))
            found.append(unknown[LINE].filter(erasure.is_not_null()))
        return pl.concat(found)

    def _of_column(
        self, name: str, values: pl.Series, stored: pl.Series | None = None
    ) -> pl.Series:
        hashed = stored if self.column(name).is_hashed else None
        return self._under_each_key(values, self.sought[name], hashed)

    def _of_unsplit(self, batch: TextBatch) -> tuple[pl.DataFrame, pl.Series]:
        """For records that could not be split: those to leave out, and the lines that stay in
        doubt.

        A record is left out only if every value that it could have is an erased one.
        """
        lines = batch.rejects["line"].unique()
        if lines.is_empty():
            return WHOSE.to_frame(), NO_LINES
        taken, cleared = [WHOSE.to_frame()], lines
        for guesses in self._guesses(batch):
            each = guesses.group_by(LINE).agg(
                pl.first("erasure"), taken=pl.col("erasure").count(), guesses=pl.len()
            )
            taken.append(each.filter(pl.col("taken") == pl.col("guesses")).select(*WHOSE))
            cleared = cleared.filter(among(cleared, each.filter(taken=0)[LINE]))
        return pl.concat(taken).unique(LINE), less(lines, cleared)

    def _guesses(self, batch: TextBatch) -> Iterator[pl.DataFrame]:
        """For each sought column: the `erasure` of each value that a record could have there."""
        for name in self.sought:
            column = self.column(name)
            if not batch.possible_values or column.from_:
                yield WHOSE.to_frame()
                continue
            found = possible_keys(batch, column, self.feed).drop_nulls()
            if column.matches:
                found = found.filter(matching(found["key"], column.matches, whole=True))
            yield found.select(LINE).with_columns(erasure=self._of_column(name, found["key"]))


def _looked_up(hashed: pl.Series, lines: pl.DataFrame) -> pl.Series:
    """The erasure of each hash, or null. Few match, so they are picked out before the lookup."""
    places = hashed.is_in(lines["hash"].implode()).arg_true()
    lines = lines.unique("hash", keep="last")
    found = hashed.gather(places).replace_strict(
        lines["hash"], lines["erasure"], return_dtype=pl.String
    )
    return pl.repeat(None, len(hashed), dtype=pl.String, eager=True).scatter(places, found)
