"""Workbooks in Office Open XML: .xlsx and .xlsm."""

from collections.abc import Iterator

from incoming_pipeline.model.batch import TextBatch
from incoming_pipeline.readers.preview import Preview
from incoming_pipeline.readers.request import Request
from incoming_pipeline.readers.sheets.preview import preview_sheets
from incoming_pipeline.readers.sheets.table import read_table
from incoming_pipeline.readers.xlsx.workbook import open_workbook


def read(request: Request) -> Iterator[TextBatch]:
    with open_workbook(request.content) as workbook:
        yield from read_table(request, workbook)


def preview(request: Request) -> list[Preview]:
    with open_workbook(request.content) as workbook:
        return preview_sheets(workbook)
