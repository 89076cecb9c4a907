"""Which sheets are read, and what is said of the others."""

from unittest.mock import patch

from incoming_pipeline.readers.sheets import cells
from incoming_pipeline_tests.readers.reading import read_path, rewrite, save, workbook_of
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
        "Set format.sheet to say which to read"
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
