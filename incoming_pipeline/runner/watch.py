"""Turning what a look finds into block flags and alerts, once for each event."""

import logging
from contextlib import suppress

from incoming_pipeline.config import Lane, Project
from incoming_pipeline.folders import lock
from incoming_pipeline.folders.lane import LaneFolders
from incoming_pipeline.folders.memory import Overdue
from incoming_pipeline.model.delivery import Flight
from incoming_pipeline.model.errors import FeedBlocked
from incoming_pipeline.runner import reasons
from incoming_pipeline.runner.alerts import alert
from incoming_pipeline.runner.deadlines import overdue_reason
from incoming_pipeline.runner.logs import log
from incoming_pipeline.runner.look import Look, stop_reason


def announce_block(project: Project, lane: Lane, reason: str, **tags: object) -> None:
    log(logging.WARNING, reason, feed=lane.name, outcome="blocked", **tags)
    alert(project, lane, "is blocked", reason)


def flag_stop(project: Project, folders: LaneFolders) -> str | None:
    """Under the lock: why the lane is stopped. Writes the flag that a dead runner could not."""
    reason = stop_reason(folders, folders.flight())
    if reason and not folders.block_reason():
        folders.clear_temporaries()
        with suppress(OSError):
            folders.block(reason)
            announce_block(project, folders.lane, reason)
    return reason


def block_failed_run(project: Project, lane: Lane, run_id: str, what_happened: str) -> None:
    """Block the lane only if this run still owns its flight, so as never to undo a `retry`."""
    folders = LaneFolders(lane)

    def owned() -> Flight | None:
        flight = folders.flight()
        return flight if flight and flight.run_id == run_id and flight.hold != "failed" else None

    with suppress(BlockingIOError, FeedBlocked):
        if owned():
            with folders.locked(wait=False):
                if flight := owned():
                    flight.hold = "failed"
                    flight.reason = reasons.interrupted(lane.name, flight, what_happened)
                    folders.save(flight)
                    flag_stop(project, folders)


def watch(project: Project, seen: Look) -> None:
    folders = LaneFolders(seen.lane)
    unflagged = seen.blocked and not folders.block_reason()
    untold = {
        name: deadline
        for name, deadline in seen.overdue.items()
        if Overdue.read(folders.of[name].state) != Overdue(deadline=deadline)
    }
    if not unflagged and not untold:
        return
    with suppress(OSError, FeedBlocked), folders.locked(wait=False):
        flag_stop(project, folders)
        for name, deadline in untold.items():
            note, state = Overdue(deadline=deadline), folders.of[name].state
            if Overdue.read(state) != note:
                note.write(state)
                reason = overdue_reason(seen.lane.feed(name), seen.lane.name, deadline)
                log(logging.WARNING, reason, feed=name, outcome="overdue")
                alert(project, seen.lane, "is overdue", reason)


def is_abandoned(lane: Lane, run_id: str, *, silent: bool) -> bool:
    """Whether a run that has not reported its end is dead, going by the locks it would hold."""
    folders = LaneFolders(lane)
    with folders.peek() as busy, lock.peek(folders.rules_lock) as processing:
        try:
            flight = folders.flight()
        except FeedBlocked:
            flight = None
    owner = flight.run_id if flight and flight.hold == "running" else None
    return not busy and (owner == run_id or (silent and not processing))
