"""The table that goes to the sender and comes back: its headers, its cells, and reading it."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from incoming_pipeline import readers
from incoming_pipeline.config import Column, Format
from incoming_pipeline.delivery.staging import REASON, about
from incoming_pipeline.model.batch import TextBatch
from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.model.ledger import Entry
from incoming_pipeline.model.names import shown
from incoming_pipeline.model.sections import Section, place
from incoming_pipeline.model.table import FILE_ID, LINE, RESCUED
from incoming_pipeline.readers import header_key
from incoming_pipeline.validation.amending import Cell, Record

SHEET = "Rejects"
FILE_NAME, DISMISS, RECORD = "_file_name", "_dismiss", "_record"

_OURS = (FILE_ID, LINE, FILE_NAME, REASON, DISMISS, RECORD)
_MOST_BYTES_IN_A_CELL = 2 * 32_767
_PICTURES: dict[int, int] = {code: 0x2400 + code for code in range(32) if chr(code) != "\n"}
_PICTURES |= {0xFFFE: 0xFFFD, 0xFFFF: 0xFFFD}


def as_cell(text: str | None) -> str:
    """As a spreadsheet can hold it, and gives it back when it is saved."""
    text = (text or "").replace("\r\n", "\n").translate(_PICTURES)
    if len(data := text.encode("utf-16-le")) <= _MOST_BYTES_IN_A_CELL:
        return text
    return data[: _MOST_BYTES_IN_A_CELL - 2].decode("utf-16-le", "ignore") + "…"


def headers_of(columns: Sequence[Column]) -> dict[str, tuple[str, ...]]:
    """For each field of a record: its header, and any older ones, or else its column's name."""
    fields = [column for column in columns if not column.from_ and column.name != RESCUED]
    uses = Counter(key for column in fields for key in {*map(header_key, column.headers)})

    def headers(column: Column) -> tuple[str, ...]:
        if all(h and h not in _OURS and uses[header_key(h)] == 1 for h in column.headers):
            return column.headers
        is_free = not uses[header_key(column.name)] and column.name not in _OURS
        return (column.name if is_free else f"{column.name} (column)",)

    return {column.name: headers(column) for column in fields}


@dataclass(frozen=True)
class Row:
    number: int
    sections: Sequence[Section]
    file_id: int
    line: int
    file_name: str | None
    dismissal: str | None
    cells: Mapping[str, Cell]

    @property
    def place(self) -> str:
        return place(self.number, self.sections).replace("line ", "row ")

    def has_name_of(self, entry: Entry) -> bool:
        return self.file_name == as_cell(entry.file_name).strip()

    def names(self, entry: Entry) -> bool:
        return self.file_id == entry.id and (not self.file_name or self.has_name_of(entry))

    def edits(self, record: Record) -> dict[str, Cell]:
        """The cells that are not what the workbook showed of the record."""
        return {
            name: cell
            for name, cell in self.cells.items()
            if as_cell(cell.text) != as_cell(record.cells.get(name, Cell(None)).text)
        }


def read_rows(path: Path, name: str, columns: Sequence[Column], *, is_new: bool) -> list[Row]:
    """One that is not new may have columns that the feed has lost since."""
    headers, types = headers_of(columns), {column.name: column.type for column in columns}
    wanted = [
        *(Column(name=f"own{n}", source=(n,)) for n in (FILE_ID, LINE)),
        *(Column(name=f"own{n}", source=(n,), if_absent=None) for n in (FILE_NAME, DISMISS)),
        *(
            Column(name=f"cell {n}", type=types[n], source=source, if_absent=None)
            for n, source in headers.items()
        ),
    ]
    rows: list[Row] = []
    try:
        for batch in readers.read(path, name, _format(path), wanted):
            if is_new:
                _require_known_header(batch, headers)
            rows += _rows(batch)
    except FileFault as fault:
        problem = re.sub(r"\. (?:Set|Check|If a column|If it is no) .*", "", str(fault))
        raise FileFault(
            f"{about(name, problem.rstrip('.'))}.\nA correction is the workbook that incoming "
            "rejects writes, or a CSV in UTF-8 with its header. Nothing has changed."
        ) from None
    return rows


def _format(path: Path) -> Format:
    sheets = (preview.sheet or "" for preview in readers.previews(path, Format()))
    has_ours = any(sheet.startswith(SHEET) for sheet in sheets)
    return Format.model_validate({"quote": '"'} | ({"sheet": f"{SHEET}*"} if has_ours else {}))


def _require_known_header(batch: TextBatch, headers: Mapping[str, Sequence[str]]) -> None:
    """A column of remarks does no harm, but edits under a changed header would be passed over."""
    known = {header_key(name) for names in (_OURS, *headers.values()) for name in names}
    unknown = [
        name for name in batch.header or () if name.strip() and header_key(name) not in known
    ]
    missing = [names[0] for name, names in headers.items() if f"cell {name}" not in batch.values]
    if unknown and missing:
        raise FileFault(f'it lacks the column "{missing[0]}", and has "{shown(unknown[0])}"')


def _rows(batch: TextBatch) -> Iterator[Row]:
    sections = [batch.section]
    for line, reason in batch.rejects.select("line", "reason").iter_rows():
        raise FileFault(f"{place(line, sections)} {reason}")
    typed = {} if batch.typed is None else batch.typed.to_dict(as_series=False)
    for index, values in enumerate(batch.values.iter_rows(named=True)):
        file_id, line, file_name, dismissal = (
            (values.get(f"own{name}") or "").strip() for name in (FILE_ID, LINE, FILE_NAME, DISMISS)
        )
        if not all(re.fullmatch(r"[0-9]{1,18}(\.0+)?", number) for number in (file_id, line)):
            raise FileFault(
                f"{place(values[LINE], sections)} lacks the {FILE_ID} and {LINE} of a reject. "
                "New records belong in a delivery"
            )
        cells = {
            name.removeprefix("cell "): Cell(text, bool(name in typed and typed[name][index]))
            for name, text in values.items()
            if name.startswith("cell ")
        }
        numbers = int(Decimal(file_id)), int(Decimal(line))
        why = dismissal.replace("\0", "␀") or None
        yield Row(values[LINE], sections, *numbers, file_name or None, why, cells)
