"""The table in a workbook: its sheet, its header and its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import polars as pl
from openpyxl.utils import get_column_letter

from incoming_pipeline.model.batch import REJECT_SCHEMA, TextBatch
from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.model.table import LINE
from incoming_pipeline.readers import limits
from incoming_pipeline.readers.header import SEARCH_LINES, Header, HeaderSearch, positions
from incoming_pipeline.readers.request import Request, listed, shown
from incoming_pipeline.readers.tally import Tally, filtered_out
from incoming_pipeline.readers.xlsx.spelling import reason_for
from incoming_pipeline.readers.xlsx.workbook import Sheet, Workbook, open_workbook

_ROW, _COLUMN, _TEXT = pl.col("row"), pl.col("column"), pl.col("text")


def read(request: Request) -> Iterator[TextBatch]:
    with open_workbook(request.content) as workbook:
        sheets = _candidates(workbook, request.format.sheet)
        if request.format.has_header:
            header, line, frames = _find_header(request, workbook, sheets)
        else:
            header, line = Header([], positions(request.columns)), 0
            frames = filled_rows(workbook, sheets[0])
        table = _Table(request, header, line)
        held = pl.DataFrame(schema=_CELLS)
        for cells in frames:
            if request.format.trailer:
                cells = pl.concat([held, cells])
                is_last = _ROW.eq(_ROW.max())
                cells, held = cells.filter(~is_last), cells.filter(is_last)
            yield replace(table.batch(cells), progress=workbook.progress)
        yield replace(table.batch(held.clear()), sums=table.close(held), progress=1.0)


_CELLS = pl.Schema(
    {
        "row": pl.Int64(),
        "column": pl.Int64(),
        "text": pl.String(),
        "typed": pl.Boolean(),
        "fault": pl.String(),
        "code": pl.String(),
    }
)


def filled_rows(workbook: Workbook, sheet: Sheet) -> Iterator[pl.DataFrame]:
    """The cells of the rows that are not all blank."""
    for cells in workbook.cells(sheet):
        for row in cells.filter(_COLUMN > limits.COLUMNS)["row"]:
            raise limits.too_many_columns(f"sheet {shown(sheet.name)}, line {row}")
        has_text = cells["text"].str.contains(r"\S")
        if not has_text.all():
            cells = cells.filter(_ROW.is_in(cells["row"].filter(has_text).implode()))
        yield cells


def top_rows(cells: pl.DataFrame) -> Iterator[tuple[int, list[str]]]:
    """The number and the texts of each row in which a header is sought."""
    rows = cells.filter(_ROW <= SEARCH_LINES).group_by("row", maintain_order=True)
    for row, columns, texts in rows.agg("column", "text").iter_rows():
        names = [""] * columns[-1]
        for column, text in zip(columns, texts, strict=True):
            names[column - 1] = text
        yield row, names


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


def _find_header(
    request: Request, workbook: Workbook, sheets: Sequence[Sheet]
) -> tuple[Header, int, Iterator[pl.DataFrame]]:
    """The header, its row, and the cells below it."""
    search = HeaderSearch(request.columns)
    for sheet in sheets:
        frames = filled_rows(workbook, sheet)
        for cells in frames:
            for row, names in top_rows(cells):
                if header := search.match(names, f"sheet {shown(sheet.name)}, line {row}"):
                    return header, row, chain([cells.filter(row < _ROW)], frames)
            if (cells["row"] >= SEARCH_LINES).any():
                break
    hidden = [shown(sheet.name) for sheet in workbook.sheets if sheet not in sheets]
    if hidden and request.format.sheet is None:
        raise FileFault(f"{search.failure()}. To read hidden {listed(hidden)}, set format.sheet")
    raise search.failure()


class _Table:
    def __init__(self, request: Request, header: Header, header_row: int) -> None:
        self._request = request
        self._tally = Tally(request.format)
        self._last_row = header_row
        self._numbers = {name: place + 1 for name, place in header.places.items()}
        named = [place + 1 for place, name in enumerate(header.names) if name.strip()]
        self._known = [*self._numbers.values(), *named]
        self._notes = request.undeclared(header.undeclared)
        self._header = tuple(header.names) or None

    def batch(self, cells: pl.DataFrame) -> TextBatch:
        last_row = cells["row"][-1] if len(cells) else self._last_row
        read, self._last_row = last_row - self._last_row, last_row
        cells = self._filtered(cells)
        rows = cells["row"].unique(maintain_order=True)
        self._tally.kept += len(rows)
        rejects = self._rejects(cells)
        values, typed = self._spread(cells, rows.filter(~rows.is_in(rejects["line"].implode())))
        notes, self._notes = self._notes + self._note_unnamed(cells), ()
        return TextBatch(
            values,
            partial(_texts, cells),
            rejects,
            read - len(rows),
            typed,
            notes=notes,
            header=self._header,
        )

    def close(self, last: pl.DataFrame) -> dict[str, str]:
        if last.is_empty():
            return self._tally.close(0, None)
        return self._tally.close(last["row"][0], _texts(last, last["row"][:1])[0])

    def _filtered(self, cells: pl.DataFrame) -> pl.DataFrame:
        format = self._request.format
        if not (format.skip_lines or format.keep_lines):
            return cells
        rows = cells["row"].unique(maintain_order=True)
        out = rows.filter(filtered_out(_texts(cells, rows), format))
        self._tally.filtered += len(out)
        return cells.filter(~_ROW.is_in(out.implode()))

    def _rejects(self, cells: pl.DataFrame) -> pl.DataFrame:
        declared = pl.DataFrame(
            list(self._numbers.items()), ["column_name", "column"], orient="row"
        )
        faulty = cells.drop_nulls("fault").join(declared, on="column", maintain_order="left")
        return faulty.select(
            line="row",
            column_name="column_name",
            value=pl.when(_TEXT != "=").then(_TEXT),
            reason=reason_for(pl.col("fault")),
            record=_texts(cells, faulty["row"]),
            cause="fault",
        ).cast(REJECT_SCHEMA)

    def _spread(self, cells: pl.DataFrame, rows: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The declared columns' values in these rows, and which of them were not text."""
        lines = rows.to_frame("row")
        by_column = cells.partition_by("column", as_dict=True)
        values, typed = {}, {}
        texts = {column.name for column in self._request.columns if column.type.kind == "text"}
        for name, number in self._numbers.items():
            own = by_column.get((number,), cells.clear())
            if not own["row"].equals(rows):
                own = lines.join(own, on="row", how="left", maintain_order="left")
            values[name] = own["code"].fill_null(own["text"]) if name in texts else own["text"]
            typed[name] = own["typed"].fill_null(False)
        return pl.DataFrame(values | {LINE: rows}), pl.DataFrame(typed)

    def _note_unnamed(self, cells: pl.DataFrame) -> tuple[str, ...]:
        others = cells.filter(~_COLUMN.is_in(self._known)).filter(_TEXT.str.contains(r"\S"))
        found = others["column"].unique().sort().to_list()
        self._known += found
        return self._request.undeclared([f"column {get_column_letter(n)}" for n in found])


def _texts(cells: pl.DataFrame, rows: pl.Series) -> pl.Series:
    """These rows as lines, with a tab between cells."""
    gap = _COLUMN - _COLUMN.shift(fill_value=1).over("row")
    lines = (
        cells.filter(_ROW.is_in(rows.implode()))
        .with_columns(text=pl.lit("").str.pad_start(gap, "\t") + _TEXT)
        .group_by("row")
        .agg(_TEXT.str.join())
    )
    return rows.to_frame("row").join(lines, on="row", how="left", maintain_order="left")["text"]
