"""The top rows of each visible sheet."""

from itertools import islice

from incoming_pipeline.readers.preview import ROWS, Preview, Row
from incoming_pipeline.readers.request import Request
from incoming_pipeline.readers.xlsx.table import filled_rows, top_rows
from incoming_pipeline.readers.xlsx.workbook import open_workbook


def preview(request: Request) -> list[Preview]:
    found = []
    with open_workbook(request.content) as workbook:
        for sheet in workbook.sheets:
            if sheet.is_visible:
                frames = islice(filled_rows(workbook, sheet), ROWS)
                top = islice((row for cells in frames for row in top_rows(cells)), ROWS)
                rows = [Row(line, "\t".join(fields), fields) for line, fields in top]
                found.append(Preview(rows, sheet=sheet.name))
    return found
