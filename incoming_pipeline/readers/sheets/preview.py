"""The top rows of each visible sheet."""

from itertools import islice

from incoming_pipeline.readers.preview import ROWS, Preview, Row
from incoming_pipeline.readers.sheets.finding import top_rows
from incoming_pipeline.readers.sheets.workbook import Workbook


def preview_sheets(workbook: Workbook) -> list[Preview]:
    found = []
    for sheet in workbook.sheets:
        if sheet.is_visible:
            top = islice(top_rows(workbook.cells(sheet)), ROWS)
            rows = [Row(line, "\t".join(fields), fields) for line, fields, _ in top]
            found.append(Preview(rows, sheet=sheet.name))
    return found
