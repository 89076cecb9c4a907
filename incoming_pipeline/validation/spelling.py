"""The settings that say how one column's values are written."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from incoming_pipeline.config import Column, Feed

SPACES = " \t\u00a0\u2009\u202f\u3000"


@dataclass(frozen=True)
class Spelling:
    timezone: str = "UTC"
    null_values: tuple[str, ...] = ("",)
    trim: bool = True
    decimal_mark: str | None = None
    date_order: str | None = None
    format: str | None = None
    implied_decimals: int | None = None
    overpunch: bool = False
    round: str | None = None
    strip: tuple[str, ...] = ()
    map: Mapping[str, str | None] = field(default_factory=dict)

    @classmethod
    def of(cls, column: Column, feed: Feed) -> Self:
        layout = feed.format
        return cls(
            feed.timezone,
            layout.null_values if column.null_values is None else column.null_values,
            layout.trim,
            layout.decimal_mark,
            layout.date_order,
            column.format,
            column.implied_decimals,
            column.overpunch,
            column.round,
            column.strip,
            column.map,
        )

    def for_typed(self) -> "Spelling":
        """For values that were typed before they were text, and so have one spelling."""
        return Spelling(
            self.timezone, self.null_values, self.trim, decimal_mark=".", round=self.round
        )
