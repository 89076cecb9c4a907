"""The top rows of a file whose layout is not known yet."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from incoming_pipeline.config import Format
from incoming_pipeline.readers.head import DELIMITERS, readings, take_hint
from incoming_pipeline.readers.request import Request
from incoming_pipeline.readers.text import Text, open_text

_ROWS = 300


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


def previews(path: Path, format: Format) -> list[Preview]:
    """One for each visible sheet of a workbook, or for each likely delimiter of a text file."""
    if format.type_of(path.name) == "xlsx":
        return _sheets(path)
    found = []
    for delimiter in DELIMITERS:
        with open_text(Request(path, path.name, format, ())) as text:
            hint = take_hint(text)
            rows = list(islice(_rows(text, format, hint or delimiter), _ROWS))
        if hint:
            return [Preview(rows, hint)]
        found.append(Preview(rows, delimiter))
    return found


def _rows(text: Text, format: Format, delimiter: str) -> Iterator[Row]:
    for reading in readings(text, format, delimiter):
        if "".join(reading.names).strip():
            yield Row(reading.line, reading.text, reading.names)
        text.skip(reading.lines - 1)


def _sheets(path: Path) -> list[Preview]:
    from incoming_pipeline.readers.xlsx.table import filled_rows, top_rows
    from incoming_pipeline.readers.xlsx.workbook import open_workbook

    found = []
    with open_workbook(path) as workbook:
        for sheet in workbook.sheets:
            if sheet.is_visible:
                frames = islice(filled_rows(workbook, sheet), _ROWS)
                top = islice((row for cells in frames for row in top_rows(cells)), _ROWS)
                rows = [Row(line, "\t".join(fields), fields) for line, fields in top]
                found.append(Preview(rows, sheet=sheet.name))
    return found
