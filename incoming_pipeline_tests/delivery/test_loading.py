"""A file's way from Input to Archive."""

import gzip
import hashlib
import os
import re
import zipfile

import pytest

from incoming_pipeline.model.errors import ConfigError, FileSetAside, Refused
from incoming_pipeline_tests.support.site import csv


def test_a_file_loads_with_its_ledger_row_and_is_archived(anywhere):
    anywhere.feed().load("a.csv", "k,v\n1,x\n\n2,y\n")
    assert anywhere.query("SELECT * FROM f ORDER BY k") == [(1, "x", 1, 2), (2, "y", 1, 4)]
    [archive] = anywhere.names("Archive")
    assert re.fullmatch(r"_a_\d{4}-\d\d-\d\dT\d{6}\.\d{3}Z\.csv\.gz", archive)
    assert (
        gzip.decompress((anywhere.folder("Archive") / archive).read_bytes()) == b"k,v\n1,x\n\n2,y\n"
    )
    digest = hashlib.sha256(b"k,v\n1,x\n\n2,y\n").hexdigest()
    assert anywhere.ledger(
        "feed, status, sha256, bytes, rows_read, rows_loaded, rows_rejected, rows_skipped, "
        "archive_name"
    ) == [("f", "loaded", digest, 13, 3, 2, 0, 1, archive)]
    assert anywhere.names("Input") == anywhere.names("Process") == anywhere.names("Error") == []


def test_files_load_in_natural_order_whatever_their_letter_case(site):
    site.feed()
    for key, name in enumerate(["a.csv", "A1.csv", "a2.csv", "A10.CSV", "b.csv"]):
        site.drop(name, csv(key))
    site.run()
    assert site.keys() == [0, 1, 2, 3, 4]


def test_hidden_unfinished_and_unmatched_files_and_links_stay_in_input(site):
    site.feed(pattern="*.csv*")
    names = [
        ".a.csv",
        "b.csv.part",
        "c.csv.TMP",
        "d.csv.filepart",
        "e.csv.crdownload",
        "g.txt",
        "~$h.csv",
    ]
    for name in names:
        site.drop(name, csv(1))
    (site.folder("Input") / "link.csv").symlink_to("g.txt")
    (site.folder("Input") / "folder.csv").mkdir()
    site.run()
    assert site.names("Input") == sorted([*names, "link.csv", "folder.csv"])
    assert site.state().listings[0].unmatched == ["g.txt"]


@pytest.mark.parametrize(
    "name", ["a b;'\"%:x.csv", "Ünï\ncode.csv", os.fsdecode(b"caf\xe9.csv"), "n" * 251 + ".csv"]
)
def test_an_awkward_name_loads_and_is_archived(site, name):
    site.feed(after_sql="CREATE TABLE names AS SELECT :file_name AS name").load(name, csv(1))
    assert site.query("SELECT * FROM names") == [(name.replace("\udce9", "\\xe9"),)]
    assert (len(site.names("Archive")), site.names("Process")) == (1, [])


def test_zip_is_the_other_archive_and_a_compressed_file_is_kept_as_it_is(site):
    packed = gzip.compress(csv(2).encode())
    site.feed(archive={"compression": "zip"}).load("a.csv", csv(1))
    site.load("b.csv.gz", packed)
    first, second = (site.folder("Archive") / name for name in site.names("Archive"))
    assert zipfile.ZipFile(first).read("a.csv") == b"k,v\n1,x\n"
    assert (second.name[-8:], second.read_bytes()) == ("Z.csv.gz", packed)
    assert site.keys() == [1, 2]


def test_a_bad_value_blocks_its_feed_alone_and_says_where_and_what_next(anywhere):
    columns = [{"name": "k", "type": "integer"}]
    anywhere.configure(feeds={"f": {"columns": columns}, "other": {"columns": columns}})
    anywhere.drop("a.csv", csv(1))
    anywhere.drop("b.csv", csv(2, "many"))
    anywhere.drop("c.csv", csv(3))
    anywhere.drop("z.csv", csv(9), "other")
    anywhere.run()
    for words in ("b.csv", "line 3", "column k", '"many"', "incoming retry f"):
        assert words in anywhere.folder("BLOCKED").read_text()
    assert (anywhere.keys(), anywhere.keys("other")) == ([1], [9])
    assert [anywhere.names(name) for name in ("Input", "Process", "Error")] == [
        ["c.csv"],
        ["b.csv"],
        ["b.csv.rejects.csv"],
    ]
    failed = "SELECT rows_read, rows_loaded, rows_rejected, rows_skipped FROM _incoming_files"
    assert anywhere.query(f"{failed} WHERE status = 'failed'") == [(2, 0, 1, 1)]


def test_retry_reads_the_file_again_with_todays_settings(anywhere):
    anywhere.feed().load("a.csv", csv(1, "many"))
    anywhere.drop("b.csv", csv(3))
    anywhere.retry()
    assert anywhere.blocked()
    assert anywhere.names("Error") == ["a.csv.rejects.csv"]
    anywhere.feed(max_rejected=1).retry()
    assert (anywhere.keys(), anywhere.blocked(), anywhere.names("Error")) == ([1, 3], None, [])
    rejects = "SELECT file_id, line, column_name, value, record FROM _incoming_rejects"
    assert anywhere.query(rejects) == [(1, 3, "k", "many", "many,x")]


