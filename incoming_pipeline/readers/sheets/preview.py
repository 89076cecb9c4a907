"""The top rows of each visible sheet."""

from itertools import islice

from incoming_pipeline.readers.preview import ROWS, Preview, Row
from incoming_pipeline.readers.sheets.headers import candidates
from incoming_pipeline.readers.sheets.workbook import Workbook


def preview_sheets(workbook: Workbook) -> list[Preview]:
    found = []
    for sheet in workbook.sheets:
        if sheet.is_visible:
            top = islice(candidates(workbook, sheet), ROWS)
            rows = [Row(each.first_row, "\t".join(each.rows[0]), each.rows[0]) for each in top]
            found.append(Preview(rows, sheet=sheet.name))
    return found
