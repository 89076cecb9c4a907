"""The top rows of a file whose layout is not known yet."""

from dataclasses import dataclass

ROWS = 300


@dataclass(frozen=True)
class Row:
    line: int
    text: str
    """What `skip_lines` is matched against."""
    fields: list[str]


@dataclass(frozen=True)
class Preview:
    rows: list[Row]
    """All-blank rows are left out."""
    delimiter: str | None = None
    sheet: str | None = None
