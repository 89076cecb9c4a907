"""Which run a lane needs now, or why it needs none."""

import hashlib
import time
from collections.abc import Callable
from functools import cached_property

import dagster as dg

from incoming_pipeline.config import Lane, Project
from incoming_pipeline.folders.lane import LaneFolders
from incoming_pipeline.folders.memory import Due
from incoming_pipeline.orchestration.names import FEED_TAG, FOLLOWERS_TAG, PARTITION_TAG
from incoming_pipeline.orchestration.partitions import add_partition
from incoming_pipeline.orchestration.runs import FAILED, is_silent, latest_run, unfinished
from incoming_pipeline.runner.look import Look, look
from incoming_pipeline.runner.watch import block_failed_run

BACKOFF_SECONDS = 20
IDLE = "No file is waiting."


def next_key(seen: Look) -> str | None:
    found = seen.flight or seen.upcoming
    return found.key if found and seen.has_work else None


def load_request(
    instance: dg.DagsterInstance, lane: Lane, key: str, run_key: str | None = None
) -> dg.RunRequest:
    add_partition(instance, lane, key)
    return dg.RunRequest(
        run_key=run_key,
        partition_key=key,
        job_name=f"{lane.name}_job",
        tags={FOLLOWERS_TAG: "true"},
    )


def _is_ready(seen: Look) -> bool:
    state, upcoming = LaneFolders(seen.lane).state, seen.upcoming
    if not seen.has_work:
        if seen.lane.schedule and not seen.blocked and not (upcoming and upcoming.behind):
            Due.clear(state)
        return False
    in_time = not seen.lane.schedule or Due.read(state) is not None
    return bool(seen.flight or (in_time and upcoming and not upcoming.settles_in))


class Tick:
    """One evaluation of a sensor. Opening the instance is dear, so idle lanes never do."""

    def __init__(self, project: Project, instance: Callable[[], dg.DagsterInstance]) -> None:
        self._project, self._instance = project, instance

    @cached_property
    def _slots(self) -> list[str]:
        """The lane of each run that is under way, or that this tick has requested."""
        tagged = [record.dagster_run.tags.get(FEED_TAG) for record in unfinished(self._instance())]
        return [name for name in tagged if name and name in self._project.lanes]

    def wants_run(self, seen: Look) -> bool:
        if seen.busy or seen.blocked:
            return False
        return _is_ready(seen) or seen.rules.any_due(seen.lane.feeds[0])

    def answer(self, seen: Look) -> dg.RunRequest | str:
        if not self.wants_run(seen):
            return seen.reason or IDLE
        lane, limit = seen.lane, self._project.max_parallel_feeds
        if lane.name in self._slots:
            return "A run is under way."
        if reason := self._left_to_its_run(seen):
            return reason
        if len(self._slots) >= limit:
            return f"Waiting for a slot: max_parallel_feeds is {limit}."
        request = self._request(seen)
        if isinstance(request, dg.RunRequest):
            self._slots.append(lane.name)
        return request

    def _left_to_its_run(self, seen: Look) -> str | None:
        """A flight is parked between two steps, and also when its run was stopped there."""
        run_id = seen.flight and seen.flight.run_id
        record = self._instance().get_run_record_by_id(run_id) if run_id else None
        if record is None:
            return None
        run = record.dagster_run
        if run.status in FAILED:
            block_failed_run(self._project, seen.lane, run.run_id, FAILED[run.status])
            return look(self._project, seen.lane).reason or IDLE
        if run.is_finished or is_silent(self._instance(), record):
            return None
        return "A run is under way."

    def _request(self, seen: Look) -> dg.RunRequest | str:
        lane = seen.lane
        key = None if seen.rules.any_due(lane.feeds[0]) else next_key(seen)
        last = latest_run(self._instance(), lane.name)
        if last and last.dagster_run.status in FAILED:
            same = last.dagster_run.tags.get(PARTITION_TAG) == key
            if same and time.time() - (last.end_time or 0) < BACKOFF_SECONDS:
                return f"The last run failed, and will be tried again shortly.\n{seen.reason}"
        # Dagster remembers run keys for ever, and a name may come again.
        arrivals = [arrival.seen for arrival in seen.upcoming.arrivals] if seen.upcoming else []
        state = f"{lane.name}{arrivals}{last and last.dagster_run.run_id}"
        token = hashlib.sha256(state.encode()).hexdigest()[:16]
        if key is None:
            return dg.RunRequest(run_key=f"process:{token}", job_name=f"{lane.name}_process")
        return load_request(self._instance(), lane, key, f"{key}:{token}")
