"""What happens to a flight whose step has failed."""

import logging
from contextlib import suppress
from pathlib import Path

from incoming_pipeline.config import Project
from incoming_pipeline.folders import atomic
from incoming_pipeline.model.delivery import Delivery, Step
from incoming_pipeline.model.errors import (
    CommittedMidway,
    FeedBlocked,
    FileFault,
    FileSetAside,
    IncomingError,
)
from incoming_pipeline.model.ledger import Counts
from incoming_pipeline.runner import reasons, remember
from incoming_pipeline.runner.alerts import alert
from incoming_pipeline.runner.logs import log
from incoming_pipeline.runner.watch import announce_block
from incoming_pipeline.steps.archive import archive, mark_for_error
from incoming_pipeline.steps.work import Work

REJECTS_KEPT_OF_A_FAILED_FILE = 1000
_CHANGED = "changed after its commit"


def fail(project: Project, work: Work, error: BaseException) -> IncomingError:
    """Set the file aside or block the lane, and return the error that says which."""
    rejects: list[Path] = []
    work.link.close()
    if isinstance(error, FileFault):
        try:
            rejects = _write_rejects(work)
            if work.lane.feeds[0].on_failure == "continue":
                return _set_aside(project, work, error, rejects)
        except (OSError, IncomingError) as second:
            error = second
    flight = work.flight
    reason = project.redact(reasons.failed(work.lane.name, flight, error, rejects))
    if not isinstance(error, FileFault):
        work.staged.clear()
        work.folders.clear_temporaries()
    flight.hold, flight.reason = "failed", reason
    # If neither can be written, the flight stays `running`, which blocks the lane just as well.
    with suppress(OSError):
        work.save()
    with suppress(OSError):
        work.folders.block(reason)
    if flight.done < Step.LOAD and not isinstance(error, CommittedMidway):
        with suppress(OSError, IncomingError):
            _record_failure(work, project.redact(reasons.cause(flight, error)))
    work.link.close()
    work.folders.clear_work()
    announce_block(project, work.lane, reason, file=flight.names, run=flight.run_id)
    return FeedBlocked(reason)


def _write_rejects(work: Work) -> list[Path]:
    paths = []
    for feed, delivery, _ in work.members():
        staged = work.staged.get(feed.name)
        if staged and staged.fault and staged.counts.rejected:
            folder = work.folders.of[feed.name].error
            delivery.rejects_name = atomic.free_name(folder, delivery.name, ".rejects.csv")
            # Recorded first, so that `retry` can delete it after any interruption.
            work.save()
            with atomic.writing(folder / delivery.rejects_name) as file:
                staged.write_rejects_csv(file)
            paths.append(folder / delivery.rejects_name)
    return paths


def not_loaded(delivery: Delivery) -> None:
    """Count a file's good records as skipped, so that its counts still add up."""
    counts = delivery.counts
    delivery.counts = Counts(0, counts.rejected, counts.loaded + counts.skipped)


def _record_failure(work: Work, note: str) -> None:
    database = work.link.open()
    with database.transaction():
        for feed, delivery, _ in work.members():
            known = database.ledger.get(delivery.id)
            if delivery.restored or (known and known.status != "failed"):
                continue
            not_loaded(delivery)
            delivery.note = note
            staged = work.staged.get(feed.name)
            if database.ledger.record(work.flight.entry(delivery, "failed")) and staged:
                first = next(staged.rejects(), None)
                kept = [] if first is None else [first.head(REJECTS_KEPT_OF_A_FAILED_FILE)]
                database.ledger.put_rejects(delivery.id, kept)


def _set_aside(project: Project, work: Work, error: FileFault, rejects: list[Path]) -> FileSetAside:
    flight, lane = work.flight, work.lane
    [delivery] = flight.deliveries
    _record_failure(work, project.redact(reasons.cause(flight, error)))
    delivery.outcome = "failed"
    mark_for_error(work, [delivery])
    archive(work)
    remember.land(work.folders, flight)
    kept = work.folders.of[delivery.feed].error / str(delivery.error_name)
    message = project.redact(reasons.set_aside(lane.name, flight, error, [kept, *rejects]))
    log(
        logging.WARNING,
        message,
        feed=lane.name,
        file=delivery.name,
        run=flight.run_id,
        outcome="set aside",
    )
    alert(project, lane, "set a file aside", message)
    return FileSetAside(message)


def has_changed(delivery: Delivery) -> bool:
    return (delivery.note or "").startswith(_CHANGED)


def block_changed(project: Project, work: Work, changed: list[Delivery]) -> FeedBlocked:
    """A file that grew after its commit is not what the ledger describes, so it goes to Error."""
    mark_for_error(work, [delivery for delivery in changed if not delivery.error_name])
    for delivery in changed:
        archived = (work.folders.of[delivery.feed].archive / delivery.archive_name).exists()
        work.link.open().ledger.update(
            delivery.id,
            archive_name=delivery.archive_name if archived else None,
            note=f"{_CHANGED}, and is now Error/{delivery.error_name}",
        )
    archive(work)
    appends = all(feed.mode == "append" for feed in work.lane.feeds)
    reason = reasons.changed_after_commit(work.lane.name, changed[0], appends=appends)
    work.folders.block(reason)
    remember.land(work.folders, work.flight)
    announce_block(project, work.lane, reason, file=changed[0].name, run=work.flight.run_id)
    return FeedBlocked(reason)
