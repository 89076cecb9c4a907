"""What starts runs: each feed's sensor and schedule, and one quick sensor when feeds are many."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import dagster as dg

from incoming_pipeline.commands.process import read_rules
from incoming_pipeline.config import FeedGroup, Project
from incoming_pipeline.folders.group import GroupFolders
from incoming_pipeline.folders.notes import ScheduledLoad
from incoming_pipeline.model.errors import IncomingError
from incoming_pipeline.orchestration import checks
from incoming_pipeline.orchestration.requests import IDLE, Tick, load_request
from incoming_pipeline.status.feed_state import FeedState, feed_state
from incoming_pipeline.status.watch import watch

# The daemon comes round every five seconds, so the quick interval means each time.
ROUND_SECONDS = 5
QUICK_SECONDS = 1
MOST_QUICK_SENSORS = 12


def needs_watcher(project: Project) -> bool:
    """Even an idle tick costs the daemon several writes, and hundreds would keep a file waiting."""
    return len(project.groups) > MOST_QUICK_SENSORS


def _interval(project: Project, group: FeedGroup) -> int:
    if not needs_watcher(project):
        return QUICK_SECONDS
    # No two alike, so that they do not all fall due in one round.
    return len(project.groups) // 2 + [*project.groups].index(group.name)


def _with_fresh_rules(state: FeedState) -> FeedState:
    # Only a server can have been written to by another machine, and only it may be asked here.
    if state.group.feeds[0].process and state.group.database.file is None:
        with suppress(IncomingError):
            return replace(state, rules=read_rules(state.group))
    return state


def group_sensor(project: Project, group: FeedGroup, jobs: Sequence[Any]) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{group.name}_sensor",
        jobs=jobs,
        description="Requests the next file, when the feed is idle and the file is ready.",
        minimum_interval_seconds=_interval(project, group),
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        with suppress(OSError):
            GroupFolders(group).make()
        state = _with_fresh_rules(watch(project, group))
        answer = Tick(project, lambda: context.instance).answer(state)
        # The check is reported when its result changes, not at every tick.
        deadlines = {f.name: str(state.overdue.get(f.name)) for f in group.feeds if f.expect}
        known = json.loads(context.cursor or "{}")
        return dg.SensorResult(
            run_requests=[answer] if isinstance(answer, dg.RunRequest) else [],
            skip_reason=answer if isinstance(answer, str) else None,
            cursor=json.dumps(deadlines),
            asset_events=[
                dg.AssetCheckEvaluation(
                    **checks.on_time(group, group.feed(name), state.overdue.get(name))
                )
                for name, missed in deadlines.items()
                if known.get(name) != missed
            ],
        )

    return sensor


def _stopped_sensors(instance: dg.DagsterInstance) -> set[str]:
    states = instance.all_instigator_state()
    return {state.instigator_name for state in states if not state.is_running}


def _waiting_since(state: FeedState) -> int:
    arrivals = state.upcoming.arrivals if state.upcoming and not state.claim else []
    return max((arrival.seen.ctime_ns for arrival in arrivals), default=0)


def _observe_all(project: Project) -> list[FeedState]:
    states = []
    for group in project.groups.values():
        # A folder that cannot be read fails its own feed's sensor, and holds up no other.
        with suppress(OSError):
            states.append(watch(project, group))
    return states


def _settles_soon(states: Sequence[FeedState]) -> float:
    """Seconds until the first file that will settle before the next round does, or 0."""
    free = [state.upcoming for state in states if state.next_key and not state.busy]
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
        tick, states = Tick(project, lambda: context.instance), _observe_all(project)
        if not any(map(tick.wants_run, states)) and (delay := _settles_soon(states)):
            # Otherwise the file would wait up to a whole round after it had settled.
            time.sleep(delay)
            states = _observe_all(project)
        ready = sorted(filter(tick.wants_run, states), key=_waiting_since)
        stopped = _stopped_sensors(context.instance) if ready else set()
        answers = [tick.answer(s) for s in ready if f"{s.group.name}_sensor" not in stopped]
        if requests := [answer for answer in answers if isinstance(answer, dg.RunRequest)]:
            return dg.SensorResult(requests)
        blocks = [state.blocked for state in states if state.blocked]
        return dg.SensorResult(skip_reason="\n".join(blocks) or "No file can start now.")

    return sensor


def group_schedule(project: Project, group: FeedGroup, job: Any) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=f"{group.name}_schedule",
        job=job,
        cron_schedule=group.schedule or "",
        execution_timezone=group.feeds[0].timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        state = feed_state(project, group)
        if key := state.next_key:
            return load_request(context.instance, group, key)
        # The feed that it comes after is often due at the same minute.
        if state.upcoming and state.upcoming.behind and not state.blocked:
            folders = GroupFolders(group)
            folders.make()
            ScheduledLoad().write(folders.state)
        return dg.SkipReason(state.reason or IDLE)

    return schedule
