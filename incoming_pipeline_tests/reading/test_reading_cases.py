"""Small files of the kinds that loaders get wrong, from bytes to typed rows."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from incoming_pipeline.validation import Staged
from incoming_pipeline_tests.readers.reading import save, workbook_of
from incoming_pipeline_tests.reading.staging import refusal_of, rows_of, stage_file
from incoming_pipeline_tests.support.feeds import make_feed

MONEY = "decimal(9,2)"
TRAILER = r"^TOTAL\|(?P<rows>\d+)\|(?P<v>\S+)"
DUMP = {"quote": None, "escape": "\\", "null_values": ["\\N"]}


def prepare(folder, content, type, format):
    """A feed of a text column `id` and a column `v` of this type."""
    path = folder / "f.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    columns = [{"name": "id"}, {"name": "v", "type": type}]
    return path, make_feed(folder, format=format, columns=columns)


def file_of(*values):
    return "id;v\n" + "".join(f"r;{value}\n" for value in values)


LOADED = {
    "zeros in a code": (file_of("0071"), "text", {}, ["0071"]),
    "words that look like null": (
        file_of("N/A", "NULL", "nan"),
        "text",
        {},
        ["N/A", "NULL", "nan"],
    ),
    "an integer past a float": (file_of(2**63 - 1, ""), "integer", {}, [2**63 - 1, None]),
    "integers spelled otherwise": (file_of("40.0", " 012 ", "+3"), "integer", {}, [40, 12, 3]),
    "decimals spelled otherwise": (
        file_of("1.5e-1", "-.25"),
        MONEY,
        {},
        [Decimal("0.15"), Decimal("-0.25")],
    ),
    "a decimal comma": (
        file_of("3,1", "9.876,54", "9\u202f876,54"),
        MONEY,
        {"decimal_mark": ","},
        [Decimal("3.1"), Decimal("9876.54"), Decimal("9876.54")],
    ),
    "accountants' negatives": (file_of("2.5-", "(2.5)", "\u22122.5"), MONEY, {}, [-2.5] * 3),
    "dates with one reading": (
        file_of("2023-11-05", "2023/11/05", "20231105", "5 Nov 2023", "05-NOV-2023"),
        "date",
        {},
        [date(2023, 11, 5)] * 5,
    ),
    "day first": (
        file_of("05/11/2023", "5.11.2023"),
        "date",
        {"date_order": "dmy"},
        [date(2023, 11, 5)] * 2,
    ),
    "offsets": (
        file_of("2023-12-31T21:15:00-04:00", "2024-01-01T01:15Z"),
        "timestamptz",
        {},
        [datetime(2024, 1, 1, 1, 15, tzinfo=UTC)] * 2,
    ),
    "a reordered header": ('\ufeff"V",Extra, I_D\r\n8,x,r\r\n', "integer", {}, [8]),
    "a title and blanks": ("Prices, May\n\nid;v\na;1\n \n;\nb;2\n", "integer", {}, [1, 2]),
    "inch marks": ('id,v\na,a 12" disc\nb,a 7" disc\n', "text", {}, ['a 12" disc', 'a 7" disc']),
    "a quoted line break": ('id,v\na,"one\ntwo"\n', "text", {}, ["one\ntwo"]),
    "carriage returns alone": ("id,v\ra,1\rb,2\r", "integer", {}, [1, 2]),
    "UTF-16": ("id\tv\r\na\t£ñ\r\n".encode("utf-16"), "text", {"encoding": "utf-16"}, ["£ñ"]),
    "the end of a day": (
        file_of("2024-02-29 24:00", "2024-12-31T24:00:00.000"),
        "timestamp",
        {},
        [datetime(2024, 3, 1), datetime(2025, 1, 1)],
    ),
    "a dump's null and its look-alike": (
        "id\tv\na\t\\N\nb\t\\\\N\nc\tfirst\\\nsecond\n",
        "text",
        DUMP,
        [None, "\\N", "first\nsecond"],
    ),
    "a true trailer": ("id|v\na|1.5\nb|2\nTOTAL|2|3.50\n", MONEY, {"trailer": TRAILER}, [1.5, 2]),
}

REFUSED = {
    "a fraction in an integer": (file_of("2", "2.5"), "integer", {}, ["line 3", "2.5"]),
    "a decimal that would round": (file_of("0.125"), MONEY, {}, ["0.125"]),
    "an undeclared decimal comma": (file_of("3,10"), MONEY, {}, ["decimal_mark"]),
    "two or two thousand": (file_of("2.000"), "integer", {}, ["decimal_mark"]),
    "day or month first": (file_of("05/11/2023"), "date", {}, ["date_order"]),
    "a two-digit year": (file_of("23-11-05"), "date", {}, ["23-11-05"]),
    "a NUL": (file_of("a\0b"), "text", {}, ["NUL"]),
    "an unclosed quote": (file_of('"a', "b"), "text", {}, ["line 2", "quote"]),
    "a short row": ("id,v\na,1\nb\n", "integer", {}, ["line 3"]),
    "a long row": ("id,v\na,salt, fine\n", "text", {}, ["line 2"]),
    "a fault below a quoted break": ('T\nid,v\n"a\nb",1\n\nc,few\n', "integer", {}, ["line 6"]),
    "a header twice": ("id,v,V\na,1,2\n", "integer", {}, ["column v"]),
    "undeclared Windows text": (file_of("£ñ").encode("cp1252"), "text", {}, ["encoding"]),
    "past the end of a day": (file_of("2024-02-29 24:00:01"), "timestamp", {}, ["not a time"]),
    "past the last day": (file_of("9999-12-31 24:00"), "timestamp", {}, ["not a time"]),
    "a look-alike of null": ("id\tv\na\t\\N\nb\t\\\\N\n", "integer", DUMP, ["1 of 2", "line 3"]),
    "a flood of digits": (file_of("1", "7" * 20_000, "x"), MONEY, {}, ["2 of 3", "far too long"]),
    "a wrong count": ("id|v\na|1\nTOTAL|2|1\n", MONEY, {"trailer": TRAILER}, ["trailer"]),
    "a wrong sum": ("id|v\na|1\nTOTAL|1|2\n", MONEY, {"trailer": TRAILER}, ["trailer", "sum"]),
}


@pytest.mark.parametrize("case", LOADED)
def test_a_value_with_one_exact_reading_loads(tmp_path, case):
    *given, expected = LOADED[case]
    assert [value for _, value in rows_of(stage_file(*prepare(tmp_path, *given)))] == expected


@pytest.mark.parametrize("case", REFUSED)
def test_any_other_is_refused_with_its_cause(tmp_path, case):
    *given, words = REFUSED[case]
    message = refusal_of(*prepare(tmp_path, *given))
    assert [word for word in words if word in message] == words


def test_fixed_width_counts_characters_and_applies_implied_decimals(tmp_path):
    columns = [
        {"name": "town", "start": 1, "width": 5},
        {"name": "fee", "type": MONEY, "start": 6, "width": 5, "implied_decimals": 2},
    ]
    feed = make_feed(tmp_path, format={"type": "fixed"}, columns=columns)
    (tmp_path / "f.txt").write_bytes("Łódź 00975\n".encode())
    assert rows_of(stage_file(tmp_path / "f.txt", feed)) == [("Łódź", Decimal("9.75"))]


def test_a_workbook_may_mix_typed_cells_with_numbers_and_dates_as_text(tmp_path):
    rows = [["code", "fee", "at"], [71, 1.1 + 2.2, date(2023, 11, 5)], ["071", "3,3", "5.11.2023"]]
    columns = [
        {"name": "code"},
        {"name": "fee", "type": MONEY},
        {"name": "at", "type": "timestamp"},
    ]
    feed = make_feed(tmp_path, format={"decimal_mark": ",", "date_order": "dmy"}, columns=columns)
    assert rows_of(stage_file(save(workbook_of(Data=rows), tmp_path), feed)) == [
        ("71", Decimal("3.3"), datetime(2023, 11, 5)),
        ("071", Decimal("3.3"), datetime(2023, 11, 5)),
    ]


def test_the_header_is_staged_as_it_was_written(tmp_path):
    staged = stage_file(*prepare(tmp_path, "Title\n V ,Extra,I_D\n1,2,3\n", "text", {}))
    assert Staged.open(staged.folder).header == (" V ", "Extra", "I_D")
    staged = stage_file(*prepare(tmp_path, "a,1\n", "text", {"header": False, "delimiter": ","}))
    assert Staged.open(staged.folder).header is None
