"""Feeds that cannot start a load, and waits for other programs."""

import errno
import json
import os
import threading
import time
from contextlib import closing

import pytest

from incoming_pipeline.commands.undo import undo
from incoming_pipeline.folders.arrivals import deliver
from incoming_pipeline.folders.group import GroupFolders
from incoming_pipeline.model.errors import FolderUnusable, Refused
from incoming_pipeline_tests.support.site import COLUMNS, Site, csv
from incoming_pipeline_tests.support.sql import plain_connection


def configure(site, webhook, down, **settings):
    url = f"sqlite:///{site.root}/feeds.yaml/below_a_file.db" if down else site.url
    feeds = {"f": {"database": "d", **settings}, "later": {"after": "f"}}
    return site.configure(
        alerts=[webhook.url], databases={"d": url}, defaults={"columns": COLUMNS}, feeds=feeds
    )


def test_a_database_out_of_reach_stalls_the_feed_until_it_is_back(site, webhook):
    configure(site, webhook, down=True).load("a.csv", csv(1))
    status = site.command("status", "--json")
    state = json.loads(status.stdout)["feeds"][0]
    assert (status.returncode, state["state"], webhook.told) == (1, "stalled", [])
    assert state["reason"].startswith("f is stalled since 20")
    since = site.state().stall.since
    configure(site, webhook, down=True, alert_after="0s").load("b.csv", csv(2), "later")
    assert "f, which is stalled" in site.state("later").reason
    site.run()
    site.run()
    assert (webhook.titles(), site.state().stall.since) == (["f is stalled"], since)
    configure(site, webhook, down=False).run()
    assert (site.keys(), site.keys("later"), site.state().of_feed("f")) == ([1], [2], "idle")
    assert webhook.titles() == ["f is stalled", "f is no longer stalled"]


def test_a_stall_ends_even_if_nothing_is_left_to_load(site, webhook):
    configure(site, webhook, down=True).load("a.csv", csv(1))
    (site.folder("Input") / "a.csv").unlink()
    configure(site, webhook, down=False).run()
    assert (site.state().of_feed("f"), webhook.told) == ("idle", [])


@pytest.mark.parametrize("folder", ["share", "share/f"])
def test_a_share_that_is_unmounted_is_not_made_again(site, folder):
    site.feed(folder=folder).load("a.csv", csv(1))
    site.drop("b.csv", csv(2))
    share = site.root / "share"
    share.rename(site.root / "away")
    share.mkdir()
    assert "has gone" in site.state().stalled
    assert site.run().states["f"].of_feed("f") == "stalled"
    assert "has gone" in site.problems()[0]
    with pytest.raises(FolderUnusable):
        deliver(site.project.feeds["f"], site.root / "feeds.yaml")
    assert [*share.iterdir()] == []
    (site.root / "away").rename(share)
    site.run()
    assert (site.keys(), site.state().of_feed("f")) == ([1, 2], "idle")


def test_retry_makes_a_folder_anew(site):
    site.feed(folder="share").run()
    (site.root / "share").rename(site.root / "away")
    assert site.command("run").returncode == 1
    with pytest.raises(FolderUnusable):
        site.retry(force=True, delivery="1")
    site.retry()
    assert (site.state().of_feed("f"), site.folder("Input").is_dir()) == ("idle", True)


def test_a_file_system_with_no_hard_links_works(site, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    feed, source = site.feed().project.feeds["f"], site.root / "a.csv"
    source.write_text(csv(1))
    deliver(feed, source)
    with pytest.raises(Refused, match="already waiting"):
        deliver(feed, source)
    site.run()
    assert (site.keys(), site.problems()) == ([1], [])


def test_timeout_bounds_the_wait_for_the_feeds_own_lock(site):
    site.feed(timeout="0.2s").load("a.csv", csv("one"))
    with (
        GroupFolders(site.project.group_of("f")).locked(),
        pytest.raises(Refused, match="timeout ran out"),
    ):
        site.skip()


def test_an_unanswered_prompt_holds_up_no_load(site):
    site.feed().load("a.csv", csv(1))
    undo(site.project, "f", "a.csv", lambda plan: site.load("b.csv", csv(2)))
    assert site.keys() == [2]


@pytest.mark.slow
def test_a_wait_for_a_locked_table_is_named_by_the_command_and_by_status(tmp_path, postgres_server):
    postgres_server.start()
    site = Site(tmp_path, postgres_server.new_database()).feed()
    site.load("a.csv", csv(1))
    site.drop("b.csv", csv(2))
    with closing(plain_connection(site.url)) as other:
        other.execute("BEGIN; LOCK TABLE f")
        run = site.start("run")
        assert "held by another program" in run.stderr.readline()
        while "held by another program" not in site.state().reason:
            time.sleep(0.1)
    run.communicate(timeout=120)
    assert (run.returncode, site.keys()) == (0, [1, 2])


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"mode": "replace"}, {"mode": "upsert", "key": "k"}])
def test_two_feeds_of_one_table_take_turns(tmp_path, postgres_server, settings):
    postgres_server.start()
    url, slow = postgres_server.new_database(), {"after_sql": "SELECT pg_sleep(0.5)"}
    sites = [Site(tmp_path / name, url) for name in "ab"]
    sites[0].query("CREATE TABLE t (k BIGINT, v TEXT, _file_id BIGINT, _line BIGINT)")
    for site, name in zip(sites, "ab", strict=True):
        site.configure(feeds={name: {"columns": COLUMNS, "table": "t", **slow, **settings}})
        site.drop("x.csv", csv(1, v=name), name)
    runs = [threading.Thread(target=site.run) for site in sites]
    for run in runs:
        run.start()
    for run in runs:
        run.join()
    assert (sites[0].keys("t"), sites[0].ledger("status")) == ([1], [("loaded",)] * 2)
