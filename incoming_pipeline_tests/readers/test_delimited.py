import pytest

from incoming_pipeline.config import Column
from incoming_pipeline.config.column import OptionalColumn
from incoming_pipeline_tests.readers.reading import fault_of, read_path, read_text

ROWS = [("1", "5"), ("2", "6")]


@pytest.mark.parametrize(
    "content",
    [
        "k,qty\n1,5\n2,6",
        "k;qty\r\n1;5\r\n2;6\r\n",
        "k\tqty\r1\t5\r2\t6\r",
        "k|qty\n1|5\r\n2|6\r",
        "\ufeffk,qty\n1,5\n2,6\n\x1a",
        "k,qty\r\n1,5\r\n2,6\x1a",
        "k,qty\r\r\n1,5\r\r\n2,6\r\r\n",
        "sep=^\nk^qty\n1^5\n2^6\n",
        '"sep=;"\r\nk;qty\r\n1;5\r\n2;6\r\n',
        "k,qty,\n1,5,\n2,6,\n,,\n",
        "k,qty\n1,5,\n2,6,\n",
        "k,qty,,\n1,5\n2,6\n",
        "k,qty,\n1,5,\n2,6\n",
        "|k|qty|\n|1|5|\n|2|6|\n",
        '"k" , "qty"\n"1" , "5"\n\t"2","6" \n',
        " Q_ty ,note,K\n5,x,1\n6,y,2\n",
        '"Stock, 5" pipes\n"unclosed title\n\nk,qty\n1,5\n2,6\n',
        'k,"q\r\nty"\r\n1,5\r\n2,6\r\n',
    ],
)
def test_a_file_as_people_save_it_gives_the_same_rows(tmp_path, content):
    result = read_text(tmp_path, content)
    assert (result.rows, result.rejects) == (ROWS, [])


def test_lines_are_physical_lines_and_blanks_are_skipped(tmp_path):
    result = read_text(tmp_path, 'Title\n\nk,qty\n"a\nb\r\n\nc",5\n\n \t\n"",\n2,6\n')
    assert result.rows == [("a\nb\r\n\nc", "5"), ("2", "6")]
    assert (result.lines, result.skipped) == ([4, 11], 3)
    assert result.records == ['"a\nb\r\n\nc",5', "2,6"]


@pytest.mark.parametrize("space", ["\x85", "\xa0"])
def test_quotes_after_a_space_that_is_no_padding_are_text_and_no_blank_record(tmp_path, space):
    result = read_text(tmp_path, f'k,qty\n{space}"",\n "" ,{space}\n')
    assert (result.rows, result.skipped) == ([(f'{space}""', "")], 1)


def test_a_dump_that_ends_in_a_lone_cr_is_refused_as_cut_short(tmp_path):
    message = fault_of(tmp_path, "k,qty\n1,5\n2,6\r", quote=None, escape="\\")
    assert message.startswith("line 3: the file ends within this record, after a lone CR.")


def test_an_escape_after_a_closing_quote_rejects_only_its_own_record(tmp_path):
    result = read_text(tmp_path, 'k,qty\n"a"\\,"\n2,6\n', escape="\\")
    assert (result.rows, result.rejects) == ([("2", "6")], [(2, "stray quote", '"a"\\,"')])


def test_a_quote_inside_a_bare_field_is_text(tmp_path):
    result = read_text(tmp_path, 'k,qty\n3" nail,5\n"a,""b""",6"\nx,"y,"\n')
    assert result.rows == [('3" nail', "5"), ('a,"b"', '6"'), ("x", "y,")]


def test_a_line_can_close_one_value_and_open_the_next(tmp_path):
    assert read_text(tmp_path, 'k,qty\n"a\n","\n"\n"\n",b\n').rows == [("a\n", "\n"), ("\n", "b")]


@pytest.mark.parametrize("start", ["x^", "x\x01", "\ufeff", "#"])
def test_a_value_is_kept_whatever_it_starts_with(tmp_path, start):
    assert read_text(tmp_path, f"k,qty\n{start}a,5\n").rows == [(f"{start}a", "5")]


def test_short_and_long_records_are_rejects_and_the_rest_are_read(tmp_path):
    result = read_text(tmp_path, 'k,qty\n1,5\n2\n3,a,b\n4,a,\n"5"x,6\n"7\n"\n8,9\n')
    assert result.rows == [("1", "5"), ("8", "9")]
    assert result.rejects == [
        (3, "too few fields", "2"),
        (4, "too many fields", "3,a,b"),
        (5, "too many fields", "4,a,"),
        (6, "stray quote", '"5"x,6'),
        (7, "too few fields", '"7\n"'),
    ]
    assert result.reasons[0].startswith("has 1 field, and the header has 2.")