@pytest.mark.parametrize(
    ("name", "loaded_as"), [("fixed.txt", "a.csv"), ("fixed.csv.gz", "a.csv.gz")]
)
def test_retry_with_loads_the_corrected_file_and_keeps_the_original(site, name, loaded_as):
    site.feed().load("a.csv", csv("one"))
    content = csv(1).encode()
    (site.root / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    site.retry(corrected=site.root / name)
    assert site.keys() == [1]
    assert (site.folder("Error") / "a.csv").read_text() == "k,v\none,x\n"
    assert site.ledger("file_name, note") == [(loaded_as, "corrected; the original is Error/a.csv")]


def test_skip_sets_the_file_aside_and_never_over_another(anywhere):
    anywhere.feed()
    for word in ("one", "two"):
        anywhere.load("a.csv", csv(word))
        anywhere.skip(reason=f"said {word}")
    assert anywhere.ledger("status, note") == [("skipped", "said one"), ("skipped", "said two")]
    assert (anywhere.folder("Error") / "a.csv").read_text() == csv("one")
    assert (anywhere.folder("Error") / "a~2.csv").read_text() == csv("two")
    with pytest.raises(Refused, match="not blocked"):
        anywhere.skip()


def test_on_failure_continue_passes_a_bad_file_but_not_a_database_fault(anywhere):
    anywhere.feed(on_failure="continue").drop("a.csv", csv("one"))
    outcome = anywhere.load("b.csv", csv(2))
    assert [type(error) for error in outcome.errors] == [FileSetAside]
    assert anywhere.ledger() == [("a.csv", "failed"), ("b.csv", "loaded")]
    assert anywhere.names("Error") == ["a.csv", "a.csv.rejects.csv"]
    anywhere.feed(on_failure="continue", after_sql="SELECT * FROM absent").load("c.csv", csv(3))
    assert "after_sql failed" in anywhere.blocked()
    assert anywhere.keys() == [2]


@pytest.mark.parametrize(
    ("settings", "status", "keys"),
    [
        ({}, "loaded", [1]),
        ({"on_empty": "block"}, "failed", [1]),
        ({"mode": "replace"}, "failed", [1]),
        ({"mode": "replace", "on_empty": "skip"}, "skipped", [1]),
        ({"mode": "replace", "on_empty": "load"}, "loaded", []),
    ],
)
def test_a_file_with_no_records_follows_on_empty(site, settings, status, keys):
    site.feed(**settings).load("a.csv", csv(1))
    site.load("b.csv", csv())
    assert (site.ledger()[-1], site.keys()) == (("b.csv", status), keys)


def test_max_files_leaves_the_rest_waiting(site):
    site.feed()
    for key in (1, 2, 3):
        site.drop(f"a{key}.csv", csv(key))
    site.run(max_files=2)
    assert (site.keys(), site.names("Input")) == ([1, 2], ["a3.csv"])


def test_a_feed_with_no_columns_follows_its_table(anywhere):
    anywhere.configure(feeds={"f": {}})
    assert [type(error) for error in anywhere.load("a.csv", csv(1)).errors] == [ConfigError]
    assert (anywhere.names("Input"), anywhere.blocked()) == (["a.csv"], None)
    anywhere.query("CREATE TABLE f (k INTEGER, source VARCHAR(9) DEFAULT 'partner')")
    anywhere.run()
    anywhere.query("ALTER TABLE f ADD COLUMN v VARCHAR(9)")
    anywhere.load("b.csv", csv(2))
    assert anywhere.query("SELECT * FROM f ORDER BY k") == [
        (1, "partner", None),
        (2, "partner", "x"),
    ]


def test_a_narrower_column_never_rounds(anywhere):
    anywhere.query("CREATE TABLE f (k DECIMAL(4,1))")
    anywhere.feed(columns=[{"name": "k", "type": "decimal(8,3)"}], max_rejected=2)
    anywhere.load("a.csv", "k\n1.5\n1.25\n1000\n")
    assert [str(k) for (k,) in anywhere.query("SELECT k FROM f")] == ["1.5"]
    assert anywhere.query("SELECT line FROM _incoming_rejects ORDER BY line") == [(3,), (4,)]


def test_feeds_of_one_project_load_into_different_databases(site):
    columns, other = [{"name": "k", "type": "integer"}], f"sqlite:///{site.root}/other.db"
    feeds = {"f": {"columns": columns}, "g": {"columns": columns, "database": "other"}}
    site.configure(databases={"other": other}, feeds=feeds).load("a.csv", csv(1))
    site.load("b.csv", csv(2), "g")
    assert site.ledger() == [("a.csv", "loaded")]
    site.url = other
    assert (site.ledger(), site.keys("g")) == ([("b.csv", "loaded")], [2])
