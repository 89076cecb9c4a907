import json

import pytest

from incoming_pipeline_tests.support.site import COLUMNS, csv

pytestmark = pytest.mark.slow


def logging_to(site, **handler):
    logging = {
        "formatters": {"json": {"()": "incoming_pipeline.JsonFormatter"}},
        "handlers": {"file": {"class": "logging.FileHandler", "formatter": "json", **handler}},
        "loggers": {"incoming": {"handlers": ["file"]}},
    }
    site.configure(logging=logging, feeds={"f": {"columns": COLUMNS}}).drop("a%s.csv", csv(1, 2))
    return site.command("run")


def test_every_step_logs_its_start_outcome_counts_and_duration_with_feed_file_and_run(site):
    logging_to(site, filename="log.jsonl")
    records = [json.loads(line) for line in (site.root / "log.jsonl").read_text().splitlines()]
    assert [(record["step"], record["outcome"]) for record in records] == [
        (step, outcome)
        for step in ("claim", "validate", "load", "archive")
        for outcome in ("started", "done")
    ]
    [(run,)] = site.ledger("run_id")
    assert {(record["feed"], record["file"], record["run"]) for record in records} == {
        ("f", "a%s.csv", run)
    }
    assert (records[5]["rows_loaded"], "seconds" in records[5]) == (2, True)


@pytest.mark.parametrize("delay", [False, True])
def test_a_failing_log_destination_fails_no_load(site, delay):
    result = logging_to(site, filename="absent/log.jsonl", delay=delay)
    assert (result.returncode, site.keys()) == (0, [1, 2])


CHATTY = """
import logging

def same(frame):
    logging.info("as Dagster does when two processes open a run's events together")
    return frame
"""


def test_a_library_that_logs_to_the_root_logger_does_not_bring_our_log_to_the_terminal(site):
    (site.root / "chatty.py").write_text(CHATTY)
    site.configure(feeds={"f": {"columns": COLUMNS, "transform": "chatty:same"}})
    site.drop("a.csv", csv(1, 2))
    result = site.command("run")
    assert (result.returncode, result.stderr, site.keys()) == (0, "", [1, 2])


def test_a_destination_on_the_root_logger_gets_the_steps(site):
    logging = {
        "handlers": {"file": {"class": "logging.FileHandler", "filename": "all.log"}},
        "root": {"handlers": ["file"]},
    }
    site.configure(logging=logging, feeds={"f": {"columns": COLUMNS}}).drop("a.csv", csv(1))
    site.command("run")
    assert "a.csv: archive done" in (site.root / "all.log").read_text()
