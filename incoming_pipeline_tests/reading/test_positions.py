import pytest

from incoming_pipeline_tests.readers.reading import save, workbook_of
from incoming_pipeline_tests.reading.staging import refusal_of, rows_of, stage_file
from incoming_pipeline_tests.support.feeds import make_feed

COLUMNS = [
    {"name": name, "source": source, "position": position}
    for position, (name, source) in enumerate(zip("abcd", ["Id", "Sum", "Sum", ""], strict=True), 1)
]


@pytest.fixture(params=["text", "workbook"])
def write(request, tmp_path):
    def write(*lines):
        if request.param == "workbook":
            return save(workbook_of(S=[line.split(",") for line in lines]), tmp_path)
        (tmp_path / "f.csv").write_text("\n".join(lines))
        return tmp_path / "f.csv"

    return write


@pytest.mark.parametrize("header", ["Id,Sum,Sum,", "ID,sum,SUM"])
def test_positions_tell_apart_the_names_that_a_header_repeats_or_lacks(tmp_path, write, header):
    staged = stage_file(write("Title,,,", header, "1,2,3,4"), make_feed(tmp_path, columns=COLUMNS))
    assert (rows_of(staged), staged.notes) == ([("1", "2", "3", "4")], ())


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("Sum,Id,Sum,", 'field 1 of the header is "Sum", where column a expects "Id"'),
        ("Id,Sum,Sum,New", 'field 4 of the header is "New"'),
        ("Key,Sum,Sum,", "lacks Id and has"),
    ],
)
def test_a_header_with_another_name_in_a_position_is_refused(tmp_path, write, header, cause):
    assert cause in refusal_of(write(header, "1,2,3,4"), make_feed(tmp_path, columns=COLUMNS))
