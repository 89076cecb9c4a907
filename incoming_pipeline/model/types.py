"""The column types."""

import re
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal, InvalidOperation
from typing import TYPE_CHECKING, Literal, Self, cast, get_args

if TYPE_CHECKING:
    import polars as pl

Kind = Literal["text", "integer", "decimal", "float", "boolean", "date", "timestamp", "timestamptz"]
Value = str | int | Decimal | float | bool | date | datetime

MAX_PRECISION = 38


@dataclass(frozen=True)
class ColumnType:
    kind: Kind
    precision: int = 0
    scale: int = 0

    @classmethod
    def parse(cls, spelling: str) -> Self:
        text = spelling.lower().replace(" ", "")
        if match := re.fullmatch(r"decimal\((\d+),(\d+)\)", text):
            precision, scale = int(match[1]), int(match[2])
            if not 1 <= precision <= MAX_PRECISION or scale > precision:
                raise ValueError(f"decimal(p,s) needs p from 1 to {MAX_PRECISION}, and s up to p")
            return cls("decimal", precision, scale)
        if text.startswith("decimal"):
            raise ValueError('write a decimal with its digits and in quotes: "decimal(12,2)"')
        if text not in get_args(Kind):
            kinds = ", ".join(get_args(Kind)).replace("decimal", "decimal(p,s)")
            raise ValueError(f'"{spelling}" is not a type. Use one of: {kinds}')
        return cls(cast(Kind, text))

    def __str__(self) -> str:
        return f"decimal({self.precision},{self.scale})" if self.kind == "decimal" else self.kind

    @property
    def is_number(self) -> bool:
        return self.kind in ("integer", "decimal", "float")

    @property
    def dtype(self) -> "pl.DataType":
        """The type of this column in a validated frame."""
        import polars as pl

        if self.kind == "decimal":
            return pl.Decimal(self.precision, self.scale)
        return {
            "text": pl.String(),
            "integer": pl.Int64(),
            "float": pl.Float64(),
            "boolean": pl.Boolean(),
            "date": pl.Date(),
            "timestamp": pl.Datetime("us"),
            "timestamptz": pl.Datetime("us", "UTC"),
        }[self.kind]

    def literal(self, text: str) -> Value:
        """A value as feeds.yaml spells it in `min`, `max` and `one_of`."""
        try:
            match self.kind:
                case "text":
                    return text
                case "integer":
                    return int(text)
                case "decimal":
                    return Decimal(text)
                case "float":
                    return float(text)
                case "boolean":
                    return {"true": True, "false": False}[text.lower()]
                case "date":
                    return date.fromisoformat(text)
                case "timestamp" | "timestamptz":
                    return datetime.fromisoformat(text)
        except (ValueError, KeyError, InvalidOperation):
            raise ValueError(f'"{text}" is not a value of type {self}') from None


TEXT = ColumnType("text")
INTEGER = ColumnType("integer")
TIMESTAMPTZ = ColumnType("timestamptz")
