"""`retry` and `skip`: the ways out of a block."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from incoming_pipeline.config import Lane, Project
from incoming_pipeline.folders import atomic
from incoming_pipeline.folders.content import fingerprint, sha256
from incoming_pipeline.folders.lane import LaneFolders
from incoming_pipeline.model.delivery import Delivery, Step
from incoming_pipeline.model.errors import ConfigError, FeedBlocked, Refused
from incoming_pipeline.model.keys import base_key
from incoming_pipeline.model.ledger import Counts, Entry
from incoming_pipeline.model.table import FILE_ID
from incoming_pipeline.runner import failure, reasons, remember, strays
from incoming_pipeline.runner.alerts import alert
from incoming_pipeline.runner.correction import correct, member_for
from incoming_pipeline.runner.logs import log
from incoming_pipeline.runner.look import stop_reason
from incoming_pipeline.runner.rules import release_rules
from incoming_pipeline.steps.archive import archive, mark_for_error
from incoming_pipeline.steps.claim import new_flight, take_from_input
from incoming_pipeline.steps.sets import absent_members
from incoming_pipeline.steps.work import Link, Work


@contextmanager
def attending(lane: Lane) -> Iterator[tuple[LaneFolders, Link]]:
    """A lane's lock and connection, for a person's command."""
    folders, link = LaneFolders(lane), Link(lane.database)
    with folders.locked():
        try:
            yield folders, link
        finally:
            link.close()


def retry(
    project: Project, name: str, *, force: bool = False, corrected: Path | None = None
) -> None:
    """Unblock, leaving the flight parked at the step where the ledger says that it stands."""
    lane = project.lane(name)
    if corrected and not corrected.is_file():
        raise ConfigError(f"There is no file {corrected}.")
    with attending(lane) as (folders, link):
        flight = folders.flight() or strays.recall(folders, link)
        if corrected and not flight:
            raise Refused(
                f"{name} has no file to replace. Run: incoming deliver {name} {corrected}"
            )
        if lane.feeds[0].process:
            release_rules(lane, link.open(), force=force)
        if not stop_reason(folders, flight) and not corrected:
            return
        folders.clear_temporaries()
        if flight:
            _resume(project, Work(lane, folders, link, flight), name, force, corrected)
        else:
            strays.return_to_input(folders)
        folders.unblock()
        log(logging.INFO, f"{lane.name} is unblocked by retry", feed=lane.name)


def skip(project: Project, name: str, reason: str) -> list[str]:
    """Give up on the blocking file. Returns what was done, a line for each file."""
    lane = project.lane(name)
    with attending(lane) as (folders, link):
        flight = folders.flight() or strays.recall(folders, link)
        if not stop_reason(folders, flight):
            raise Refused(f"{lane.name} is not blocked, so there is nothing to skip.")
        folders.clear_temporaries()
        lines = give_up(project, Work(lane, folders, link, flight), reason) if flight else []
        for stray in [] if flight else strays.strays(folders):
            remember.rebuild(folders, link.open().ledger)
            own = new_flight(folders.keys.next(base_key(stray.path.name)), [stray], link.open())
            lines += give_up(project, Work(lane, folders, link, own), reason)
        folders.unblock()
    return lines


def give_up(project: Project, work: Work, reason: str) -> list[str]:
    flight, entries = work.flight, _ask_ledger(work)
    if _has_committed(work, entries):
        _adopt(work, entries)
    else:
        _record_skip(work, entries, reason)
    _finish(project, work)
    lines = [_whereabouts(work, delivery) for delivery in flight.deliveries]
    log(logging.INFO, f"skipped {flight.names}: {reason}", feed=work.lane.name, file=flight.names)
    if any(delivery.error_name for delivery in flight.deliveries):
        alert(project, work.lane, "set a file aside", "\n".join([*lines, f"Reason: {reason}"]))
    return lines


def _record_skip(work: Work, entries: dict[int, Entry], reason: str) -> None:
    flight, database = work.flight, work.link.open()
    midway = _midway(entries)
    _withdraw(work, midway)
    _drop_restored(work)
    take_from_input(work)
    for _, delivery, path in work.members():
        failure.not_loaded(delivery)
        delivery.outcome = "skipped"
        delivery.note = f"{reason} (its SQL committed midway)" if midway else reason
        if path.exists():
            delivery.fingerprint, delivery.sha256 = fingerprint(path), sha256(path)
    mark_for_error(work, [delivery for _, delivery, path in work.members() if path.exists()])
    with database.transaction():
        for delivery in flight.deliveries:
            # Not even a file that has vanished is going to have an archive.
            entry = replace(flight.entry(delivery, "skipped"), archive_name=None)
            if not database.ledger.record(entry):
                raise Refused(f"{delivery.name} has just committed. Run the command again.")


def _whereabouts(work: Work, delivery: Delivery) -> str:
    if delivery.error_name:
        error = work.folders.of[delivery.feed].error
        return f"{delivery.feed}: {delivery.name} is set aside as {error / delivery.error_name}"
    if delivery.outcome == "skipped":
        return f"{delivery.feed}: {delivery.name} is skipped"
    return f"{delivery.feed}: {delivery.name} had committed, so it is archived"


def _finish(project: Project, work: Work) -> None:
    moved = [d for d in work.flight.deliveries if d.error_name and failure.has_changed(d)]
    if changed := [*moved, *archive(work)]:
        raise failure.block_changed(project, work, changed)
    remember.land(work.folders, work.flight)


def _ask_ledger(work: Work) -> dict[int, Entry]:
    ledger, entries = work.link.open().ledger, {}
    for delivery in work.flight.deliveries:
        entry = ledger.get(delivery.id)
        if entry and (entry.feed, entry.partition_key) != (delivery.feed, work.flight.key):
            # The database was swapped or restored, and has given this id to another file.
            delivery.id = ledger.allocate(1)
        elif entry:
            entries[entry.id] = entry
    return entries


def _has_committed(work: Work, entries: dict[int, Entry]) -> bool:
    found = [entries.get(delivery.id) for delivery in work.flight.deliveries]
    return all(entry and entry.status not in ("failed", "loading") for entry in found)


def _midway(entries: dict[int, Entry]) -> list[Entry]:
    return [entry for entry in entries.values() if entry.status == "loading"]


def _adopt(work: Work, entries: dict[int, Entry]) -> None:
    work.flight.done = Step.LOAD
    for _, delivery, path in work.members():
        entry = entries[delivery.id]
        delivery.outcome, delivery.note, delivery.original = entry.status, entry.note, None
        delivery.counts = Counts(entry.rows_loaded, entry.rows_rejected, entry.rows_skipped)
        # Unless a person has set it aside, its bytes decide again where it goes.
        if path.exists() and (entry.archive_name or failure.has_changed(delivery)):
            delivery.error_name = None


def _resume(project: Project, work: Work, name: str, force: bool, corrected: Path | None) -> None:
    flight, entries = work.flight, _ask_ledger(work)
    committed = _has_committed(work, entries)
    if committed or all(d.error_name and not path.exists() for _, d, path in work.members()):
        if corrected:
            raise Refused(
                f"{flight.names} is past replacing. To finish it, run: {reasons.retry(name)}"
            )
        if committed:
            _adopt(work, entries)
        if any(delivery.error_name for delivery in flight.deliveries):
            _finish(project, work)
            return
    else:
        wrong = member_for(work, name, corrected) if corrected else None
        _forget_attempt(work, entries, force=force)
        if corrected and wrong:
            correct(work, wrong, corrected)
        elif absent_members(work):
            _disband(work)
            return
    # An interruption does not take back what a person has decided.
    flight.forced = force or (flight.forced and flight.hold != "failed" and not corrected)
    flight.hold, flight.reason, flight.run_id = "parked", None, None
    work.save()


def _forget_attempt(work: Work, entries: dict[int, Entry], *, force: bool) -> None:
    flight, midway = work.flight, _midway(entries)
    if midway and not force:
        reason = reasons.midway(work.lane.name, flight)
        work.folders.block(reason)
        raise FeedBlocked(reason)
    _withdraw(work, midway)
    _drop_restored(work)
    flight.done = Step.NONE
    for feed, delivery, _ in work.members():
        error = work.folders.of[feed.name].error
        if delivery.rejects_name:
            (error / delivery.rejects_name).unlink(missing_ok=True)
        if delivery.original and not (error / delivery.original).exists():
            delivery.original = None
        delivery.outcome, delivery.counts, delivery.replaces = "loaded", Counts(), []
        delivery.fingerprint = delivery.note = delivery.error_name = delivery.rejects_name = None
        delivery.file_time = feed.date_of(delivery.disk_name)
        delivery.file_number = feed.number_of(delivery.disk_name)


def _withdraw(work: Work, midway: list[Entry]) -> None:
    """Take back the appended rows that users' SQL committed, or a second load would double them."""
    database = work.link.open()
    feeds = [work.lane.feed(entry.feed) for entry in midway]
    tables = [database.describe(f.table_name) if f.mode == "append" else None for f in feeds]
    with database.transaction():
        for entry, table in zip(midway, tables, strict=True):
            taken = database.ledger.update(entry.id, only_if={"status": "loading"}, status="failed")
            if taken and table and table.column(FILE_ID):
                database.delete(table, [entry.id])


def _drop_restored(work: Work) -> None:
    """They are copies of archives, and are made again if the set is forced again."""
    for delivery in [delivery for delivery in work.flight.deliveries if delivery.restored]:
        atomic.remove(work.folders.path_of(delivery))
        work.flight.deliveries.remove(delivery)


def _disband(work: Work) -> None:
    """Put an incomplete set back, to wait for its other members."""
    work.folders.land()
    remember.rebuild(work.folders, work.link.open().ledger)
    strays.return_to_input(work.folders)
