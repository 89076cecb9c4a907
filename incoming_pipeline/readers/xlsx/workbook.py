"""Opening a workbook: its sheets, its date system, its number formats and its shared strings."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO
from xml.etree.ElementTree import fromstring

import polars as pl
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.xml.constants import ARC_STYLE, SHARED_STRINGS

from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.readers import unpack
from incoming_pipeline.readers.content import Content
from incoming_pipeline.readers.xlsx import reference, scan
from incoming_pipeline.readers.xlsx.part import Part
from incoming_pipeline.readers.xlsx.spelling import Speller

# openpyxl has no errors of its own for a malformed part: these are what it lets through.
_MALFORMED = (
    AttributeError,
    LookupError,
    OverflowError,
    SyntaxError,
    TypeError,
    ValueError,
    pl.exceptions.InvalidOperationError,
    pl.exceptions.OutOfBoundsError,
)
# The East Asian date formats are built in, and openpyxl does not list them.
_BUILT_IN = dict.fromkeys([*range(27, 37), *range(50, 59)], "yyyy-mm-dd") | BUILTIN_FORMATS
_ROW_STRIDE = 1 << 20


@dataclass(frozen=True)
class Sheet:
    name: str
    is_visible: bool
    part: str


class Workbook:
    def __init__(self, file: BinaryIO) -> None:
        self.progress = 0.0
        self._archive = unpack.open_zip(file)
        names = self._archive.namelist()
        if "[Content_Types].xml" not in names or "xl/workbook.bin" in names:
            raise FileFault(f"the file is {_other_zip(names)}. Save it as .xlsx")
        reader: Any = ExcelReader(file, read_only=True, keep_links=False)
        reader.read_manifest()
        reader.read_workbook()
        self.sheets = [
            Sheet(sheet.name, sheet.state == "visible", link.target)
            for sheet, link in reader.parser.find_sheets()
            if link.Type.endswith("/worksheet")
        ]
        if not self.sheets:
            raise FileFault(
                "the workbook has no sheets, or is Strict Open XML. Save it as an ordinary .xlsx"
            )
        strings = reader.package.find(SHARED_STRINGS)
        self._speller = Speller(
            self._strings(strings and strings.PartName[1:]),
            self._number_formats(),
            is_1904=reader.wb.epoch.year == 1904,
        )

    def cells(self, sheet: Sheet) -> Iterator[pl.DataFrame]:
        """The cells that hold something, in frames of whole rows. See `Speller.spell`."""
        with unpack.damage_is_a_fault("workbook", *_MALFORMED):
            last = 0
            for cells in filter(len, self._stored_cells(sheet)):
                places = cells["row"] * _ROW_STRIDE + cells["column"]
                if cells["row"][0] <= last or not (places.diff() > 0).all():
                    raise ValueError("its cells are out of order")
                last = cells["row"][-1]
                yield self._speller.spell(cells)

    def _stored_cells(self, sheet: Sheet) -> Iterator[pl.DataFrame]:
        """The scan's cells for as long as it is sure of them, and from there on openpyxl's."""
        done = 0
        with suppress(scan.Unproven), Part(self._archive, sheet.part) as part:
            for cells in scan.cells(part):
                self.progress, done = part.progress, done + len(cells)
                yield cells
            return
        with Part(self._archive, sheet.part) as part:
            for cells in reference.cells(part):
                self.progress = part.progress
                yield cells[done:]
                done = max(0, done - len(cells))

    def _strings(self, name: str | None) -> pl.Series:
        if name is None:
            return pl.Series(dtype=pl.String)
        try:
            with Part(self._archive, name) as part:
                return scan.strings(part)
        except scan.Unproven:
            with Part(self._archive, name) as part:
                return reference.strings(part)

    def _number_formats(self) -> list[str]:
        """The number format of each cell style."""
        if ARC_STYLE not in self._archive.namelist():
            return []
        root = fromstring(self._archive.read(ARC_STYLE))
        codes = _BUILT_IN | {
            int(node.attrib["numFmtId"]): node.attrib["formatCode"]
            for node in root.iterfind("{*}numFmts/{*}numFmt")
        }
        styles = root.iterfind("{*}cellXfs/{*}xf")
        return [codes.get(int(style.get("numFmtId", 0)), "General") for style in styles]


@contextmanager
def open_workbook(content: Content) -> Iterator[Workbook]:
    with content.seekable() as file:
        if what := _impostor(file):
            raise FileFault(f"the file is {what}")
        with unpack.damage_is_a_fault("workbook", *_MALFORMED):
            workbook = Workbook(file)
        yield workbook


def _impostor(file: BinaryIO) -> str | None:
    """What the file is, if it is no zip archive as every .xlsx is."""
    start = file.read(4096)
    if start.startswith(b"PK"):
        return None
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        # The directory that names the streams stands near the start or the end.
        start += file.read(1 << 20)
        file.seek(max(0, unpack.size_of(file) - (1 << 20)))
        if "EncryptedPackage".encode("utf-16-le") in start + file.read():
            return "a password-protected workbook. Save it without the password"
        return "an old .xls workbook. Save it as .xlsx"
    if re.search(rb"(?i)<(!doctype html|html|head|body|table)\b", start.replace(b"\0", b"")):
        if b"<Workbook" in start:
            return "an XML Spreadsheet 2003, not a workbook. Save it as .xlsx"
        return "a web page (HTML), not a workbook. Ask for it again, or save it as .xlsx"
    if not start:
        return "empty (0 bytes), not a workbook. Ask for it again"
    return "not a workbook. If it is text, such as CSV, set format.type: delimited"


def _other_zip(names: list[str]) -> str:
    if "xl/workbook.bin" in names:
        return "a binary .xlsb workbook"
    return "an OpenDocument file (.ods)" if "content.xml" in names else "a zip, not a workbook"
