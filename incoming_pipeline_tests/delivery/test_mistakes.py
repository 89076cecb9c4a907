"""A mistake in some feeds' settings stalls those, and the rest go on."""

import json

import pytest
import yaml

from incoming_pipeline.commands.add import add
from incoming_pipeline.commands.replay import replay
from incoming_pipeline.model.errors import ConfigError, Refused
from incoming_pipeline.status.feed_state import feed_state
from incoming_pipeline_tests.support.site import COLUMNS, csv

SOUND = "feeds: {a: }"


def configure(site, acme, f=None, **document):
    """`f` is in the main file, and `acme` is the text of an included one."""
    (site.root / "acme.yaml").write_text(SOUND)
    site.configure(include="acme.yaml", defaults={"columns": COLUMNS}, feeds={"f": f}, **document)
    (site.root / "acme.yaml").write_text(acme)
    return site


def state(site, name="a"):
    project = site.project
    return feed_state(project, project.any_group_of(name))


@pytest.mark.slow
def test_the_commands_serve_the_other_feeds_and_exit_2(site):
    configure(site, SOUND).drop("a.csv", csv(1), "a")
    site.drop("f.csv", csv(2))
    configure(site, "feeds:\n  a:\n    table: ${UNSET}\n  later: {after: a}")
    cause = "acme.yaml, line 3: feeds.a.table: UNSET is not set"
    run = site.command("run")
    assert (run.returncode, run.stderr.count(cause), site.keys()) == (2, 1, [2])
    assert "Stalled until this is mended: a, later\n" in run.stderr
    status = site.command("status", "--json")
    feeds = {feed["name"]: feed for feed in json.loads(status.stdout)["feeds"]}
    assert (status.returncode, feeds["f"]["state"], feeds["a"]["waiting"]) == (1, "idle", 1)
    for name in ("a", "later"):
        assert feeds[name]["state"] == "stalled"
        assert f"{name} is stalled since" in feeds[name]["reason"]
        assert cause in feeds[name]["reason"]
    assert site.command("run", "f").returncode == 0
    for command in ("check", "fetch"):
        refused = site.command(*command.split())
        assert (refused.returncode, cause in refused.stderr) == (2, True)


@pytest.mark.parametrize("spoiled", ["feeds: {a: {patern: x}}", "feeds: {a: "])
def test_the_stall_is_alerted_once_it_has_lasted_and_ends_by_itself(site, webhook, spoiled):
    own = f"defaults: {{alerts: '{webhook.url}', owners: ann, alert_after: 0s}}\n"
    configure(site, own + SOUND).run()
    site.drop("a.csv", csv(1), "a")
    configure(site, own + spoiled).run()
    since = state(site).stall.since
    site.run()
    assert (webhook.titles(), state(site).stall.since) == (["a is stalled"], since)
    assert "acme.yaml, line" in webhook.told[0]["message"]
    assert "Owners: ann" in webhook.told[0]["message"]
    assert site.notices() == []
    assert state(configure(site, own + SOUND)).of_feed("a") == "waiting"
    site.run()
    assert (site.keys("a"), webhook.titles()[1:]) == ([1], ["a is no longer stalled"])


def test_the_alerts_wait_for_alert_after(site, webhook):
    configure(site, "feeds: {a: {patern: x}}", alerts=webhook.url).run()
    assert (state(site).of_feed("a"), webhook.told) == ("stalled", [])


def test_a_file_that_was_never_sound_is_alerted_under_its_own_name(site, webhook):
    (site.root / "acme.yaml").write_text(SOUND)
    site.configure(include="acme.yaml", alerts=webhook.url, defaults={"alert_after": "0s"})
    for text in ("feeds: [", SOUND):
        (site.root / "acme.yaml").write_text(text)
        site.run()
    assert webhook.titles() == ["acme_yaml is stalled", "acme_yaml is no longer stalled"]


def test_status_shows_that_the_service_lacks_a_variable_that_this_shell_has(site, monkeypatch):
    configure(site, "feeds: {a: {table: '${SCHEMA_TABLE}'}}").run()
    monkeypatch.setenv("SCHEMA_TABLE", "a")
    assert "SCHEMA_TABLE is not set" in state(site).stalled
    site.run()
    assert state(site).of_feed("a") == "idle"


def test_after_load_waits_for_a_feed_whose_settings_cannot_be_read(site, tmp_path):
    (origin := tmp_path / "origin").mkdir()
    (origin / "x.csv").write_text(csv(1))
    deleting = {"fetch": {"url": "origin", "after_load": "delete"}}
    configure(site, "feeds: {a: {fetch: {url: origin}", deleting).run()
    assert (site.keys(), (origin / "x.csv").exists()) == ([1], True)
    configure(site, "feeds: {a: {fetch: {url: origin}}}", deleting).run()
    assert (site.keys("a"), (origin / "x.csv").exists()) == ([1], False)


def test_replay_refuses_a_table_that_a_stalled_feed_shares(site):
    configure(site, "feeds: {a: {table: f, patern: x}}", {"mode": "replace"}).load("f.csv", csv(1))
    with pytest.raises(Refused, match="may share f with a, whose settings have a mistake"):
        replay(site.project, "f", lambda plan: None)


def test_the_folder_of_a_feed_in_an_unreadable_file_is_no_stray(site):
    configure(site, SOUND).drop("a.csv", csv(1), "a")
    assert configure(site, "feeds: [").notices() == []
    assert "and no feed" in configure(site, "feeds:").notices()[0]


def test_add_knows_the_included_feeds_and_is_not_held_up_by_their_mistakes(site):
    (file := site.root / "new.csv").write_text(csv(1))
    with pytest.raises(ConfigError, match="There is a feed a already"):
        add(configure(site, SOUND).project, file, "a", {}, None)
    with pytest.raises(ConfigError, match="not valid YAML"):
        add(configure(site, "feeds: [").project, file, None, {}, None)
    with pytest.raises(ConfigError, match="Did you mean pattern"):
        add(configure(site, "feeds: {a: {patern: x}}").project, file, "a", {}, None)
    add(site.project, file, None, {}, None)
    assert [*yaml.safe_load((site.root / "feeds.yaml").read_text())["feeds"]] == ["f", "new"]
    assert site.names("Input", "new") == ["new.csv"]
