import json

import pytest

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


PADDED = [
    {"name": "city", "start": 1, "width": 8},
    {"name": "qty", "type": "integer", "start": 9, "width": 4},
    {"name": "note", "start": 13, "width": 6},
]


def padded(encoding, *cities):
    return b"".join(city.encode(encoding).ljust(8) + b"1200      \n" for city in cities)


@pytest.mark.parametrize(
    ("encoding", "cities", "line"),
    [
        ("utf-8", ["Bonn", "Köln"], 2),
        ("utf-8", ["Köln"], 1),
        ("utf-8", ["Łódź", "Köln", "🙂"], 1),
        ("utf-8", ["Bonn"] * 25 + ["東京"], 26),
        ("shift_jis", ["Kobe", "東京"], 2),
    ],
)
def test_padding_by_bytes_is_refused_until_it_is_declared(tmp_path, encoding, cities, line):
    content = padded(encoding, *cities)
    fault = fault_of(tmp_path, content, PADDED, type="fixed", encoding=encoding)
    assert fault.startswith(f"line {line} is as long as the others only in bytes")
    result = fixed(tmp_path, content, PADDED, encoding=encoding, widths="bytes")
    assert result.rows == [(city, "1200", "") for city in cities]
    assert result.records[-1] == content.decode(encoding).splitlines()[-1]


def test_padding_by_characters_needs_no_setting(tmp_path):
    content = "Köln    1200      \nJülich  1200      \n"
    assert fixed(tmp_path, content, PADDED).rows == [("Köln", "1200", ""), ("Jülich", "1200", "")]


def test_a_line_that_reads_the_same_in_bytes_and_characters_loads(tmp_path):
    content = "Bonn    1200      \nUlm     1200süß \n"
    assert fixed(tmp_path, content, PADDED).rows[1] == ("Ulm", "1200", "süß")


def test_a_column_that_ends_within_a_character_is_a_reject(tmp_path):
    result = fixed(tmp_path, "abcdefgö200\n", PADDED, widths="bytes")
    assert result.rejects == [(1, "character cut", "abcdefgö200")]


def test_text_past_the_last_column_is_a_notice_that_holds_no_value(tmp_path):
    assert fixed(tmp_path, "A   001\nB   002 secret\nC   003 more\n", LAYOUT[:2]).notices == [
        "line 2 has text past the last column, which ends at character 7. "
        "Such text is not loaded. Declare a column for it"
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "cp037", "utf-16"])
@pytest.mark.parametrize("end", ["", "\r\n", "\x1a"])
def test_records_with_no_line_ends_are_cut_by_their_length(tmp_path, encoding, end):
    content = f"Ä   001       #noteB C   003T2     {end}".encode(encoding)
    filters = {"skip_lines": "^#", "trailer": r"^T(?P<rows>\d)"}
    result = fixed(tmp_path, content, LAYOUT[:2], record_length=7, encoding=encoding, **filters)
    assert (result.rows, result.lines) == ([("Ä", "001"), ("C", "003")], [1, 4])


def test_a_record_length_may_count_bytes(tmp_path):
    result = fixed(tmp_path, "Öl 001€ 002", LAYOUT[:2], record_length=7, widths="bytes")
    assert (result.rows, result.records) == ([("Öl", "001"), ("€", "002")], ["Öl 001", "€ 002"])


@pytest.mark.parametrize(
    ("content", "length", "words"),
    [
        ("A   001B   002", None, "Set format.record_length"),
        ("A   001B   00", 7, "line 2: the last record has 6 characters"),
        ("A   001\n" * 7, 7, "line 2: this record holds a line end"),
        ("Ö  001" * 7, 7, "Set format.widths"),
    ],
)
def test_records_that_cannot_be_told_apart_refuse_the_file(tmp_path, content, length, words):
    assert words in fault_of(tmp_path, content, LAYOUT[:2], type="fixed", record_length=length)


def test_raw_landing_can_keep_bytes_that_do_not_decode(tmp_path):
    content = b"caf\xe9\t\xc3\xa9\n\xef\xbf\xbdE9\t\xc3"
    assert "format.undecodable: keep" in fault_of(tmp_path, content, "fields", type="raw")
    result = read_text(tmp_path, content, "fields", type="raw", undecodable="keep")
    assert [json.loads(row[0]) for row in result.rows] == [["caf�E9", "é"], ["��E9", "�C3"]]
    assert len(result.notices) == 1


def test_fixed_width_and_raw_take_a_header_of_several_rows(tmp_path):
    content, header = "\nCO  QTY\nDE     NOTE\nA   001\n", {"header": True, "header_rows": 2}
    assert fixed(tmp_path, content, **header).lines == [4]
    assert read_text(tmp_path, content, "fields", type="raw", **header).lines == [4]
