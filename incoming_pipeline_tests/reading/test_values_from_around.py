"""Columns that come from an earlier line, a member's name or a sheet's name."""

import zipfile
from datetime import date
from decimal import Decimal

import pytest

from incoming_pipeline_tests.readers.reading import in_chunks_of, save, workbook_of
from incoming_pipeline_tests.reading.staging import refusal_of, rows_of, stage_file
from incoming_pipeline_tests.support.feeds import make_feed

DAY = {"name": "day", "type": "date", "from": {"line": r"^Stock on (\S+)"}}
SHOP = {"name": "shop", "from": {"line": r"^Shop (\w+)?"}}
COLUMNS = [DAY, SHOP, {"name": "k"}, {"name": "qty", "type": "integer"}]
MAY = date(2024, 5, 1)


def prepare(folder, content, name="f.csv", **settings):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name, make_feed(folder, **settings)


@pytest.mark.parametrize("size", [3, 20, 1000])
@pytest.mark.parametrize("format", [{}, {"skip_lines": "^Shop"}, {"keep_lines": "."}])
def test_a_record_takes_the_latest_line_above_it_that_matches(tmp_path, size, format):
    content = (
        'Stock on 2024-05-01\nk,qty\na,1\nShop A ,"open\nb,2\n"c\nShop X",3\nShop B\nShop C\n'
        + "d,4\n" * 25
        + "Shop \ne,5\n"
    )
    with in_chunks_of(size):
        staged = stage_file(*prepare(tmp_path, content, columns=COLUMNS, format=format))
    assert rows_of(staged) == [
        (MAY, None, "a", 1),
        (MAY, "A", "b", 2),
        (MAY, "A", "c\nShop X", 3),
        *[(MAY, "C", "d", 4)] * 25,
        (MAY, None, "e", 5),
    ]
    assert staged.counts.skipped == 4


BATCHES = {
    "format": {"type": "fixed", "keep_lines": "^6"},
    "columns": [
        {"name": "store", "from": {"name": r"store_(\d+)"}},
        {"name": "batch", "type": "integer", "from": {"line": r"^5(\d{3})"}},
        {"name": "amount", "type": "integer", "start": 2, "width": 4},
    ],
}


def test_fixed_width_records_take_their_batch_header(tmp_path):
    content = "1HEADER\n5001\n60010\n60020\n5002\n60030\n9END\n"
    staged = stage_file(*prepare(tmp_path, content, "store_0042.txt", **BATCHES))
    assert rows_of(staged) == [("0042", 1, 10), ("0042", 1, 20), ("0042", 2, 30)]


def test_a_file_with_batches_and_no_records_is_no_error_page(tmp_path):
    assert rows_of(stage_file(*prepare(tmp_path, "1H\n5001\n9E\n", "store_1", **BATCHES))) == []
    assert "error page" in refusal_of(*prepare(tmp_path, "<html>\n", "store_1", **BATCHES))


def test_a_sheet_gives_its_name_its_titles_and_its_rows(tmp_path):
    rows = [["Stock on 2024-05-01"], ["k", "qty"], ["a", 1], ["Shop A"], ["b", 2]]
    feed = make_feed(tmp_path, columns=[*COLUMNS, {"name": "tab", "from": "sheet"}])
    assert rows_of(stage_file(save(workbook_of(May=rows), tmp_path), feed)) == [
        (MAY, None, "a", 1, "May"),
        (MAY, "A", "b", 2, "May"),
    ]


def test_a_member_gives_its_name_and_takes_no_line_from_another(tmp_path):
    columns = [{"name": "part", "from": "member"}, SHOP, {"name": "k"}]
    path, feed = prepare(tmp_path, "k\nplain\n", columns=columns, format={"member": "*"})
    assert rows_of(stage_file(path, feed)) == [(None, None, "plain")]
    with zipfile.ZipFile(tmp_path / "f.zip", "w") as archive:
        archive.writestr("in/a.csv", "Shop A\nk\n1\n")
        archive.writestr("in/b.csv", "k\n2\n")
    rows = rows_of(stage_file(tmp_path / "f.zip", feed))
    assert rows == [("in/a.csv", "A", "1"), ("in/b.csv", None, "2")]


@pytest.mark.parametrize(("name", "stated"), [("k", 4), ("lines", 3)])
def test_a_trailers_lines_is_a_count_unless_a_column_has_that_name(tmp_path, name, stated):
    settings = {
        "columns": [{"name": name, "type": "integer"}],
        "format": {"trailer": r"^END (?P<lines>\d+)"},
    }
    assert refusal_of(*prepare(tmp_path, f"{name}\n1\n2\nEND {stated}\n", **settings)) is None
    assert "trailer" in refusal_of(
        *prepare(tmp_path, f"{name}\n1\n2\nEND {7 - stated}", **settings)
    )


def test_mainframe_records_with_no_line_ends_and_signs_in_their_digits(tmp_path):
    amount = {"type": "decimal(5,2)", "implied_decimals": 2, "overpunch": True}
    columns = [
        {"name": "k", "start": 1, "width": 2},
        {"name": "v", "start": 3, "width": 5} | amount,
    ]
    format = {"type": "fixed", "encoding": "cp037", "record_length": 7}
    content = "AA0012JBB0050{".encode("cp037")
    staged = stage_file(*prepare(tmp_path, content, columns=columns, format=format))
    assert rows_of(staged) == [("AA", Decimal("-1.21")), ("BB", Decimal("5.00"))]
