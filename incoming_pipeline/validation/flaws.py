"""What is wrong with some of a column's values."""

from dataclasses import dataclass

import polars as pl

TEXT = pl.col("text")

Case = tuple[pl.Expr, str, str | pl.Expr]
"""A condition, and the cause and reason of the values that meet it."""


@dataclass(frozen=True)
class Flaw:
    rows: pl.Series
    """Positions in the column."""
    cause: str | pl.Series
    reason: str | pl.Series


Flaws = list[tuple[str | None, Flaw]]
"""By column name; None when the whole row is at fault."""


@dataclass(frozen=True)
class Reading:
    values: pl.Series
    """Null where there is a flaw."""
    flaws: tuple[Flaw, ...] = ()

    def refusing(self, where: pl.Series, cause: str, reason: str) -> "Reading":
        if not where.any():
            return self
        rows = where.arg_true()
        values = self.values.clone().scatter(rows, None)
        return Reading(values, (*self.flaws, Flaw(rows, cause, reason)))


def verdicts(frame: pl.LazyFrame, value: pl.Expr, *cases: Case) -> pl.DataFrame:
    """For each `text`, its `value`, or the `cause` and `reason` of the first case that it meets."""
    first = pl.coalesce(pl.when(case[0]).then(number) for number, case in enumerate(cases))
    met = pl.col("case")
    return (
        frame.with_columns(case=first)
        .select(
            TEXT,
            value=pl.when(met.is_null()).then(value),
            cause=pl.lit(pl.Series([cause for _, cause, _ in cases])).gather(met),
            reason=pl.coalesce(
                pl.when(met == number).then(pl.lit(reason) if isinstance(reason, str) else reason)
                for number, (_, _, reason) in enumerate(cases)
            ),
        )
        .collect(engine="in-memory")
    )


def values_of(frame: pl.DataFrame, name: str) -> pl.Series:
    """A user's column, less its name: even on a series, Polars takes `^a$` for a pattern."""
    return frame.get_column(name).alias("")


def evaluate(text: pl.Series, expression: pl.Expr) -> pl.Series:
    """An expression over `TEXT`."""
    return text.to_frame("text").select(expression).to_series()
