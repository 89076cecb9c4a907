from datetime import date

import pytest

from incoming_pipeline.config import load_project
from incoming_pipeline.model.errors import ConfigError, FileFault
from incoming_pipeline_tests.validation.staging import loaded, stage

STORE = {"name": "store", "type": "integer", "from": {"name": r"store_([^_.]+)"}}


def staged(folder, file_name, *columns):
    return stage(
        folder, ["a", "b"], columns=[{"name": "v"}, *columns], given={"file_name": file_name}
    )


def test_the_name_and_its_parts_fill_every_row_in_their_types(tmp_path):
    day = {"name": "day", "type": "date", "format": "%d%m%y", "from": {"name": r"_(\d{6})\."}}
    name = "STORE_0042_310124.csv"
    rows = loaded(staged(tmp_path, name, STORE, day, {"name": "file", "from": "file_name"}))
    assert rows == [("a", 42, date(2024, 1, 31), name), ("b", 42, date(2024, 1, 31), name)]


@pytest.mark.parametrize(
    ("name", "cause"), [("shop_1.csv", "does not match"), ("store_x.csv", '"x" is not an integer')]
)
def test_a_name_that_gives_no_value_fails_the_file(tmp_path, name, cause):
    with pytest.raises(FileFault, match=f"column store: .*{cause}"):
        staged(tmp_path, name, STORE)


@pytest.mark.parametrize(
    ("setting", "problem"),
    [
        ("filename", "from: it must be .*file_name"),
        ("{name: store}", "from.name: it needs a group"),
        ("{nmae: '(a)'}", "Did you mean name"),
        ("{}", "from: it needs exactly one of"),
        ("file_date", "from: it needs type date"),
        ("file_name, position: 1", "position: it cannot go with from"),
    ],
)
def test_a_wrong_from_is_explained(tmp_path, setting, problem):
    config = tmp_path / "feeds.yaml"
    config.write_text(f"feeds: {{f: {{columns: [{{name: v}}, {{name: s, from: {setting}}}]}}}}")
    with pytest.raises(ConfigError, match=problem):
        load_project(config).require_valid()


def test_a_load_gives_its_file_s_name(site):
    site.configure(feeds={"f": {"columns": [{"name": "v"}, STORE]}})
    site.load("store_7.csv", "v\na\n")
    assert site.query("SELECT v, store FROM f") == [("a", 7)]
