from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from incoming_pipeline.model.errors import ConfigError
from incoming_pipeline.model.table import Table, TableColumn
from incoming_pipeline.model.types import INTEGER, TEXT, ColumnType
from incoming_pipeline.readers import read
from incoming_pipeline.validation import columns_of
from incoming_pipeline_tests.support.feeds import make_feed
from incoming_pipeline_tests.validation.staging import loaded, rejected, stage

DAY = "2024-01-31"
ORDERS = Table(
    "orders",
    (
        TableColumn("Id", INTEGER, has_default=True),
        TableColumn("item", TEXT),
        TableColumn("total", INTEGER, has_default=True, generated=True),
        TableColumn("_file_id", INTEGER),
        TableColumn("_line", INTEGER),
    ),
)


def into(tmp_path, rows, declared, real, limits=None, **settings):
    table = Table("t", (TableColumn("V", ColumnType.parse(real), "NATIVE", **(limits or {})),))
    return stage(tmp_path, rows, table=table, columns=[{"name": "v", "type": declared}], **settings)


@pytest.mark.parametrize(
    ("declared", "real", "limits", "good", "value", "bad"),
    [
        ("text", "text", {"max_characters": 2}, "éé", "éé", "abc"),
        ("text", "text", {"max_bytes": 3}, "abc", "abc", "éé"),
        ("text", "text", {"nullable": False}, "a", "a", ""),
        ("integer", "integer", {"maximum": "32767"}, "32767", 32767, "32768"),
        ("date", "date", {"minimum": "1000-01-01"}, DAY, date(2024, 1, 31), "0999-01-01"),
        ("float", "float", {"single_precision": True}, "0.1", 0.1, "16777217"),
        ("float", "float", {"finite_only": True}, "1e300", 1e300, "inf"),
        (
            "timestamp",
            "timestamp",
            {"second_digits": 0},
            DAY,
            datetime(2024, 1, 31),
            f"{DAY} 1:00:00.5",
        ),
        ("decimal(9,4)", "decimal(4,2)", {}, "1.25", Decimal("1.25"), "1.255"),
        ("decimal(9,1)", "decimal(4,2)", {}, "99.9", Decimal("99.9"), "100"),
        ("decimal(9,3)", "integer", {}, "12", 12, "12.5"),
        ("decimal(38,0)", "float", {}, "1e30", 1e30, "9007199254740993"),
        ("integer", "float", {}, "3", 3.0, "9007199254740993"),
        ("integer", "boolean", {}, "1", True, "2"),
        ("float", "decimal(4,2)", {}, "0.1", Decimal("0.1"), "0.125"),
        ("text", "integer", {}, "420", 420, "00420"),
        ("integer", "text", {"max_characters": 2}, "007", "7", "100"),
        ("timestamp", "date", {}, DAY, date(2024, 1, 31), f"{DAY} 09:00"),
    ],
)
def test_what_the_table_would_change_is_a_reject_naming_its_type(
    tmp_path, declared, real, limits, good, value, bad
):
    staged = into(tmp_path, [good, bad], declared, real, limits)
    assert loaded(staged) == [(value,)]
    assert next(staged.rows()).schema["V"] == ColumnType.parse(real).dtype
    assert rejected(staged, "line", "value") == [(3, bad)]
    assert "NATIVE" in rejected(staged, "reason")[0]


@pytest.mark.parametrize(
    ("declared", "real", "text", "value"),
    [
        ("boolean", "integer", "yes", 1),
        ("date", "timestamp", DAY, datetime(2024, 1, 31)),
        ("timestamptz", "timestamp", f"{DAY} 10:00", datetime(2024, 1, 31, 9)),
        ("timestamp", "timestamptz", f"{DAY} 10:00", datetime(2024, 1, 31, 9, tzinfo=UTC)),
    ],
)
def test_other_kinds_are_converted(tmp_path, declared, real, text, value):
    staged = into(tmp_path, [text, ""], declared, real, timezone="Europe/Paris")
    assert loaded(staged) == [(value,), (None,)]


def test_text_with_a_doubtful_point_is_not_taken_for_thousands(tmp_path):
    staged = into(tmp_path, ["1.234,5", "1.234"], "text", "float", format={"decimal_mark": ","})
    assert (loaded(staged), rejected(staged, "value")) == ([(1234.5,)], ["1.234"])


@pytest.mark.parametrize(("name", "words"), [("price", "no column price"), ("total", "generated")])
def test_a_column_that_the_table_cannot_take_is_a_configuration_error(tmp_path, name, words):
    with pytest.raises(ConfigError, match=words):
        stage(tmp_path, [], table=ORDERS, columns=[{"name": name}])


def test_undeclared_columns_come_from_the_table(tmp_path):
    columns = columns_of(make_feed(tmp_path), ORDERS)
    assert [(column.name, column.optional) for column in columns] == [("Id", True), ("item", False)]


def test_a_key_must_be_in_the_file_even_if_it_has_a_default(tmp_path):
    assert not columns_of(make_feed(tmp_path, mode="upsert", key="id"), ORDERS)[0].optional


def test_no_columns_and_no_table_is_a_configuration_error(tmp_path):
    with pytest.raises(ConfigError, match="incoming infer"):
        columns_of(make_feed(tmp_path), None)


@pytest.mark.parametrize(
    ("text", "format", "row"),
    [
        ("item\nnuts\n", {}, {"item": "nuts", "_line": 2}),
        ("item,id\nnuts,7\n", {}, {"Id": 7, "item": "nuts", "_line": 2}),
        ("nuts\n", {"header": False, "delimiter": ","}, {"item": "nuts", "_line": 1}),
    ],
)
def test_a_column_with_a_default_is_read_only_when_a_header_names_it(tmp_path, text, format, row):
    feed = make_feed(tmp_path, format=format)
    (tmp_path / "f.csv").write_text(text)
    batches = read(tmp_path / "f.csv", "f.csv", feed.format, columns_of(feed, ORDERS))
    staged = stage(tmp_path, [], table=ORDERS, batches=batches, format=format)
    assert next(staged.rows()).to_dicts() == [row]