def test_a_shifted_first_record_does_not_pass_for_a_trailing_delimiter(tmp_path):
    result = read_text(tmp_path, "k,qty\n1,a,\n2,6\n3,7\n")
    assert result.rejects == [(2, "too many fields", "1,a,")]


@pytest.mark.parametrize("content", ["k,qty\n1,5,\n2,6,\n3,7,x\n", "k,qty,\n1,5\n2,6\n3,7,x\n"])
def test_a_value_that_spills_over_a_trailing_delimiter_is_a_reject(tmp_path, content):
    result = read_text(tmp_path, content)
    assert (result.rows, result.rejects) == (ROWS, [(4, "too many fields", "3,7,x")])


def test_a_short_record_cannot_hide_behind_its_trailing_delimiter(tmp_path):
    result = read_text(tmp_path, "k,qty\n1,5,\n2,6,\n3,\n")
    assert result.rejects == [(4, "too few fields", "3,")]


def test_a_repeated_header_is_a_reject_unless_it_is_skipped(tmp_path):
    content = "k,qty\n1,5\nk,qty\n2,6\n"
    assert read_text(tmp_path, content).rejects == [(3, "repeated header", "k,qty")]
    result = read_text(tmp_path, content, skip_lines="^k,")
    assert (result.rows, result.rejects, result.skipped) == (ROWS, [], 1)


@pytest.mark.parametrize("rest", ["3,x\n", '3,"x"\n4,y\n', ""])
def test_an_unclosed_quote_fails_the_file_at_its_line(tmp_path, rest):
    assert fault_of(tmp_path, f'k,qty\n1,5\n2,"open\n{rest}').startswith("line 3: a quote is")


def test_quoting_can_be_changed_or_turned_off(tmp_path):
    assert read_text(tmp_path, 'k,qty\n"a,b"\n', quote=None).rows == [('"a', 'b"')]
    assert read_text(tmp_path, "k,qty\n'it''s,',\"\n", quote="'").rows == [("it's,", '"')]


def test_an_escape_protects_quotes_delimiters_and_itself_only(tmp_path):
    content = 'k,qty\n"say \\"a\\",\n\\\\",C:\\temp\na\\,b,c\\\n'
    assert read_text(tmp_path, content, escape="\\").rows == [
        ('say "a",\n\\', "C:\\temp"),
        ("a,b", "c\\"),
    ]


@pytest.mark.parametrize("delimiter", [" ", "¦", "\x1f", "]", "\\", "|@|", "||", "¦¦", ", ", "$1"])
def test_any_declared_delimiter_splits(tmp_path, delimiter):
    content = 'k,qty\n1,5\n"2",6\n'.replace(",", delimiter)
    assert read_text(tmp_path, content, delimiter=delimiter).rows == ROWS


def test_a_one_column_header_is_not_split(tmp_path):
    result = read_text(tmp_path, 'name\nDoe, Jo\n"a ""b"""\nname\n', "name")
    assert result.rows == [("Doe, Jo",), ('a "b"',), ("name",)]


def test_a_wide_quoted_file_is_read(tmp_path):
    content = ",".join(f"c{n}" for n in range(400)) + "\n" + ",".join(['"a,b"'] * 399) + ",z\n"
    assert read_text(tmp_path, content, "c0 c399").rows == [("a,b", "z")]


def test_a_header_alone_gives_an_empty_batch(tmp_path):
    assert read_text(tmp_path, "k,qty").rows == []


def test_a_missing_column_is_named_beside_the_nearest_line(tmp_path):
    fault = fault_of(tmp_path, "Title\nk;amount\n1;5\n")
    assert 'The nearest is line 2, which lacks qty and has "k", "amount"' in fault


def test_a_file_with_no_header_at_all_is_refused(tmp_path):
    assert "empty" in fault_of(tmp_path, "")


def test_headers_that_differ_only_in_case_need_an_exact_source(tmp_path):
    content = "qty,Qty\n1,2\n"
    assert 'field 1 "qty" or field 2 "Qty"' in fault_of(tmp_path, content, "qty")
    assert read_text(tmp_path, content, [{"name": "n", "source": "Qty"}]).rows == [("2",)]


def test_an_optional_column_is_read_only_when_the_header_names_it(tmp_path):
    columns = [OptionalColumn(name="id"), Column(name="k"), OptionalColumn(name="qty")]
    assert read_text(tmp_path, "k,qty\n1,5\n2,6\n", columns).rows == ROWS


@pytest.mark.parametrize(
    ("content", "extra"), [("k,qty,Note\n1,5,\n", '"Note"'), (",k,qty\n0,1,5\n", "field 1")]
)
def test_undeclared_columns_are_noted_or_fail_the_file(tmp_path, content, extra):
    note = f"the file has columns that the feed does not declare: {extra}"
    assert read_text(tmp_path, content).notes == [note]
    assert fault_of(tmp_path, content, extra_columns="fail").startswith(note)


