import pytest

from incoming_pipeline_tests.support.site import COLUMNS, csv


def alerting(site, webhook, **settings):
    return site.configure(alerts=[webhook.url], feeds={"f": {"columns": COLUMNS, **settings}})


def test_a_block_is_told_once_with_its_reason_and_the_next_command(site, webhook):
    alerting(site, webhook).load("a.csv", csv("<b>many</b>"))
    site.run()
    [told] = webhook.told
    assert told["title"] == "incoming: f is blocked"
    assert "a.csv, line 2, column k: not an integer" in told["message"]
    assert "incoming retry f" in told["message"]


def test_a_missed_deadline_is_told_once(site, webhook):
    alerting(site, webhook, expect="0 0 1 1 *").run()
    site.run()
    assert [told["title"] for told in webhook.told] == ["incoming: f is overdue"]


def test_each_file_set_aside_is_told_and_a_failing_destination_fails_no_load(site, webhook):
    webhook.answer = 500
    alerting(site, webhook, on_failure="continue").drop("a.csv", csv("one"))
    site.drop("b.csv", csv("two"))
    site.load("c.csv", csv(3))
    assert [told["title"] for told in webhook.told] == ["incoming: f set a file aside"] * 2
    assert site.keys() == [3]


@pytest.mark.parametrize(
    ("settings", "content"),
    [
        ({}, csv("s3cret")),
        ({"on_failure": "continue"}, csv("s3cret")),
        ({}, "s3cret,x\n"),
        ({"after_sql": "SELECT CAST(v AS INTEGER) FROM f"}, csv(1, v="s3cret")),
        (
            {
                "columns": [],
                "format": {"type": "raw"},
                "process": [{"pattern": "*", "sql": "SELECT CAST(fields AS INTEGER) FROM f"}],
            },
            "s3cret\n",
        ),
    ],
    ids=["reject", "set aside", "no header", "sql", "rule"],
)
def test_an_alert_holds_no_value_from_a_file(site, webhook, settings, content):
    outcome = alerting(site, webhook, **settings).load("a.csv", content)
    assert "s3cret" in f"{site.state().reason}{outcome.errors}"
    site.folder("BLOCKED").unlink(missing_ok=True)
    site.run()
    assert webhook.told
    assert all("a.csv" in told["message"] for told in webhook.told)
    assert "s3cret" not in str(webhook.told)


def test_an_alert_that_could_not_be_sent_is_sent_later_and_once(site, webhook):
    webhook.answer = 500
    alerting(site, webhook).load("a.csv", csv("one"))
    webhook.told.clear()
    webhook.answer = 200
    site.run()
    site.run()
    assert webhook.titles() == ["f is blocked"]
