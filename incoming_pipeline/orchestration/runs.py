"""The runs that are under way, and those that only seem to be."""

import time

import dagster as dg

from incoming_pipeline.config import Project
from incoming_pipeline.orchestration.names import FEED_TAG
from incoming_pipeline.runner.watch import is_abandoned

Status = dg.DagsterRunStatus

# A run that has started takes its lane's lock at its first step, well within this time.
SILENCE_SECONDS = 120


def active_runs(instance: dg.DagsterInstance) -> list[dg.RunRecord]:
    statuses = [
        Status.QUEUED,
        Status.NOT_STARTED,
        Status.STARTING,
        Status.STARTED,
        Status.CANCELING,
    ]
    records = instance.get_run_records(dg.RunsFilter(statuses=statuses))
    return [record for record in records if FEED_TAG in record.dagster_run.tags]


def latest_run(instance: dg.DagsterInstance, lane: str) -> dg.RunRecord | None:
    return next(iter(instance.get_run_records(dg.RunsFilter(tags={FEED_TAG: lane}), limit=1)), None)


def free_dead_runs(instance: dg.DagsterInstance, project: Project) -> list[str]:
    """Fail the runs whose process has died, which would otherwise keep their slots for ever."""
    freed = []
    for record in active_runs(instance):
        run = record.dagster_run
        lane = project.lanes.get(run.tags[FEED_TAG])
        if lane is None or run.status is Status.QUEUED:
            continue
        latest = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
        heard = latest[0].timestamp if latest else record.create_timestamp.timestamp()
        if is_abandoned(lane, run.run_id, silent=time.time() - heard > SILENCE_SECONDS):
            current = instance.get_run_by_id(run.run_id)
            if current and not current.is_finished:
                instance.report_run_failed(current, "Its process has died. See: incoming status")
                freed.append(run.run_id)
    return freed