def test_a_trailing_delimiter_is_no_undeclared_column(tmp_path):
    assert read_text(tmp_path, "k,qty,\n1,5,\n2,6,\n", extra_columns="fail").rows == ROWS


def test_without_a_header_columns_come_in_declared_order(tmp_path):
    result = read_text(tmp_path, "0,1,2\n1,5\n2,6\n", header=False, delimiter=",")
    assert (result.rows, result.rejects) == (ROWS, [(1, "too many fields", "0,1,2")])


def test_with_positions_the_first_record_sets_the_count_of_fields(tmp_path):
    columns = [{"name": "k", "position": 3}, {"name": "qty", "position": 1}]
    settings = {"header": False, "delimiter": "|"}
    result = read_text(tmp_path, "\n5|a|1|b\n7|a|3\n6||2|\n", columns, **settings)
    assert (result.rows, result.rejects) == (ROWS, [(3, "too few fields", "7|a|3")])
    assert "the first record has 2 fields" in fault_of(tmp_path, "5|a\n", columns, **settings)


def test_part_of_a_long_delimiter_is_text_and_quotes_protect_the_whole(tmp_path):
    content = 'k|@|qty\nx|y|@|@\x1f\n"a|@|\nb"|@|5\n|@|\n1|@|2|@|3\n'
    result = read_text(tmp_path, content, delimiter="|@|")
    assert (result.rows, result.skipped) == ([("x|y", "@\x1f"), ("a|@|\nb", "5")], 1)
    assert result.rejects == [(6, "too many fields", "1|@|2|@|3")]


def test_with_no_quotes_an_escaped_line_break_is_part_of_the_value(tmp_path):
    content = "k,qty\na\\\n#b,c\\\\\n#d\\\ne\r\\\nf,g\rh\ni,j\r\n"
    result = read_text(tmp_path, content, quote=None, escape="\\", skip_lines="^#")
    assert result.rows == [("a\n#b", "c\\"), ("e\r\nf", "g\rh"), ("i", "j")]
    assert result.lines == [2, 5, 9]


def test_a_dump_whose_lines_end_in_carriage_returns_is_still_split(tmp_path):
    assert read_text(tmp_path, "k,qty\r1,5\r2,6\r", quote=None, escape="\\").rows == ROWS


def test_a_dump_that_ends_in_an_escape_is_refused(tmp_path):
    assert "cut short" in fault_of(tmp_path, "k,qty\n1,a\\", quote=None, escape="\\")


def test_escape_sequences_are_read_only_when_asked_for(tmp_path):
    content, dump = "k,qty\na\\tb\\n,\\\\n\\q\n", {"quote": None, "escape": "\\"}
    assert read_text(tmp_path, content, **dump).rows == [("a\\tb\\n", "\\n\\q")]
    assert read_text(tmp_path, content, **dump, escape_sequences=True).rows == [
        ("a\tb\n", "\\n\\q")
    ]


@pytest.mark.parametrize("end", ["\n", "\r\n", " \r"])
def test_a_sea_of_blank_lines_keeps_the_line_numbers(tmp_path, end):
    sea = end * 2_000_000
    (tmp_path / "f.csv").write_text(f"k,qty\n{sea} 1,5\n{sea}2,6", newline="")
    result = read_path(tmp_path / "f.csv")
    assert (result.rows, result.lines) == ([(" 1", "5"), ("2", "6")], [2_000_002, 4_000_003])
    assert result.skipped == 4_000_000


@pytest.mark.parametrize(
    "top",
    [
        "Region,Sales,Sales,Cost,Cost,Note\n,Net,Gross,Net,Gross,\n",
        "Region,Sales,,Cost,,\n,Net,Gross,Net,Gross,Note\n",
        'Report\n\n,"Sa\nles",,Cost\nRegion,Net,"Gro\nss",Net,Gross,Note\n',
    ],
)
def test_the_rows_of_a_header_are_joined(tmp_path, top):
    columns = "region sales_gross cost_net cost_gross note"
    result = read_text(tmp_path, top + "North,1,2,3,4,x\n", columns, header_rows=2)
    assert (result.rows, result.rejects) == ([("North", "2", "3", "4", "x")], [])


def test_no_row_of_a_header_is_taken_for_a_record(tmp_path):
    content = "\n,\nk,qty,\n,,kg\n1,5,x\n,,kg\n2,6,y\n"
    result = read_text(tmp_path, content, header_rows=2)
    assert (result.rows, result.rejects) == (ROWS, [(6, "repeated header", ",,kg")])
