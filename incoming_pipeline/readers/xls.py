"""Workbooks in the binary format of Excel 97 to 2003."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import polars as pl
import xlrd
from xlrd.compdoc import CompDocError

from incoming_pipeline.model.batch import TextBatch
from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.readers.preview import Preview
from incoming_pipeline.readers.request import Request
from incoming_pipeline.readers.sheets.cells import STORED_CELLS, Area
from incoming_pipeline.readers.sheets.number_formats import BUILT_IN
from incoming_pipeline.readers.sheets.preview import preview_sheets
from incoming_pipeline.readers.sheets.spelling import Speller
from incoming_pipeline.readers.sheets.table import read_tables
from incoming_pipeline.readers.sheets.workbook import Sheet, Workbook, damage_is_a_fault
from incoming_pipeline.readers.xlsx.workbook import PROTECTED, is_xls, xlsx_workbook

_MALFORMED = (xlrd.XLRDError, CompDocError, AssertionError, RecursionError, struct.error)
_FRAME_CELLS = 100_000
_FRAME_CHARACTERS = 8 << 20
_KINDS = {xlrd.XL_CELL_NUMBER: "n", xlrd.XL_CELL_DATE: "n", xlrd.XL_CELL_BOOLEAN: "b"}
# xlwt stores empty text for every formula. It is known by the record that names its user.
_XLWT_USER = b"\x5c\x00\x70\x00None "


def read(request: Request) -> Iterator[TextBatch]:
    with _opened(request) as workbook:
        yield from read_tables(request, workbook)


def preview(request: Request) -> list[Preview]:
    with _opened(request) as workbook:
        return preview_sheets(workbook)


@contextmanager
def _opened(request: Request) -> Iterator[Workbook]:
    """Many a file that is named .xls is an .xlsx workbook."""
    with request.content.seekable() as file:
        yield XlsWorkbook(file) if is_xls(file) else xlsx_workbook(file)


class XlsWorkbook(Workbook):
    def __init__(self, file: BinaryIO) -> None:
        file.seek(0)
        data = file.read()
        self._is_from_xlwt = _XLWT_USER in data
        with damage_is_a_fault(*_MALFORMED):
            self._book = book = _book_in(data)
            sheets = [Sheet(sheet.name, not sheet.visibility) for sheet in book.sheets()]
            # For a built-in format that it does not know, xlrd has no code, or General.
            codes = {key: each.format_str for key, each in book.format_map.items()}
            codes = BUILT_IN | {
                k: code for k, code in codes.items() if code not in (None, "General")
            }
            formats = [codes.get(style.format_key, "General") for style in book.xf_list]
        speller = Speller(pl.Series(dtype=pl.String), formats, is_1904=bool(book.datemode))
        super().__init__(sheets, speller, is_stale=False)

    def merged(self, sheet: Sheet) -> Iterator[Area]:
        for top, bottom, left, right in self._sheet(sheet).merged_cells:
            yield Area(left + 1, top + 1, right, bottom)

    def _stored_cells(self, sheet: Sheet) -> Iterator[pl.DataFrame]:
        stored, found, characters = self._sheet(sheet), [], 0
        for row in range(stored.nrows):
            for column, cell in enumerate(stored.row(row)):
                if cell.ctype not in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK):
                    kind, value = self._stored(cell)
                    found.append((row + 1, column + 1, kind, cell.xf_index, value, None))
                    characters += len(value or "")
            is_last = row + 1 == stored.nrows
            if is_last or len(found) >= _FRAME_CELLS or characters >= _FRAME_CHARACTERS:
                self.progress = (row + 1) / stored.nrows
                yield pl.DataFrame(found, STORED_CELLS, orient="row")
                found, characters = [], 0

    def _stored(self, cell: Any) -> tuple[str, str | None]:
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return "e", xlrd.error_text_from_code.get(cell.value, "#N/A")
        if cell.ctype == xlrd.XL_CELL_TEXT:
            # xlwt writes an empty string as a blank cell, so from there this is a formula.
            is_uncalculated = not cell.value and self._is_from_xlwt
            return "text", None if is_uncalculated else cell.value
        return _KINDS[cell.ctype], repr(cell.value).removesuffix(".0")

    def _sheet(self, sheet: Sheet) -> Any:
        return self._book.sheet_by_index(self.sheets.index(sheet))


def _book_in(data: bytes) -> Any:
    try:
        return xlrd.open_workbook(
            file_contents=data, logfile=io.StringIO(), formatting_info=True, ragged_rows=True
        )
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):
            raise FileFault(f"the file is {PROTECTED}") from None
        raise
