import pytest

from incoming_pipeline_tests.readers.reading import fault_of, read_text

ROWS = [("1", "5"), ("2", "6")]
TRAILER = r"^END (?P<rows>\S+)(?: (?P<qty>\S+))?"


@pytest.mark.parametrize(
    "filters",
    [
        {"skip_lines": ["^#", "^<"]},
        {"keep_lines": r"^\d"},
        {"keep_lines": "^(?![#<])"},
        {"keep_lines": ",", "skip_lines": ["^#", r"^\<"]},
    ],
)
def test_filtered_lines_are_skipped_whatever_quotes_they_hold(tmp_path, filters):
    result = read_text(tmp_path, 'k,qty\n1,5\n# he said,"stop\n<hr>,\n2,6\n', **filters)
    assert (result.rows, result.lines, result.skipped) == (ROWS, [2, 5], 2)


def test_a_line_inside_quotes_is_not_filtered(tmp_path):
    assert read_text(tmp_path, 'k,qty\n"a\n#b",5\n', skip_lines="^#").rows == [("a\n#b", "5")]


def test_a_file_whose_every_record_is_filtered_out_fails(tmp_path):
    settings = {"header": False, "delimiter": ",", "keep_lines": r"^\d"}
    assert "error page" in fault_of(tmp_path, "<html>\nNot found\n", **settings)
    assert read_text(tmp_path, "\n", **settings).skipped == 1


@pytest.mark.parametrize("end", ["", "\n", "\r\n\r\n \r\n", "\n\x1a", "\r"])
def test_the_trailer_is_no_record_and_its_sums_are_handed_on(tmp_path, end):
    result = read_text(tmp_path, f"k,qty\n1,5\n2,6\nEND 002 11{end}", trailer=TRAILER)
    assert (result.rows, result.skipped, result.sums) == (ROWS, 0, {"qty": "11"})


def test_the_trailer_counts_records_and_rejects_but_not_lines(tmp_path):
    content = 'k,qty\n"a\nb",5\nshort\n\n# note\nEND 2\n'
    result = read_text(tmp_path, content, trailer=TRAILER, skip_lines="^#")
    assert (len(result.rows), len(result.rejects), result.skipped) == (1, 1, 2)


@pytest.mark.parametrize("count", [1, 2])
def test_the_trailer_may_count_a_record_of_nulls(tmp_path, count):
    assert read_text(tmp_path, f"k,qty\n1,5\n,\nEND {count}\n", trailer=TRAILER).skipped == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("k,qty\n1,5\nEND 2\n", "line 3: the trailer counts 2 records, and the file has 1"),
        ("k,qty\n1,5\nEND two\n", 'line 3: the trailer\'s count, "two", is not a number'),
        ("k,qty\n1,5\n2,", 'line 3: the last line, "2,", is not the trailer'),
        ("k,qty\nEND 0\n1,5\n", 'line 3: the last line, "1,5", is not the trailer'),
        ("k,qty\n\n", "the file has no trailer"),
    ],
)
def test_a_wrong_or_missing_trailer_fails_the_file(tmp_path, content, message):
    assert fault_of(tmp_path, content, trailer=TRAILER).startswith(message)


def test_a_file_may_be_only_a_header_and_a_trailer(tmp_path):
    assert read_text(tmp_path, "k,qty\nEND 0\n", trailer=TRAILER).rows == []


def test_the_trailer_may_count_every_line(tmp_path):
    content, trailer = 'Title\nk,qty\n"a\nb",5\n\nEND {}\n\n', r"^END (?P<lines>\d+)"
    assert read_text(tmp_path, content.format(6), trailer=trailer).sums == {}
    fault = fault_of(tmp_path, content.format(7), trailer=trailer)
    assert fault == "line 6: the trailer counts 7 lines, and the file has 6"
