"""What starts runs: each lane's sensor and schedule, and one quick watcher when lanes are many."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import dagster as dg

from incoming_pipeline.config import Lane, Project
from incoming_pipeline.folders.lane import LaneFolders
from incoming_pipeline.folders.memory import Due
from incoming_pipeline.model.errors import IncomingError
from incoming_pipeline.orchestration import checks
from incoming_pipeline.orchestration.requests import IDLE, Tick, load_request, next_key
from incoming_pipeline.runner.look import Look, look
from incoming_pipeline.runner.watch import watch

# The daemon comes round every five seconds, so the quick interval means each time.
ROUND_SECONDS = 5
QUICK_SECONDS = 1
MOST_QUICK_SENSORS = 12


def needs_watcher(project: Project) -> bool:
    """Even an idle tick costs the daemon several writes, and hundreds would keep a file waiting."""
    return len(project.lanes) > MOST_QUICK_SENSORS


def _interval(project: Project, lane: Lane) -> int:
    if not needs_watcher(project):
        return QUICK_SECONDS
    # No two alike, so that they do not all fall due in one round.
    return len(project.lanes) // 2 + [*project.lanes].index(lane.name)


def _observe(project: Project, lane: Lane) -> Look:
    seen = look(project, lane)
    watch(project, seen)
    return seen


def _with_fresh_rules(seen: Look) -> Look:
    # Only a server can have been written to by another machine, and only it may be asked here.
    if seen.lane.feeds[0].process and seen.lane.database.file is None:
        from incoming_pipeline.runner.rules import ask

        with suppress(IncomingError):
            return replace(seen, rules=ask(seen.lane))
    return seen


def lane_sensor(project: Project, lane: Lane, jobs: Sequence[Any]) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{lane.name}_sensor",
        jobs=jobs,
        description="Requests the next file, when the feed is idle and the file is ready.",
        minimum_interval_seconds=_interval(project, lane),
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        with suppress(OSError):
            LaneFolders(lane).make()
        seen = _with_fresh_rules(_observe(project, lane))
        answer = Tick(project, lambda: context.instance).answer(seen)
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


def _stopped_sensors(instance: dg.DagsterInstance) -> set[str]:
    states = instance.all_instigator_state()
    return {state.instigator_name for state in states if not state.is_running}


def _waiting_since(seen: Look) -> int:
    arrivals = seen.upcoming.arrivals if seen.upcoming and not seen.flight else []
    return max((arrival.seen.ctime_ns for arrival in arrivals), default=0)


def _observe_all(project: Project) -> list[Look]:
    looks = []
    for lane in project.lanes.values():
        # A folder that cannot be read fails its own feed's sensor, and holds up no other.
        with suppress(OSError):
            looks.append(_observe(project, lane))
    return looks


def _settles_soon(looks: Sequence[Look]) -> float:
    """Seconds until the first file that will settle before the next round does, or 0."""
    free = [seen.upcoming for seen in looks if seen.has_work and not seen.busy]
    delays = [upcoming.settles_in for upcoming in free if upcoming]
    return min((delay for delay in delays if 0 < delay < ROUND_SECONDS), default=0)


def watcher(project: Project, jobs: Sequence[Any]) -> dg.SensorDefinition:
    @dg.sensor(
        name="incoming_arrivals",
        jobs=jobs,
        description="Looks at every feed in one tick, for each feed whose own sensor is on.",
        minimum_interval_seconds=QUICK_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        tick, looks = Tick(project, lambda: context.instance), _observe_all(project)
        if not any(map(tick.wants_run, looks)) and (delay := _settles_soon(looks)):
            # Otherwise the file would wait up to a whole round after it had settled.
            time.sleep(delay)
            looks = _observe_all(project)
        ready = sorted(filter(tick.wants_run, looks), key=_waiting_since)
        stopped = _stopped_sensors(context.instance) if ready else set()
        answers = [tick.answer(s) for s in ready if f"{s.lane.name}_sensor" not in stopped]
        if requests := [answer for answer in answers if isinstance(answer, dg.RunRequest)]:
            return dg.SensorResult(requests)
        blocks = [seen.blocked for seen in looks if seen.blocked]
        return dg.SensorResult(skip_reason="\n".join(blocks) or "No file can start now.")

    return sensor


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
        if key := next_key(seen):
            return load_request(context.instance, lane, key)
        # The feed that it comes after is often due at the same minute.
        if seen.upcoming and seen.upcoming.behind and not seen.blocked:
            folders = LaneFolders(lane)
            folders.make()
            Due().write(folders.state)
        return dg.SkipReason(seen.reason or IDLE)

    return schedule
