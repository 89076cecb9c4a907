"""What a sender does with a workbook of rejects."""

import openpyxl

from incoming_pipeline.commands.fix import fix
from incoming_pipeline.commands.rejects import write_rejects


def export(site, name="f", file=None, out="r.xlsx"):
    (site.root / out).unlink(missing_ok=True)
    write_rejects(site.project, name, file, site.root / out)
    return site.root / out


def rows_in(path):
    header, *rows = openpyxl.load_workbook(path).worksheets[0].values
    pairs = (zip(header, row, strict=True) for row in rows)
    return [{name: value for name, value in row if name != "_checksums"} for row in pairs]


def edit(path, *changes):
    """For each row from the top: its new cells by their headers, or None to delete it."""
    book = openpyxl.load_workbook(path)
    sheet = book.worksheets[0]
    header = [cell.value for cell in sheet[1]]
    for row, cells in reversed(list(enumerate(changes, 2))):
        if cells is None:
            sheet.delete_rows(row)
        for name, value in (cells or {}).items():
            sheet.cell(row, header.index(name) + 1).value = value
    book.save(path)
    return path


def correct(site, *changes, name="f", out="r.xlsx"):
    return fix(site.project, name, edit(export(site, name, out=out), *changes))
