"""Which sheets are read, and what is said of the others."""

from unittest.mock import patch

import pytest

from incoming_pipeline.readers.sheets import cells
from incoming_pipeline_tests.readers.reading import read_path, refusal, rewrite, save, workbook_of
from incoming_pipeline_tests.readers.workbooks import batches_of, notices_of

TABLE = [["k", "qty"], [1, 5], [2, 6]]


def test_the_header_is_handed_on_as_written(tmp_path):
    path = save(workbook_of(Data=[["Title"], ["K", None, "Qty ", "more"], [1, None, 5]]), tmp_path)
    assert batches_of(path)[0].header == ("K", "", "Qty ", "more")
    assert batches_of(path, header=False)[0].header is None


def test_another_visible_sheet_with_the_header_is_a_notice(tmp_path):
    book = workbook_of(Cover=[["Read me"]], Jan=TABLE, Old=TABLE, Feb=[["Title"], *TABLE])
    book["Old"].sheet_state = "hidden"
    path = save(book, tmp_path)
    assert notices_of(path) == [
        'only sheet "Jan" was read, and the header is on "Feb" too. '
        'Set format.sheet to the one to read, or to a list or a glob such as "*"'
    ]
    assert notices_of(path, sheet="Jan") == []


def test_damage_to_a_later_sheet_stops_nothing(tmp_path):
    path = save(workbook_of(Data=TABLE, Other=TABLE), tmp_path)
    rewrite(path, "</sheetData>", "<", "xl/worksheets/sheet2.xml")
    assert read_path(path).rows == [("1", "5"), ("2", "6")]


def test_the_result_does_not_depend_on_the_size_of_a_batch(tmp_path):
    rows = [["Title"], ["k", "qty"], [1, "x" * 50], [], [2, "#N/A"], [3, 7], ["END 3"]]
    path = save(workbook_of(Data=rows), tmp_path)
    whole = read_path(path, trailer=r"END (?P<rows>\d)")
    assert (whole.lines, whole.skipped) == ([3, 6], 1)
    for size in (1, 40):
        with patch.object(cells, "BATCH_BYTES", size):
            assert read_path(path, trailer=r"END (?P<rows>\d)") == whole


def months(folder, **more):
    book = workbook_of(
        Cover=[["Read me"]],
        M1=[["k", "qty"], [1, 5], ["Total"]],
        M2=[],
        M3=[["Title"], ["qty", "k"], [6, 2], ["#N/A", 3], ["Total"]],
        M4=[["k", "qty"], ["Total"]],
        M5=[["k", "qty"], [9, 9]],
        **more,
    )
    book["M5"].sheet_state = "hidden"
    return save(book, folder)


@pytest.mark.parametrize("sheet", ["m*", ["M4", "M3", "M[12]", "M1"]])
def test_a_glob_or_a_list_reads_its_visible_sheets_in_the_order_of_the_workbook(tmp_path, sheet):
    path = months(tmp_path)
    result = read_path(path, sheet=sheet, skip_lines="^Total")
    assert (result.rows, result.lines, result.skipped) == ([("1", "5"), ("2", "6")], [2, 6], 3)
    assert result.rejects == [(7, "error cell", "#N/A\t3")]
    names = [batch.section.sheet for batch in batches_of(path, sheet=sheet)]
    assert [*dict.fromkeys(names)] == ["M1", "M3", "M4"]
    assert "filtered out every record" in refusal(path, sheet=sheet, skip_lines=".")


def test_every_sheet_that_is_asked_for_must_be_there_and_have_the_header(tmp_path):
    path = months(tmp_path)
    assert refusal(path, sheet="*").startswith('sheet "Cover": no header was found')
    assert 'no sheet "M6"' in refusal(path, sheet=["M1", "M6"])
    assert refusal(path, sheet="M*", trailer="^END").startswith('sheet "M1", line 3: the last line')


def test_an_exact_name_wins_over_a_glob(tmp_path):
    path = rewrite(months(tmp_path), 'name="M5"', 'name="M[13]"', "xl/workbook.xml")
    assert read_path(path, sheet="M[13]").rows == [("9", "9")]


def two_rows(folder):
    rows = [
        ["Report"],
        ["Region", "Sales", None, "Note"],
        [None, "Net", "Gross"],
        ["North", 1, 2, "x"],
    ]
    book = workbook_of(Data=rows)
    for area in ("A1:D1", "A2:A3", "B2:C2"):
        book["Data"].merge_cells(area)
    return save(book, folder)


@pytest.mark.parametrize("size", [1, 1 << 20])
def test_a_merged_cell_counts_for_each_column_of_a_header_of_several_rows(tmp_path, size):
    path = two_rows(tmp_path)
    with patch.object(cells, "BATCH_BYTES", size):
        result = read_path(path, "region sales_net sales_gross note", header_rows=2)
        assert (result.rows, result.lines, result.skipped) == ([("North", "1", "2", "x")], [4], 0)
        assert read_path(path, "region", header_rows=2).rows == [("North",)]
    header = batches_of(path, "region", header_rows=2)[0].header
    assert header == ("Region", "Sales Net", "Sales Gross", "Note")


def test_the_last_row_of_a_header_may_be_wholly_merged_into_the_one_above(tmp_path):
    book = workbook_of(Data=[["k", "qty"], [], [1, 5]])
    book["Data"].merge_cells("A1:A2")
    book["Data"].merge_cells("B1:B2")
    assert read_path(save(book, tmp_path), header_rows=2).lines == [3]
