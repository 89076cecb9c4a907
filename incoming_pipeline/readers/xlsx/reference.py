"""Any sheet's stored cells, through openpyxl's parser."""

from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, iterparse

import polars as pl
from openpyxl.cell.text import Text
from openpyxl.worksheet._reader import FORMULA_TAG, ROW_TAG, VALUE_TAG, WorkSheetParser
from openpyxl.xml.constants import SHEET_MAIN_NS

from incoming_pipeline.readers import limits
from incoming_pipeline.readers.xlsx.part import STORED_CELLS, Part

_FRAME_CELLS = 100_000
_FRAME_CHARACTERS = 8 << 20
_STRING_TAG = f"{{{SHEET_MAIN_NS}}}si"
_SHEET_COLUMNS = 16_384


def cells(part: Part) -> Iterator[pl.DataFrame]:
    """Frames of whole rows. The sheet's declared size plays no part, as writers get it wrong."""
    # load_workbook gives a formula or its stored value, but cannot say that a value is missing.
    parser: Any = WorkSheetParser(part, _Indexes(), data_only=True)  # type: ignore[arg-type]
    found, characters = [], 0
    for row in _elements(part, ROW_TAG):
        _, parsed = parser.parse_row(row)
        parser.row_dimensions.clear()
        for element, cell in zip(row, parsed, strict=True):
            kind, stored = element.get("t", "n"), element.findtext(VALUE_TAG)
            value = cell["value"] if kind == "inlineStr" else stored
            is_formula = element.find(FORMULA_TAG) is not None
            if value or kind == "e" or (is_formula and (kind != "str" or stored is None)):
                found.append(
                    (cell["row"], cell["column"], kind, cell["style_id"] or 0, value or None)
                )
                characters += len(value or "")
        if len(found) >= _FRAME_CELLS or characters >= _FRAME_CHARACTERS:
            yield pl.DataFrame(found, STORED_CELLS, orient="row")
            found, characters = [], 0
    yield pl.DataFrame(found, STORED_CELLS, orient="row")


def strings(part: Part) -> pl.Series:
    texts = [_content(node) for node in _elements(part, _STRING_TAG)]
    return pl.Series(texts, dtype=pl.String)


def _content(node: Any) -> str:
    text: Any = Text.from_tree(node)
    return str(text.content)


class _Indexes:
    """Stands in for the shared strings, which are looked up later, a column at a time."""

    def __getitem__(self, index: int) -> int:
        return index


def _elements(part: Part, tag: str) -> Iterator[Element]:
    """Each element with this tag. What has been read is dropped, so that memory stays flat."""
    parents: list[Element] = []
    current = None
    for event, element in iterparse(part, ("start", "end")):
        if event == "start":
            parents.append(element)
            current = element if element.tag == tag else current
            continue
        parents.pop()
        if current is not None and len(current) > _SHEET_COLUMNS:
            raise limits.too_many_columns(f"line {current.get('r', '?')}")
        if current is not None and element is current:
            yield current
            current = None
        if current is None and parents:
            part.mark()
            parents[-1].remove(element)
