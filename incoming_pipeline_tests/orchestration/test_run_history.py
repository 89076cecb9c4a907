"""`retain_runs`, on a history that Dagster has written and then reads."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
from dagster._core.definitions.run_request import InstigatorType
from dagster._core.scheduler.instigation import TickData, TickStatus

from incoming_pipeline.orchestration.run_history import RunHistory
from incoming_pipeline_tests.orchestration.deployment import ASSETS, key
from incoming_pipeline_tests.support.site import csv

pytestmark = pytest.mark.slow

VALID = dg.AssetCheckKey(key("f/validated_frame"), "valid")
RUNLESS = dg.AssetCheckKey(key("f/table"), "healthy")


def prune_after(site, days=31):
    return RunHistory(site.project, datetime.now(UTC) + timedelta(days=days)).prune()


def load(dagster, name, content):
    """With all that the daemon adds to a run: a tick, captured output, and an event of no run."""
    dagster.site.drop(name, content)
    result, instance = dagster.materialize(name), dagster.instance
    now = datetime.now(UTC).timestamp()
    tick = TickData(
        "o", "f_sensor", InstigatorType.SENSOR, TickStatus.SUCCESS, now, [], selector_id="s"
    )
    instance.create_tick(tick)
    (dagster.site.root / ".incoming/storage" / result.run_id / "logs").mkdir(parents=True)
    instance.report_runless_asset_event(
        dg.AssetCheckEvaluation(RUNLESS.asset_key, RUNLESS.name, True, {"file": name})
    )
    return result.run_id


def contents(home):
    """The number of rows in each table, and of files."""
    found = {"files": sum(not path.name.endswith(("-wal", "-shm")) for path in home.rglob("*"))}
    for path in home.rglob("*.db"):
        with closing(sqlite3.connect(path)) as db:
            for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
                [(rows,)] = db.execute(f"SELECT COUNT(*) FROM {table}")
                found[path.name, table] = rows
    return found


def test_the_history_levels_off_and_the_assets_keep_their_state(site, dagster):
    instance, home = dagster.instance, site.feed().root / ".incoming"
    load(dagster, "a.csv", csv(1))
    assert (prune_after(site, days=29), prune_after(site)) == (0, 1)
    level = contents(home)
    load(dagster, "b.csv", csv(2))
    load(dagster, "c.csv", csv(3))
    assert (prune_after(site), instance.get_runs(), contents(home)) == (2, [], level)
    assert [dagster.partitions(f"f/{asset}") for asset in ASSETS] == [["c.csv"]] * 4
    assert instance.get_dynamic_partitions("f_deliveries") == ["c.csv"]
    checks = instance.event_log_storage.get_latest_asset_check_execution_by_key([VALID, RUNLESS])
    assert [check.status.value for check in checks.values()] == ["SUCCEEDED"] * 2
    assert checks[RUNLESS].evaluation.metadata["file"].value == "c.csv"
    assert len(instance.get_ticks("o", "s")) == 1


def test_a_live_run_its_parent_and_a_blocked_files_run_stay_whole(site, dagster):
    instance = dagster.instance
    site.feed()
    parent, old = load(dagster, "a.csv", csv(1)), load(dagster, "b.csv", csv(2))
    blocked = load(dagster, "c.csv", csv("bad"))
    live = dagster.add_run(dg.DagsterRunStatus.STARTED).run_id
    instance.add_run_tags(live, {"dagster/root_run_id": parent})
    logs = {run: len(instance.all_logs(run)) for run in (parent, blocked, live)}
    assert prune_after(site) == 1
    assert {run.run_id: len(instance.all_logs(run.run_id)) for run in instance.get_runs()} == logs
    assert instance.get_job_snapshot(instance.get_run_by_id(live).job_snapshot_id)
    assert not [*(site.root / ".incoming").rglob(f"{old}*")]


def test_a_dagster_home_elsewhere_is_left_alone(site, dagster, monkeypatch):
    site.feed()
    load(dagster, "a.csv", csv(1))
    theirs = (site.root / ".incoming").rename(site.root / "theirs")
    monkeypatch.setenv("DAGSTER_HOME", str(theirs))
    before = contents(theirs)
    assert (prune_after(site), contents(theirs)) == (0, before)
    assert not (site.root / ".incoming").exists()
