"""The columns' rules, as a pandera schema."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import polars as pl

from incoming_pipeline.config import Column
from incoming_pipeline.model.patterns import matching
from incoming_pipeline.validation.cast import parse
from incoming_pipeline.validation.flaws import Flaw, Flaws
from incoming_pipeline.validation.limits import at_least, at_most, literal
from incoming_pipeline.validation.schemas import failed_rows, failures, load_pandera
from incoming_pipeline.validation.spelling import Spelling

Test = Callable[[pl.Expr], pl.Expr]


class Rules:
    def __init__(self, columns: Sequence[Column], timezone: str) -> None:
        self._rules = [
            (column.name, *rule) for column in columns for rule in _rules_of(column, timezone)
        ]
        # Numbered, since pandera and Polars take some names for patterns.
        ruled = dict.fromkeys(name for name, *_ in self._rules)
        self._aliases = {name: f"c{number}" for number, name in enumerate(ruled)}
        self._schema = self._build() if self._rules else None

    def flaws(self, frame: pl.DataFrame) -> Flaws:
        if self._schema is None or frame.is_empty():
            return []
        ruled = pl.DataFrame({alias: frame[name] for name, alias in self._aliases.items()})
        found: Flaws = []
        for error in failures(self._schema, ruled):
            rows = failed_rows(error, frame.height)
            if rows is None:
                raise error
            name, _, cause, reason = self._rules[error.check_index]
            found.append((name, Flaw(rows, cause, reason)))
        return found

    def _build(self) -> Any:
        pandera = load_pandera()
        checks = [
            pandera.Check(_on(self._aliases[name], test), name=cause, n_failure_cases=1)
            for name, test, cause, _ in self._rules
        ]
        # Checks of the frame cost a third of what checks inside pandera's columns do.
        return pandera.DataFrameSchema(checks=checks)


def _on(alias: str, test: Test) -> Callable[[Any], pl.LazyFrame]:
    return lambda data: data.lazyframe.select(test(pl.col(alias)))


def _rules_of(column: Column, timezone: str) -> Iterator[tuple[Test, str, str]]:
    type = column.type
    if column.required:
        yield pl.Expr.is_not_null, "no value", "is null, but the column is required"
    if column.min is not None:
        low = literal(column.min, type, timezone)
        yield (lambda v: at_least(v, type, low)), "below min", f"is below min, {column.min}"
    if column.max is not None:
        high = literal(column.max, type, timezone)
        yield (lambda v: at_most(v, type, high)), "above max", f"is above max, {column.max}"
    if column.one_of is not None:
        allowed = _allowed(column, column.one_of, timezone).implode()
        listed = ", ".join(column.one_of[:20]) + (", ..." if column.one_of[20:] else "")
        yield (lambda v: v.is_in(allowed)), "not in one_of", f"is not in one_of: {listed}"
    if column.matches is not None:
        yield _matching(column.matches), "no match", f"does not fit matches: {column.matches}"
    if (most := column.max_length) is not None:
        reason = f"is longer than max_length, {most:,} characters"
        yield (lambda v: v.str.len_chars() <= most), "too long", reason


def _allowed(column: Column, texts: Sequence[str], timezone: str) -> pl.Series:
    plain = pl.Series(
        [str(literal(text, column.type, timezone)) for text in texts], dtype=pl.String
    )
    if column.type.kind == "text":
        return plain
    return parse(plain, column.type, Spelling(timezone).for_typed()).values.drop_nulls()


def _matching(pattern: str) -> Test:
    return lambda values: values.map_batches(
        lambda texts: matching(texts, pattern, whole=True), pl.Boolean, is_elementwise=True
    )
