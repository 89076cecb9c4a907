"""with_openpyxl.py FILE: only read the values, and count the rows and the error cells."""

import sys
from pathlib import Path

import openpyxl

sheet = openpyxl.load_workbook(sys.argv[1], read_only=True, data_only=True).worksheets[0]
errors = [row[3] == "#N/A" for row in sheet.iter_rows(min_row=2, values_only=True)]
Path("counts").write_text(f"{len(errors)} {sum(errors)}")
