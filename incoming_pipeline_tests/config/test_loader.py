import pytest
import yaml

from incoming_pipeline.config import find_config, load_project
from incoming_pipeline.config.dates_in_names import find_date
from incoming_pipeline.config.secrets import redact
from incoming_pipeline.model.errors import ConfigError


def load(tmp_path, text):
    (tmp_path / "feeds.yaml").write_text(text, "utf-8")
    project = load_project(tmp_path / "feeds.yaml")
    project.require_valid()
    return project


def feed_with(*lines):
    return "feeds:\n  f:\n" + "".join(f"    {line}\n" for line in lines)


GROUP = "feeds:\n  a: {%s}\n  b: {%s}\ngroups:\n  g: {feeds: [a, b]%s}\n"

MISTAKES = [
    ("feds: {}\n", "line 1", "Did you mean feeds?"),
    (feed_with("mode: append", "patern: x"), "line 4", "Did you mean pattern?"),
    (feed_with("format:", "  delimeter: ','"), "line 4", "Did you mean delimiter?"),
    (feed_with("delimiter: ';'"), "line 3", "Put it under format"),
    (feed_with("columns:", "- {name: a}", "- {name: b, requird: true}"), "line 5", "required?"),
    (feed_with("columns: [{name: a, type: int}]"), "line 3", "text, integer"),
    (feed_with("columns: [{name: a, type: decimal(8,2)}]"), "line 3", "in quotes"),
    (feed_with("columns: [{name: a, type: integer, min: low}]"), "line 3", "type integer"),
    (feed_with("columns:", "- {name: a}", "- {name: A}"), "line 5", "declared twice"),
    (feed_with("columns: [{name: _line}]"), "line 3", "another name"),
    (feed_with("columns: [{name: a, position: 2}]"), "line 3", "header: false"),
    (
        feed_with("columns: [{name: a}, {name: d, type: date, from: file_date}]"),
        "line 3",
        "date_in",
    ),
    (feed_with("format: {type: fixed}", "columns: [{name: a}]"), "line 4", "start and width"),
    (feed_with("format: {header: false}"), "line 3", "needs a delimiter"),
    (feed_with("format: {encoding: klingon}"), "line 3", "not an encoding"),
    (feed_with("mode: upsert"), "line 3", "Add key"),
    (feed_with("mode: merge"), "line 3", "'snapshot' or 'changes'"),
    (feed_with("settle: 5"), "line 3", "90s"),
    (feed_with("asset_key: sales//orders"), "line 3", "sales/orders"),
    (feed_with("max_rejected: some"), "line 3", '"1%"'),
    (feed_with("schedule: daily"), "line 3", "five fields"),
    (feed_with("timezone: Mars/Olympus"), "line 3", "Europe/Paris"),
    (feed_with("date_in_name: MMddyy"), "line 3", "%Y%m%d"),
    (feed_with(r"sequence_in_name: '\d+'"), "line 3", "one group"),
    (feed_with("database: erp"), "line 3", "not in databases"),
    (feed_with("pattern: *.csv"), "line 3", "single quotes"),
    (feed_with("mode: append", "mode: replace"), "line 4", "written twice"),
    ("defaults:\n  mode: upsert\nfeeds:\n  f: {}\n", "line 2", "Add key"),
    ("feeds:\n  my-feed: {}\n", "line 2", "my_feed"),
    ("feeds:\n  a: {folder: x}\n  b: {folder: ./x}\n", "line 3", "the folder of a"),
    ("feeds:\n  a: {after: b}\n  b: {after: [a]}\n", "line 2", "cycle: a after b after a"),
    ("databases:\n  erp: ${NOT_SET_ANYWHERE}\n", "line 2", "put it in .env"),
    ("databases:\n  erp: 'duckdb:///:memory:'\n", "line 2", "needs a file"),
    (GROUP % ("after: b", "", ""), "line 2", "cycle"),
    (GROUP % ("on_failure: continue", "", ""), "line 2", "blocks the whole group"),
    (GROUP % ("date_in_name: '%Y'", "", ""), "line 5", "date_in_name"),
    (GROUP % ("columns: [{name: id}]", "", ", key: k"), "line 5", "a has no column k"),
    ("- a list\n", "line 1", "key: value"),
]


@pytest.mark.parametrize(("text", "line", "fix"), MISTAKES)
def test_a_mistake_is_given_with_its_line_and_its_fix(tmp_path, text, line, fix):
    with pytest.raises(ConfigError) as caught:
        load(tmp_path, text)
    assert f"{line}:" in str(caught.value)
    assert fix in str(caught.value)


def test_yaml_does_not_retype_what_is_meant_as_text(tmp_path):
    lines = (
        "format: {null_values: [null, NA], quote: null}",
        "columns: [{name: no, one_of: [007, NO, 1.10]}]",
    )
    feed = load(tmp_path, feed_with(*lines, "params: {rate: 1.5, strict: true}")).feeds["f"]
    assert (feed.format.null_values, feed.format.quote) == (("null", "NA"), None)
    assert (feed.columns[0].name, feed.columns[0].one_of) == ("no", ("007", "NO", "1.10"))
    assert feed.params == {"rate": 1.5, "strict": True}


def test_defaults_reach_every_feed_and_merge_into_its_format(tmp_path):
    defaults = "defaults: {settle: 2m, format: {date_order: dmy}}\n"
    feed = load(tmp_path, defaults + feed_with("format: {delimiter: tab}")).feeds["f"]
    assert (feed.settle, feed.format.date_order, feed.format.delimiter) == (120, "dmy", "\t")
    assert (feed.path, feed.table_name) == (tmp_path / "feeds" / "f", "f")


