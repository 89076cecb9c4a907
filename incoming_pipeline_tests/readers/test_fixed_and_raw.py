import json

from incoming_pipeline_tests.readers.reading import fault_of, read_text

LAYOUT = [
    {"name": "code", "start": 1, "width": 4},
    {"name": "qty", "type": "integer", "start": 5, "width": 3},
    {"name": "note", "start": 8, "width": 5},
]


def fixed(folder, content, columns=LAYOUT, **settings):
    return read_text(folder, content, columns, type="fixed", **settings)


def test_fields_are_cut_by_characters_and_lose_their_padding(tmp_path):
    result = fixed(tmp_path, 'Öl€ 007 a,"b\r\n\r\n🙂     5     \r\n')
    assert result.rows == [("Öl€", "007", 'a,"b'), ("🙂", "5", "")]
    assert (result.lines, result.skipped) == ([1, 3], 1)


def test_a_line_may_lose_trailing_spaces_but_not_part_of_a_number(tmp_path):
    result = fixed(tmp_path, "A   001hi\nB   002\nC   00\nD\n")
    assert result.rows == [("A", "001", "hi"), ("B", "002", "")]
    assert result.rejects == [(3, "line too short", "C   00"), (4, "line too short", "D")]


def test_a_last_value_that_overflows_is_a_reject_and_is_not_cut(tmp_path):
    result = fixed(tmp_path, "A   001\nB   1002\nC   003   \n", LAYOUT[:2])
    assert (result.lines, result.rejects) == ([1, 3], [(2, "line too long", "B   1002")])


def test_text_after_the_last_column_of_most_lines_is_an_undeclared_column(tmp_path):
    content = "A   001one\nB   002two\n"
    result = fixed(tmp_path, content, LAYOUT[:2])
    assert (result.rows, len(result.notes)) == ([("A", "001"), ("B", "002")], 1)
    fault = fault_of(tmp_path, content, LAYOUT[:2], type="fixed", extra_columns="fail")
    assert "the text after character 7" in fault


def test_fixed_width_takes_a_header_filters_and_a_trailer(tmp_path):
    content = "Stock\nCODE QTY NOTE\n-------\nA   001\nT1\n"
    result = fixed(tmp_path, content, header=True, skip_lines="^--", trailer=r"^T(?P<rows>\d)")
    assert (result.rows, result.lines, result.skipped) == ([("A", "001", "")], [4], 1)


def test_a_declared_header_must_be_there(tmp_path):
    assert "no header" in fault_of(tmp_path, "A   001\n", LAYOUT, type="fixed", header=True)


def test_raw_landing_keeps_each_line_as_written(tmp_path):
    result = read_text(tmp_path, ' a \t"b\t\\é\x01\t\n\none\n', "fields", type="raw")
    assert [json.loads(row[0]) for row in result.rows] == [[" a ", '"b', "\\é\x01", ""], ["one"]]
    assert (result.lines, result.skipped) == ([1, 3], 1)


def test_raw_landing_takes_a_delimiter_and_a_header(tmp_path):
    result = read_text(tmp_path, "\nk|qty\n1|5\n", "fields", type="raw", delimiter="|", header=True)
    assert (result.rows, result.lines) == ([('["1","5"]',)], [3])


def test_an_empty_file_with_no_header_has_no_records(tmp_path):
    assert read_text(tmp_path, "", "fields", type="raw").rows == []
    assert fixed(tmp_path, "").rows == []
