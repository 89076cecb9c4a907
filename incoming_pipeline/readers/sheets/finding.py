"""Where a workbook's table is: on which sheet, and below which row."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

import polars as pl

from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.readers.header import SEARCH_LINES, Header, HeaderSearch, positions
from incoming_pipeline.readers.request import Request, listed, shown
from incoming_pipeline.readers.sheets.workbook import Sheet, Workbook, where

_ROW = pl.col("row")
_SEARCH_CHARACTERS = 64 << 20


@dataclass(frozen=True)
class Found:
    sheet: Sheet
    header: Header
    header_row: int
    frames: Iterator[pl.DataFrame]
    """The cells below the header."""
    notices: tuple[str, ...] = ()
    titles: Sequence[tuple[int, str]] = ()
    """The number and the text of each row down to the header."""


def find_table(request: Request, workbook: Workbook) -> Found:
    sheets = _candidates(workbook, request.format.sheet)
    if not request.format.has_header:
        header = Header([], positions(request.columns))
        return Found(sheets[0], header, 0, workbook.cells(sheets[0]))
    search = HeaderSearch(request.columns)
    for number, sheet in enumerate(sheets, 1):
        if found := _below_header(search, workbook, sheet):
            return replace(found, notices=_passed_over(search, workbook, sheet, sheets[number:]))
    hidden = [shown(sheet.name) for sheet in workbook.sheets if sheet not in sheets]
    if hidden and request.format.sheet is None:
        raise FileFault(f"{search.failure()}. To read hidden {listed(hidden)}, set format.sheet")
    raise search.failure()


def top_rows(frames: Iterator[pl.DataFrame]) -> Iterator[tuple[int, list[str], pl.DataFrame]]:
    """The number and the texts of each row in which a header is sought, and the frame it is in."""
    characters = 0
    for cells in frames:
        rows = cells.filter(_ROW <= SEARCH_LINES).group_by("row", maintain_order=True)
        for row, columns, texts in rows.agg("column", "text").iter_rows():
            if characters > _SEARCH_CHARACTERS:
                return
            characters += sum(map(len, texts)) + columns[-1]
            names = [""] * columns[-1]
            for column, text in zip(columns, texts, strict=True):
                names[column - 1] = text
            yield row, names, cells
        if (cells["row"] >= SEARCH_LINES).any():
            return


def _candidates(workbook: Workbook, name: str | None) -> list[Sheet]:
    if name is None:
        sheets = [sheet for sheet in workbook.sheets if sheet.is_visible]
    else:
        wanted = name.strip().casefold()
        sheets = [sheet for sheet in workbook.sheets if sheet.name.strip().casefold() == wanted]
    if not sheets:
        missing = "visible sheet" if name is None else f"sheet {shown(name)}"
        names = listed([shown(sheet.name) for sheet in workbook.sheets])
        raise FileFault(f"the workbook has no {missing}. Set format.sheet to one of {names}")
    return sheets


def _below_header(search: HeaderSearch, workbook: Workbook, sheet: Sheet) -> Found | None:
    frames = workbook.cells(sheet)
    titles = []
    for row, names, cells in top_rows(frames):
        titles.append((row, "\t".join(names)))
        if header := search.match(names, where(sheet, row)):
            return Found(
                sheet, header, row, chain([cells.filter(row < _ROW)], frames), titles=titles
            )
    return None


def _passed_over(
    search: HeaderSearch, workbook: Workbook, read: Sheet, others: Sequence[Sheet]
) -> tuple[str, ...]:
    names = []
    for sheet in others:
        # A fault in a sheet that is not read is no fault of the delivery.
        with suppress(FileFault):
            if _below_header(search, workbook, sheet):
                names.append(shown(sheet.name))
    if not names:
        return ()
    return (
        f"only sheet {shown(read.name)} was read, and the header is on {listed(names)} too. "
        "Set format.sheet to say which to read",
    )
