"""`retry` and `skip`: the ways out of a block."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from incoming_pipeline.config import Lane, Project
from incoming_pipeline.config.feed import name_matches
from incoming_pipeline.folders import atomic
from incoming_pipeline.folders.archives import new_archive_name
from incoming_pipeline.folders.content import sha256
from incoming_pipeline.folders.lane import LaneFolders
from incoming_pipeline.folders.names import is_packed, split_ending
from incoming_pipeline.model.delivery import Delivery, Flight, Step, printable, quote_name
from incoming_pipeline.model.errors import ConfigError, FeedBlocked, Refused
from incoming_pipeline.model.ledger import Counts, Entry
from incoming_pipeline.runner import failure, reasons, remember
from incoming_pipeline.runner.alerts import alert
from incoming_pipeline.runner.logs import log
from incoming_pipeline.runner.look import stop_reason
from incoming_pipeline.runner.rules import release_rules
from incoming_pipeline.steps.archive import archive, mark_for_error, name_in_error
from incoming_pipeline.steps.claim import take_from_input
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
        flight = folders.flight()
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
            _resume(Work(lane, folders, link, flight), name, force, corrected)
        else:
            _return_strays(folders)
        folders.unblock()
        log(logging.INFO, f"{lane.name} is unblocked by retry", feed=lane.name)


def skip(project: Project, name: str, reason: str) -> list[str]:
    """Give up on the blocking file. Returns what was done, a line for each file."""
    lane = project.lane(name)
    with attending(lane) as (folders, link):
        flight = folders.flight()
        if not stop_reason(folders, flight):
            raise Refused(f"{lane.name} is not blocked, so there is nothing to skip.")
        folders.clear_temporaries()
        if flight is None:
            lines = [_stray_to_error(path) for path in folders.in_process()]
        else:
            lines = give_up(project, Work(lane, folders, link, flight), reason)
        folders.unblock()
    return lines


def give_up(project: Project, work: Work, reason: str) -> list[str]:
    flight, database = work.flight, work.link.open()
    entries = _ask_ledger(work)
    if not _has_committed(entries):
        _drop_restored(work, "skipped")
        take_from_input(work)
        for delivery in flight.deliveries:
            failure.not_loaded(delivery)
            midway = delivery.id in entries and entries[delivery.id].status == "loading"
            delivery.outcome = "skipped"
            delivery.note = f"{reason} (its SQL committed midway)" if midway else reason
        mark_for_error(work, [d for d in flight.deliveries if work.folders.path_of(d).exists()])
        with database.transaction():
            for delivery in flight.deliveries:
                if not database.ledger.record(flight.entry(delivery, "skipped")):
                    raise Refused(f"{delivery.name} has just committed. Run the command again.")
    else:
        _adopt(flight, entries)
    _finish(project, work)
    lines = [_whereabouts(work, delivery) for delivery in flight.deliveries]
    log(logging.INFO, f"skipped {flight.names}: {reason}", feed=work.lane.name, file=flight.names)
    if any(delivery.error_name for delivery in flight.deliveries):
        alert(project, work.lane, "set a file aside", "\n".join([*lines, f"Reason: {reason}"]))
    return lines


def _whereabouts(work: Work, delivery: Delivery) -> str:
    if delivery.error_name:
        error = work.folders.of[delivery.feed].error
        return f"{delivery.feed}: {delivery.name} is set aside as {error / delivery.error_name}"
    if delivery.outcome == "skipped":
        return f"{delivery.feed}: {delivery.name} is skipped"
    return f"{delivery.feed}: {delivery.name} had committed, so it is archived"


def _finish(project: Project, work: Work) -> None:
    if changed := archive(work):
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


def _has_committed(entries: dict[int, Entry]) -> bool:
    return any(entry.status not in ("failed", "loading") for entry in entries.values())


def _adopt(flight: Flight, entries: dict[int, Entry]) -> None:
    flight.done = Step.LOAD
    for delivery in flight.deliveries:
        entry = entries[delivery.id]
        delivery.outcome, delivery.note, delivery.original = entry.status, entry.note, None
        delivery.counts = Counts(entry.rows_loaded, entry.rows_rejected, entry.rows_skipped)


def _resume(work: Work, name: str, force: bool, corrected: Path | None) -> None:
    flight, entries = work.flight, _ask_ledger(work)
    gone = all(d.error_name and not path.exists() for _, d, path in work.members())
    if _has_committed(entries) or gone:
        if corrected:
            raise Refused(
                f"{flight.names} is past replacing. To finish it, run: {reasons.retry(name)}"
            )
        if not gone:
            _adopt(flight, entries)
        if gone or all(delivery.error_name for delivery in flight.deliveries):
            archive(work)
            remember.land(work.folders, flight)
            return
    else:
        _forget_attempt(work, entries, force=force)
        if corrected:
            _replace(work, _member_for(work, name, corrected), corrected)
    flight.hold, flight.reason, flight.run_id, flight.forced = "parked", None, None, force
    work.save()


def _forget_attempt(work: Work, entries: dict[int, Entry], *, force: bool) -> None:
    flight, name = work.flight, work.lane.name
    midway = [entry for entry in entries.values() if entry.status == "loading"]
    if midway and not force:
        raise FeedBlocked(
            f"{name} is blocked: SQL committed midway through the load of {flight.names}.\n"
            + reasons.after_midway(name)
        )
    for entry in midway:
        work.link.open().ledger.update(entry.id, only_if={"status": "loading"}, status="failed")
    _drop_restored(work, "failed")
    flight.done = Step.NONE
    for delivery in flight.deliveries:
        if delivery.rejects_name:
            (work.folders.of[delivery.feed].error / delivery.rejects_name).unlink(missing_ok=True)
        delivery.outcome, delivery.counts, delivery.replaces = "loaded", Counts(), []
        delivery.fingerprint = delivery.note = delivery.error_name = delivery.rejects_name = None


def _drop_restored(work: Work, status: str) -> None:
    """They are copies of archives, and are made again if the set is forced again."""
    for delivery in [delivery for delivery in work.flight.deliveries if delivery.restored]:
        work.link.open().ledger.update(delivery.id, only_if={"status": "loading"}, status=status)
        atomic.remove(work.folders.path_of(delivery))
        work.flight.deliveries.remove(delivery)


def _member_for(work: Work, name: str, corrected: Path) -> Delivery:
    members = work.members()
    named = [d for feed, d, _ in members if feed.name == name]
    matching = [d for feed, d, _ in members if name_matches(corrected.name, feed.pattern)]
    if len(named or matching) != 1:
        names = ", ".join(feed.name for feed, _, _ in members)
        raise ConfigError(
            f"Whose file is it? Run: incoming retry FEED --with FILE, for one of: {names}"
        )
    return (named or matching)[0]


def _replace(work: Work, delivery: Delivery, corrected: Path) -> None:
    """The corrected file takes the original's name, which may hold its date or number."""
    folders, path = work.folders.of[delivery.feed], work.folders.path_of(delivery)
    take_from_input(work)
    delivery.sha256 = delivery.sha256 or sha256(corrected)
    temporary = atomic.temporary_in(folders.process)
    with corrected.open("rb") as source, atomic.synced(temporary) as file:
        shutil.copyfileobj(source, file)
    if path.exists():
        delivery.original = name_in_error(work, delivery)
        atomic.move(path, folders.error / delivery.original)
    stem, ending = split_ending(delivery.disk_name)
    # An extension that says how to read the file goes with the bytes.
    if is_packed(delivery.disk_name) or is_packed(corrected.name):
        ending = split_ending(corrected.name)[1]
    name = stem + ending
    delivery.quoted_name = quote_name(name)
    delivery.archive_name = new_archive_name(work.lane.feed(delivery.feed), printable(name))
    work.save()
    atomic.move(temporary, work.folders.path_of(delivery))


def _return_strays(folders: LaneFolders) -> None:
    for path in folders.in_process():
        target = path.parent.with_name("Input") / path.name
        if os.path.lexists(target):
            raise Refused(
                f"{printable(path.name)} is in both Process and Input. To set the first aside, "
                f'run: incoming skip {folders.lane.name} --reason "..."'
            )
        atomic.move(path, target)


def _stray_to_error(path: Path) -> str:
    folder = path.parent.with_name("Error")
    target = folder / atomic.free_name(folder, *split_ending(printable(path.name)))
    atomic.move(path, target)
    return f"{printable(path.name)} is set aside as {target}"
