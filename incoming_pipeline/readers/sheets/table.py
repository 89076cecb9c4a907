"""The rows below a sheet's header, as batches of text."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import polars as pl
from openpyxl.utils import get_column_letter

from incoming_pipeline.model.batch import REJECT_SCHEMA, TextBatch
from incoming_pipeline.model.sections import Section
from incoming_pipeline.model.table import LINE
from incoming_pipeline.readers.earlier_lines import EarlierLines
from incoming_pipeline.readers.paths import is_read_as_written
from incoming_pipeline.readers.request import Request, listed, shown
from incoming_pipeline.readers.rescue import Undeclared, with_rescued
from incoming_pipeline.readers.sections import in_sequence
from incoming_pipeline.readers.sheets.cells import CELLS, in_batches
from incoming_pipeline.readers.sheets.finding import Found, first_table, named_sheets, table_on
from incoming_pipeline.readers.sheets.spelling import reason_for
from incoming_pipeline.readers.sheets.workbook import Sheet, Workbook
from incoming_pipeline.readers.tally import Tally, filtered_out

_ROW, _COLUMN, _TEXT = pl.col("row"), pl.col("column"), pl.col("text")
_VALUE_BYTES = 16


def read_tables(request: Request, workbook: Workbook) -> Iterator[TextBatch]:
    if request.format.sheet is None:
        found = first_table(request, workbook)
    elif len(sheets := named_sheets(workbook, request.format.sheets)) == 1:
        found = table_on(request, workbook, sheets[0])
    else:
        return _of_several(request, workbook, sheets)
    return in_sequence([(Section(sheet=found.sheet.name), _batches(request, workbook, found))])


def _of_several(request: Request, workbook: Workbook, sheets: list[Sheet]) -> Iterator[TextBatch]:
    # One sheet may well have nothing but a total, so the filters are judged over all of them.
    whole = Tally(replace(request, format=request.format.model_copy(update={"trailer": None})))

    def batches(number: int, sheet: Sheet) -> Iterator[TextBatch]:
        for batch in _batches(request, workbook, table_on(request, workbook, sheet), whole):
            yield replace(batch, progress=(number + batch.progress) / len(filled))

    filled = [s for s in sheets if any(map(len, workbook.cells(s)))] or sheets[:1]
    yield from in_sequence(
        (Section(sheet=sheet.name, title=f"sheet {shown(sheet.name)}"), batches(number, sheet))
        for number, sheet in enumerate(filled)
    )
    whole.close(0, None)


def _batches(
    request: Request, workbook: Workbook, found: Found, whole: Tally | None = None
) -> Iterator[TextBatch]:
    table = _Table(request, found)
    held = pl.DataFrame(schema=CELLS)
    for cells in found.frames:
        if request.format.trailer:
            cells = pl.concat([held, cells])
            is_last = _ROW.eq(_ROW.max())
            cells, held = cells.filter(~is_last), cells.filter(is_last)
        # Every row gets a value in every declared column, however few cells it has.
        sizes = (
            cells["row"].is_first_distinct().cast(pl.Int64) * len(request.columns) * _VALUE_BYTES
        )
        for rows in in_batches(cells, sizes):
            yield replace(table.batch(rows), progress=workbook.progress)
    notices = found.notices + table.notices()
    if whole:
        whole.kept += table.tally.kept
        whole.gave_values |= table.tally.gave_values
        whole.filtered += table.tally.filtered
        table.tally.filtered = 0
    last = table.batch(held.clear())
    last_line = held["row"][0] if len(held) else last.last_line
    yield replace(last, sums=table.close(held), notices=notices, last_line=last_line, progress=1.0)


class _Table:
    def __init__(self, request: Request, found: Found) -> None:
        header = found.header
        self._request = request
        self.tally = Tally(request)
        self._earlier = EarlierLines(request, found.titles)
        self._last_row = found.header_row
        self._numbers = {name: place + 1 for name, place in header.places.items()}
        named = [place + 1 for place, name in enumerate(header.names) if name.strip()]
        self._known = [*self._numbers.values(), *named]
        self._notes = request.undeclared(header.undeclared)
        self._header = tuple(header.names) or None
        self._is_all_zero: dict[int, bool] = {}
        """For each column with formulas that ask to be calculated: whether all store 0."""

    def batch(self, cells: pl.DataFrame) -> TextBatch:
        last_row = cells["row"][-1] if len(cells) else self._last_row
        read, self._last_row = last_row - self._last_row, last_row
        cells = self._filtered(cells)
        rows = cells["row"].unique(maintain_order=True)
        self.tally.kept += len(rows)
        self._see_formulas(cells)
        rejects = self._rejects(cells)
        is_kept = ~rows.is_in(rejects["line"].implode()) | self._request.keeps_damaged
        values, typed = self._spread(cells, rows.filter(is_kept))
        if self._request.rescues:
            values = with_rescued(values, self._undeclared(cells))
        notes, self._notes = self._notes + self._note_unnamed(cells), ()
        return TextBatch(
            self._earlier.added_to(values, None),
            partial(_texts, cells),
            rejects,
            read - len(rows),
            typed,
            notes=notes,
            header=self._header,
            last_line=last_row,
            possible_values=partial(self._sound_values, cells),
        )

    def close(self, last: pl.DataFrame) -> dict[str, str]:
        if last.is_empty():
            return self.tally.close(0, None)
        return self.tally.close(last["row"][0], _texts(last, last["row"][:1])[0])

    def notices(self) -> tuple[str, ...]:
        names = [name for name, number in self._numbers.items() if self._is_all_zero.get(number)]
        if not names:
            return ()
        return (
            f"every formula in column {listed(names)} stores 0, and the workbook asks to be "
            "calculated when it is opened. If those are not their results, have it recalculated",
        )

    def _see_formulas(self, cells: pl.DataFrame) -> None:
        formulas = cells.drop_nulls("placeholder").group_by("column")
        for number, is_all_zero in formulas.agg(pl.col("placeholder").all()).iter_rows():
            self._is_all_zero[number] = is_all_zero and self._is_all_zero.get(number, True)

    def _filtered(self, cells: pl.DataFrame) -> pl.DataFrame:
        format = self._request.format
        if not (format.skip_lines or format.keep_lines or self._earlier):
            return cells
        rows = cells["row"].unique(maintain_order=True)
        texts = _texts(cells, rows)
        out = rows.filter(filtered_out(texts, format) | self._earlier.give_values(texts))
        self._earlier.see(rows, texts)
        self.tally.gave_values = self._earlier.has_any
        self.tally.filtered += len(out)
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

    def _undeclared(self, cells: pl.DataFrame) -> Iterator[Undeclared]:
        names = dict(enumerate(self._header or (), 1))
        others = cells.filter(~_COLUMN.is_in(list(self._numbers.values())))
        for (number,), own in sorted(others.partition_by("column", as_dict=True).items()):
            name = names.get(number, "").strip() or f"column {get_column_letter(number)}"
            yield name, own["row"], own["code"].fill_null(own["text"])

    def _sound_values(self, cells: pl.DataFrame, name: str) -> pl.DataFrame:
        """A column's cells that have no fault, and that mean the same when read as text."""
        column = next(column for column in self._request.columns if column.name == name)
        own = cells.filter(pl.col("fault").is_null(), self._numbers.get(name, 0) == _COLUMN)
        if column.type.kind == "text":
            return own.select(_ROW.alias(LINE), text=pl.coalesce("code", "text"))
        differs = _TEXT.str.contains(".", literal=True) | is_read_as_written(column)
        return own.filter(~(pl.col("typed") & differs)).select(_ROW.alias(LINE), "text")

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
