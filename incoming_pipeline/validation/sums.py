"""Checking columns against the sums in a file's trailer."""

import re
from collections.abc import Mapping, Sequence
from decimal import Context, Decimal, InvalidOperation
from functools import reduce

import polars as pl

from incoming_pipeline.config import Column, Feed
from incoming_pipeline.model.errors import ConfigError
from incoming_pipeline.validation.columns import find_name
from incoming_pipeline.validation.flaws import evaluate, values_of
from incoming_pipeline.validation.numerals import plain

_EXACT = Context(prec=1_000, traps=[])  # more digits than lie between any two floats
_HALF = 10**19


class Sums:
    def __init__(self, feed: Feed, columns: Sequence[Column]) -> None:
        self._mark = feed.format.decimal_mark
        by_name = {column.name: column for column in columns}
        self._columns = {
            group: by_name[find_name(group, by_name, "format.trailer")]
            for group in re.compile(feed.format.trailer or "").groupindex
            if group != "rows"
        }
        for column in self._columns.values():
            if column.type.kind not in ("integer", "decimal", "float"):
                raise ConfigError(f"format.trailer sums {column.name}, which is {column.type}.")
        self._totals = dict.fromkeys(self._columns, Decimal(0))

    def add(self, typed: pl.DataFrame) -> None:
        for group, column in self._columns.items():
            if column.name in typed.columns:
                subtotal = _total(values_of(typed, column.name).drop_nulls(), column.type.scale)
                self._totals[group] = _EXACT.add(self._totals[group], subtotal)

    def disagreements(self, written: Mapping[str, str], rejected: int) -> list[str]:
        """Compares the totals, and starts them again for the next member or sheet."""
        found, totals, self._totals = [], self._totals, dict.fromkeys(self._columns, Decimal(0))
        for group, text in written.items():
            column, total = self._columns[group], totals[group]
            stated = self._read(text, column)
            start = f'The trailer gives "{text}" as the sum of {column.name}'
            if stated is None:
                found.append(f"{start}, which is not a number. Check format.decimal_mark.")
            elif stated != total:
                doubt = ", without any that could not be read" if rejected else ""
                found.append(f"{start}, but the values add up to {total:f}{doubt}.")
        return found

    def _read(self, text: str, column: Column) -> Decimal | None:
        either = pl.coalesce(plain(self._mark, column.implied_decimals), plain(self._mark, None))
        try:
            return Decimal(evaluate(pl.Series([text.strip()]), either).item() or "")
        except InvalidOperation:
            return None


def _total(values: pl.Series, scale: int) -> Decimal:
    if values.dtype == pl.Float64:  # as they were written, not as binary fractions
        return reduce(_EXACT.add, map(Decimal, values.cast(str)), Decimal(0))
    # In two halves, since 38 digits overflow even 128 bits.
    units, half = values.to_physical().cast(pl.Int128), pl.Series([_HALF], dtype=pl.Int128)
    total = int((units // half).sum()) * _HALF + int((units % half).sum())
    return Decimal(total).scaleb(-scale, _EXACT)
