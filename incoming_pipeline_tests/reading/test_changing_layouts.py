"""A list under `source`, `if_absent` and `extra_columns: rescue`, in each format."""

import json

import openpyxl
import polars as pl
import pytest

from incoming_pipeline.model.errors import ConfigError
from incoming_pipeline.validation import columns_of
from incoming_pipeline_tests.reading.staging import refusal_of, rows_of, stage_file
from incoming_pipeline_tests.support.feeds import make_feed

K = {"name": "k", "type": "integer"}
RENAMED = {"name": "v", "source": ["New Name", "old"]}


@pytest.fixture(params=["csv", "xlsx", "jsonl", "parquet"])
def write(request, tmp_path):
    def write(**columns):
        path, frame = tmp_path / f"a.{request.param}", pl.DataFrame(columns)
        if request.param == "xlsx":
            book = openpyxl.Workbook()
            for row in [frame.columns, *frame.rows()]:
                book.active.append(row)
            book.save(path)
        else:
            getattr(frame, f"write_{request.param.replace('jsonl', 'ndjson')}")(path)
        return path

    return write


def rescued(path, **settings):
    feed = make_feed(path.parent, extra_columns="rescue", **{"columns": [K]} | settings)
    feed = feed.model_copy(update={"columns": columns_of(feed, None)})
    return [row[-1] for row in rows_of(stage_file(path, feed))]


@pytest.mark.parametrize("header", ["new_name", "OLD"])
def test_either_source_is_read(write, tmp_path, header):
    feed = make_feed(tmp_path, columns=[K, RENAMED], extra_columns="fail")
    assert rows_of(stage_file(write(k=[1], **{header: ["x"]}), feed)) == [(1, "x")]


def test_a_file_with_both_sources_or_neither_is_refused(write, tmp_path):
    feed = make_feed(tmp_path, columns=[K, RENAMED])
    both = refusal_of(write(k=[1], new_name=["x"], old=["y"]), feed)
    assert '"new_name" and "old" are both there, and either could be column v' in both
    assert "New Name or old" in refusal_of(write(k=[1], other=["x"]), feed)


def test_if_absent_fills_a_missing_column_and_not_a_blank(write, tmp_path):
    rules = {"required": True, "fill_down": True}
    columns = [
        K,
        {"name": "n", "type": "integer", "if_absent": 7, "unique": True},
        {"name": "v", "if_absent": None, **rules},
    ]
    feed = make_feed(tmp_path, columns=columns)
    staged = stage_file(write(k=[1, 2]), feed)
    assert (rows_of(staged), staged.absent) == ([(1, 7, None), (2, 7, None)], ("n", "v"))
    staged = stage_file(write(k=[1, 2], n=[None, 3], v=["x", None]), feed)
    assert (rows_of(staged), staged.absent) == ([(1, None, "x"), (2, 3, "x")], ())


def test_columns_with_positions_may_be_renamed_or_absent(tmp_path):
    columns = [
        K | {"position": 1, "source": ["id", "key"]},
        {"name": "v", "position": 2, "source": "v", "if_absent": "none"},
    ]
    feed, path = make_feed(tmp_path, columns=columns), tmp_path / "a.csv"
    for text, expected in (("key,z\n1,2\n", "none"), ("id,v\n1,x\n", "x")):
        path.write_text(text)
        assert rows_of(stage_file(path, feed)) == [(1, expected)]


@pytest.mark.parametrize(
    ("column", "settings", "message"),
    [
        (K | {"if_absent": "x"}, {}, "not a value of type integer"),
        (K | {"if_absent": None}, {"mode": "upsert", "key": "k"}, "key cannot be null"),
        (K | {"if_absent": 1}, {"format": {"header": False, "delimiter": ","}}, "needs a header"),
        ({"name": "_rescued"}, {"extra_columns": "rescue"}, "filled for you"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, column, settings, message):
    with pytest.raises(ConfigError, match=message):
        make_feed(tmp_path, columns=[column], **settings)


def test_undeclared_columns_are_rescued_as_text(write):
    found = rescued(write(z=['a "b"\\\né', None], k=[1, 2], Size=[7, None]))
    assert found == ['{"Size":"7","z":"a \\"b\\"\\\\\\né"}', None]
    assert rescued(write(k=[1])) == [None]


@pytest.mark.parametrize(
    ("name", "text", "settings", "expected"),
    [
        ("a.csv", "k,n,,n\n1,a,b,c\n", {}, {"field 3": "b", "n": "a", "n (2)": "c"}),
        (
            "a.csv",
            "x,1\n",
            {"format": {"header": False, "delimiter": ","}, "columns": [K | {"position": 2}]},
            {"field 1": "x"},
        ),
        (
            "a.txt",
            "1 more\n",
            {"format": {"type": "fixed"}, "columns": [K | {"start": 1, "width": 1}]},
            {"after character 1": "more"},
        ),
        (
            "a.jsonl",
            '{"c": {"k": 1, "n": 1.10}, "l": [1, {}]}\n',
            {"columns": [K | {"source": "c.k"}]},
            {"c.n": "1.10", "l": "[1,{}]"},
        ),
    ],
)
def test_what_has_no_header_of_its_own_is_rescued_too(tmp_path, name, text, settings, expected):
    (tmp_path / name).write_text(text)
    assert list(map(json.loads, rescued(tmp_path / name, **settings))) == [expected]
