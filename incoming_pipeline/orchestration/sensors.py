"""What starts runs: a sensor for each lane, and a schedule for those that have one."""

import hashlib
import json
import time
from contextlib import suppress
from typing import Any

import dagster as dg

from incoming_pipeline.config import Lane, Project
from incoming_pipeline.folders.lane import LaneFolders
from incoming_pipeline.folders.memory import Due
from incoming_pipeline.model.errors import IncomingError
from incoming_pipeline.orchestration import checks
from incoming_pipeline.orchestration.names import FEED_TAG, FOLLOWERS_TAG, PARTITION_TAG
from incoming_pipeline.orchestration.partitions import add_partition
from incoming_pipeline.orchestration.runs import Status, active_runs, latest_run
from incoming_pipeline.runner.look import Look, look
from incoming_pipeline.runner.watch import block_failed_run, watch

INTERVAL_SECONDS = 3
BACKOFF_SECONDS = 20


def lane_sensor(project: Project, lane: Lane, jobs: list[Any]) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{lane.name}_sensor",
        jobs=jobs,
        description="Requests the next file, when the feed is idle and the file is ready.",
        minimum_interval_seconds=INTERVAL_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        with suppress(OSError):
            LaneFolders(lane).make()
        seen = look(project, lane)
        watch(project, seen)
        answer = _decide(context.instance, project, seen)
        # The check is reported when its result changes, not at every tick.
        deadlines = {f.name: str(seen.overdue.get(f.name)) for f in lane.feeds if f.expect}
        known = json.loads(context.cursor or "{}")
        return dg.SensorResult(
            run_requests=[answer] if isinstance(answer, dg.RunRequest) else [],
            skip_reason=answer if isinstance(answer, str) else None,
            cursor=json.dumps(deadlines),
            asset_events=[
                dg.AssetCheckEvaluation(
                    **checks.on_time(lane, lane.feed(name), seen.overdue.get(name))
                )
                for name, state in deadlines.items()
                if known.get(name) != state
            ],
        )

    return sensor


def _next_key(seen: Look) -> str | None:
    found = seen.flight or seen.upcoming
    return found.key if found and seen.has_work else None


def _is_ready(seen: Look) -> bool:
    state = LaneFolders(seen.lane).state
    if not seen.has_work:
        if seen.lane.schedule and not seen.blocked:
            Due.clear(state)
        return False
    in_time = not seen.lane.schedule or Due.read(state) is not None
    return bool(seen.flight or (in_time and seen.upcoming and not seen.upcoming.settles_in))


def _rules_are_due(seen: Look) -> bool:
    lane, rules = seen.lane, seen.rules
    # Only a server can have been written to by another machine, and only it may be asked here.
    if lane.feeds[0].process and lane.database.file is None:
        from incoming_pipeline.runner.rules import ask

        with suppress(IncomingError):
            rules = ask(lane)
    return rules.any_due(lane.feeds[0])


def _decide(instance: dg.DagsterInstance, project: Project, seen: Look) -> dg.RunRequest | str:
    lane = seen.lane
    processing = _rules_are_due(seen)
    if seen.busy or not (processing or _is_ready(seen)):
        return seen.reason or "No file is waiting."
    key = None if processing else _next_key(seen)
    active = [record.dagster_run for record in active_runs(instance)]
    if own := [run for run in active if run.tags[FEED_TAG] == lane.name]:
        return f"Run {own[0].run_id} is under way."
    if len(active) >= project.max_parallel_feeds:
        return f"Waiting for a slot: max_parallel_feeds is {project.max_parallel_feeds}."
    last = latest_run(instance, lane.name)
    if last and last.dagster_run.status in (Status.FAILURE, Status.CANCELED):
        if seen.flight and seen.flight.run_id == last.dagster_run.run_id:
            block_failed_run(project, lane, last.dagster_run.run_id, "was cut short with its run")
            return look(project, lane).reason or "The last run failed."
        same = last.dagster_run.tags.get(PARTITION_TAG) == key
        if same and time.time() - (last.end_time or 0) < BACKOFF_SECONDS:
            return f"The last run failed, and will be tried again shortly.\n{seen.reason}"
    # Dagster remembers run keys for ever, and a name may come again.
    arrivals = [arrival.seen for arrival in seen.upcoming.arrivals] if seen.upcoming else []
    token = hashlib.sha256(f"{arrivals}{last and last.dagster_run.run_id}".encode()).hexdigest()[
        :16
    ]
    if key is None:
        return dg.RunRequest(run_key=f"process:{token}", job_name=f"{lane.name}_process")
    return _request(instance, lane, key, f"{key}:{token}")


def _request(
    instance: dg.DagsterInstance, lane: Lane, key: str, run_key: str | None
) -> dg.RunRequest:
    add_partition(instance, lane, key)
    return dg.RunRequest(
        run_key=run_key,
        partition_key=key,
        job_name=f"{lane.name}_job",
        tags={FOLLOWERS_TAG: "true"},
    )


def lane_schedule(project: Project, lane: Lane, job: Any) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=f"{lane.name}_schedule",
        job=job,
        cron_schedule=lane.schedule or "",
        execution_timezone=lane.feeds[0].timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        seen = look(project, lane)
        if key := _next_key(seen):
            return _request(context.instance, lane, key, None)
        return dg.SkipReason(seen.reason or "No file is waiting.")

    return schedule
