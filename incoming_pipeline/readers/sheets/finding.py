"""Where a workbook's tables are: on which sheets, and below which row."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import polars as pl

from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.readers.header import Header, HeaderSearch, joined_names, positions
from incoming_pipeline.readers.request import Request, listed, shown
from incoming_pipeline.readers.sheets.headers import candidates
from incoming_pipeline.readers.sheets.workbook import Sheet, Workbook, where


@dataclass(frozen=True)
class Found:
    sheet: Sheet
    header: Header
    header_row: int
    """The header's last row."""
    frames: Iterator[pl.DataFrame]
    """The cells below it."""
    titles: Sequence[tuple[int, str]] = ()
    """The number and the text of each row down to the header."""
    notices: tuple[str, ...] = ()


def named_sheets(workbook: Workbook, patterns: Sequence[str]) -> list[Sheet]:
    """Those that `format.sheet` asks for, in the workbook's order."""
    chosen: set[Sheet] = set()
    for pattern in patterns:
        named = [sheet for sheet in workbook.sheets if _plain(sheet.name) == _plain(pattern)]
        matching = (s for s in workbook.sheets if fnmatchcase(_plain(s.name), _plain(pattern)))
        exact = [sheet for sheet in named if sheet.name == pattern]
        if not (found := exact or named[:1] or [s for s in matching if s.is_visible]):
            raise _no_sheet(workbook, f"sheet {shown(pattern)}")
        chosen.update(found)
    return [sheet for sheet in workbook.sheets if sheet in chosen]


def table_on(request: Request, workbook: Workbook, sheet: Sheet) -> Found:
    search = HeaderSearch(request.columns)
    if found := _below_header(request, search, workbook, sheet):
        return found
    raise search.failure()


def first_table(request: Request, workbook: Workbook) -> Found:
    """The one on the first visible sheet that has the header."""
    sheets = [sheet for sheet in workbook.sheets if sheet.is_visible]
    if not sheets:
        raise _no_sheet(workbook, "visible sheet")
    search = HeaderSearch(request.columns)
    for number, sheet in enumerate(sheets, 1):
        if found := _below_header(request, search, workbook, sheet):
            others = sheets[number:] if request.format.has_header else []
            return replace(found, notices=_passed_over(request, workbook, sheet, others))
    if hidden := [shown(sheet.name) for sheet in workbook.sheets if not sheet.is_visible]:
        raise FileFault(f"{search.failure()}. To read hidden {listed(hidden)}, set format.sheet")
    raise search.failure()


def _plain(name: str) -> str:
    return name.strip().casefold()


def _no_sheet(workbook: Workbook, missing: str) -> FileFault:
    names = listed([shown(sheet.name) for sheet in workbook.sheets])
    return FileFault(f"the workbook has no {missing}. Set format.sheet to one of {names}")


def _below_header(
    request: Request, search: HeaderSearch, workbook: Workbook, sheet: Sheet
) -> Found | None:
    if not request.format.has_header:
        return Found(sheet, Header([], positions(request.columns)), 0, workbook.cells(sheet))
    for each in candidates(workbook, sheet, request.format.header_rows):
        names = joined_names(each.rows, request.columns) if each.rows[1:] else each.rows[0]
        if header := search.match(names, where(sheet, each.first_row)):
            titles = [title for title in each.seen if title[0] <= each.last_row]
            return Found(sheet, header, each.last_row, each.below(), titles)
    return None


def _passed_over(
    request: Request, workbook: Workbook, read: Sheet, others: Sequence[Sheet]
) -> tuple[str, ...]:
    search, names = HeaderSearch(request.columns), []
    for sheet in others:
        # A fault in a sheet that is not read is no fault of the delivery.
        with suppress(FileFault):
            if _below_header(request, search, workbook, sheet):
                names.append(shown(sheet.name))
    if not names:
        return ()
    return (
        f"only sheet {shown(read.name)} was read, and the header is on {listed(names)} too. "
        'Set format.sheet to the one to read, or to a list or a glob such as "*"',
    )