def test_a_feed_has_owners_an_asset_key_and_durations_in_days(tmp_path):
    lines = ("owners: ops@example.com", "asset_key: sales/orders", "alert_after: 2d")
    feeds = load(tmp_path, feed_with(*lines) + "  g:\n").feeds
    assert (feeds["f"].owners, feeds["f"].alert_after) == (("ops@example.com",), 172800)
    assert (feeds["f"].table_key, feeds["g"].table_key) == (("sales", "orders"), ("g", "table"))


def test_a_password_comes_from_dotenv_and_is_never_shown(tmp_path):
    (tmp_path / ".env").write_text("PW='p@ss/word'\n")
    project = load(tmp_path, "databases:\n  default: postgresql://u:${PW}@h/d\nfeeds:\n  f:\n")
    assert project.group_of("f").database.secret == "postgresql://u:p%40ss%2Fword@h/d"
    assert "word" not in repr(project).replace(str(tmp_path), "")
    assert redact("p@ss/word and p%40ss%2Fword") == "*** and ***"


def test_the_option_comes_before_the_variable_and_that_before_this_folder(tmp_path, monkeypatch):
    for name in ("feeds.yaml", "named.yaml", "given.yaml"):
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("INCOMING_CONFIG", raising=False)
    assert find_config().name == "feeds.yaml"
    monkeypatch.setenv("INCOMING_CONFIG", "named.yaml")
    assert find_config().name == "named.yaml"
    assert find_config(tmp_path / "given.yaml").name == "given.yaml"


@pytest.mark.parametrize(
    ("name", "date_format", "expected"),
    [
        ("010511.txt", "%m%d%y", "2011-01-05T00:00:00"),
        ("store12_20260131_v2.csv", "%Y%m%d", "2026-01-31T00:00:00"),
        ("99999999_20260131.csv", "%Y%m%d", "2026-01-31T00:00:00"),
        ("Sales-31JAN2026.csv", "%d%b%Y", "2026-01-31T00:00:00"),
        ("x2026-01-31T0630.csv", "%Y-%m-%dT%H%M", "2026-01-31T06:30:00"),
        ("1202601311.csv", "%Y%m%d", None),
        ("20260230.csv", "%Y%m%d", None),
    ],
)
def test_a_date_is_found_in_a_name_but_never_cut_out_of_a_number(name, date_format, expected):
    found = find_date(name, date_format)
    assert (found and found.isoformat()) == expected


@pytest.mark.parametrize(
    ("url", "schema"),
    [
        ("duckdb:///w.duckdb", "main"),
        ("postgresql://db.example.com/erp", "Public"),
        ("mysql://db.example.com/erp?charset=utf8mb4", "erp"),
    ],
)
def test_a_table_cannot_evade_the_rules_under_a_second_name(tmp_path, url, schema):
    def stalled(first, second):
        feeds = {"a": {"table": "t", "columns": [{"name": "k"}]} | first, "b": second}
        path = tmp_path / "feeds.yaml"
        path.write_text(yaml.safe_dump({"databases": {"default": url}, "feeds": feeds}))
        return {name: group.problem.code for name, group in load_project(path).broken.items()}

    code, snapshot = "table-named-two-ways", {"mode": "snapshot", "key": "k"}
    assert stalled(snapshot, {"table": f"{schema}.t"}) == {"a": code, "b": code}
    assert stalled({}, {"columns": [{"name": "k", "references": f"{schema}.t.k"}]}) == {"b": code}
    assert stalled({}, {"table": f"{schema}.t"}) == {}
    assert stalled(snapshot, {"table": "other.t"}) == {}


@pytest.mark.parametrize(
    ("url", "is_the_same"),
    [
        ("postgres://other:secret@DB.example.com:5432/erp?sslmode=require", True),
        ("postgresql+psycopg://db.example.com/erp", True),
        ("postgresql://one@db.example.com:5433/erp", False),
        ("postgresql://one@db.example.com/crm", False),
        ("postgresql://one@db.example.com/erp?options=-csearch_path%3Dother", False),
        ("mysql://one@db.example.com/erp", False),
    ],
)
def test_a_table_cannot_evade_the_rules_under_a_second_url(tmp_path, url, is_the_same):
    databases = {"default": "postgresql://one@db.example.com/erp", "second": url}
    snapshot = {"table": "t", "columns": [{"name": "k"}], "mode": "snapshot", "key": "k"}
    feeds = {"a": snapshot, "b": snapshot | {"database": "second"}}
    (tmp_path / "feeds.yaml").write_text(yaml.safe_dump({"databases": databases, "feeds": feeds}))
    broken = load_project(tmp_path / "feeds.yaml").broken
    assert [group.problem.code for group in broken.values()] == ["feeds-collide"] * 2 * is_the_same


def test_a_size_is_read_whole_or_refused(tmp_path):
    def fetch(size):
        url = "https://example.com/a.csv"
        return load(tmp_path, feed_with(f"fetch: {{url: '{url}', max_size: '{size}'}}")).feeds["f"]

    assert fetch("1.5GB").fetch.max_size == 1_500_000_000
    with pytest.raises(ConfigError, match="is not a size"):
        fetch("1,5GB")


def test_a_name_stands_for_a_group_a_member_or_a_renamed_member(tmp_path):
    project = load(tmp_path, GROUP % ("was: old", "", ""))
    named = {name: [feed.name for feed in project.feeds_named(name)] for name in ("g", "b", "old")}
    assert named == {"g": ["a", "b"], "b": ["b"], "old": ["a"]}
