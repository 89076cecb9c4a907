from datetime import date, datetime

import pytest
import xlwt

from incoming_pipeline_tests.readers.reading import read_path, refusal, save, workbook_of

TABLE = [["k", "qty"], [1, 5]]


def of_cells(folder, *cells, is_1904=False):
    book = xlwt.Workbook()
    book.dates_1904 = is_1904
    sheet = book.add_sheet("Data")
    for row, (value, number_format) in enumerate([("qty", "General"), *cells]):
        sheet.write(row, 0, row or "k")
        sheet.write(row, 1, value, xlwt.easyxf(num_format_str=number_format))
    book.save(folder / "f.xls")
    return folder / "f.xls"


@pytest.mark.parametrize("is_1904", [False, True])
def test_cells_are_read_as_in_any_workbook(tmp_path, is_1904):
    cells = {
        "0.3": (0.1 + 0.2, "General"),
        "1234567890123456": (1234567890123456, "0"),
        "100000000000000000000000": (1e23, "0"),
        "00420": (420, "00000"),
        "true": (True, "General"),
        "2024-02-29": (date(2024, 2, 29), "M/D/YY"),
        "2024-01-31 09:30:00": (datetime(2024, 1, 31, 9, 30), "dd.mm.yyyy hh:mm"),
        "é_x000D_😀": ("é_x000D_😀", "@"),
    }
    path = of_cells(tmp_path, *cells.values(), is_1904=is_1904)
    assert [value for _, value in read_path(path).rows] == [*cells]


def test_a_formula_that_was_never_calculated_is_a_reject(tmp_path):
    result = read_path(of_cells(tmp_path, (xlwt.Formula("2*3"), "General"), ("", "General")))
    assert (result.rows, result.rejects) == ([("2", "")], [(2, "formula with no value", "1\t=")])


def test_an_xlsx_workbook_that_is_named_xls_is_read(tmp_path):
    path = save(workbook_of(Data=TABLE), tmp_path).rename(tmp_path / "f.xls")
    assert read_path(path).rows == [("1", "5")]


def test_an_xls_workbook_under_another_name_needs_its_type(tmp_path):
    path = of_cells(tmp_path, (5, "General")).rename(tmp_path / "f.xlsx")
    assert "set format.type: xls" in refusal(path)
    assert read_path(path, type="xls").rows == [("1", "5")]


def test_a_web_page_that_is_named_xls_is_told_for_what_it_is(tmp_path):
    (tmp_path / "f.xls").write_text("<html><table>")
    assert "a web page" in refusal(tmp_path / "f.xls")


def test_a_workbook_that_is_cut_short_anywhere_is_refused(tmp_path):
    path = of_cells(tmp_path, *[(n, "General") for n in range(300)])
    data = path.read_bytes()
    for length in range(8, len(data) - 512, 499):
        path.write_bytes(data[:length])
        assert "damaged or cut short" in refusal(path)


@pytest.mark.slow
def test_a_workbook_from_libreoffice_has_its_results_errors_and_sheets(tmp_path, libreoffice):
    rows = [["Stock", None], ["k", "qty"], [1, "=1-1"], [2, '="a"&"b"'], [3, '=""'], [4, "=1/0"]]
    book = workbook_of(Data=rows, Old=TABLE)
    book["Data"].merge_cells("A1:B1")
    book["Old"].sheet_state = "hidden"
    [path] = libreoffice([save(book, tmp_path)], "xls")
    columns = [{"name": "stock_k"}, {"name": "stock_qty"}]
    result = read_path(path, columns, sheet="*", header_rows=2)
    assert result.rows == [("1", "0"), ("2", "ab"), ("3", "")]
    assert result.rejects == [(6, "error cell", "4\t#DIV/0!")]
