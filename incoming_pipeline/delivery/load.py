"""The third step: the rows, the ledger and users' SQL, in one transaction."""

from collections.abc import Mapping
from dataclasses import replace

from incoming_pipeline.config import Feed
from incoming_pipeline.delivery import writer
from incoming_pipeline.delivery.guards import failed_guards
from incoming_pipeline.delivery.modes import Changes
from incoming_pipeline.delivery.states import Delivery
from incoming_pipeline.delivery.validate import needs_rows, stage_claim
from incoming_pipeline.delivery.work import Work
from incoming_pipeline.model.errors import AlreadyRecorded, GuardStop
from incoming_pipeline.model.ledger import Counts, Entry
from incoming_pipeline.validation import Staged


def load(work: Work) -> None:
    if not work.staged and needs_rows(work):
        _find_staged(work)
    # Before the transaction, since some databases commit on DDL.
    for file in {file.feed.name: file for file in _to_write(work, work.staged)}.values():
        writer.ensure_table(work.database, file)
    commit(work, work.staged)


def commit(work: Work, rows: Mapping[int, writer.Rows]) -> None:
    """The transaction itself. `rows` has each delivery's, by its id."""
    database, claim = work.database, work.claim
    stops: dict[str, str] = {}

    def passes(file: writer.File, changes: Changes) -> bool:
        [delivery] = (each for each in claim.deliveries if each.id == file.entry.id)
        if file.feed.handler:
            delivery.counts = Counts(loaded=changes.inserted)
        delivery.note = "; ".join(filter(None, [changes.note, delivery.note])) or None
        failed = failed_guards(file.feed, delivery.counts, changes, replaces=bool(file.replaces))
        for guard, problem in failed.items():
            if guard not in claim.passed_guards and not claim.is_recovered:
                stops[guard] = f"{delivery.label}: {problem}."
        return not stops

    with database.transaction():
        writer.lock_tables(work)
        database.ledger.begin_all([claim.entry(delivery) for delivery in claim.deliveries])
        written = writer.write(work, _to_write(work, rows), passes=passes)
        work.require_unchanged()
        if stops:
            raise GuardStop("\n".join(stops.values()), list(stops))
        entries = [_final_entry(work, feed, d, written.get(d.id)) for feed, d, _ in work.files()]
        if not database.ledger.record_all(entries):
            raise AlreadyRecorded(f"{claim.names} is in the ledger already.")


def _final_entry(work: Work, feed: Feed, delivery: Delivery, changes: Changes | None) -> Entry:
    entry = work.claim.entry(delivery)
    if changes is None:
        return entry
    return replace(
        entry,
        rule_status="pending" if feed.is_raw else None,
        rows_inserted=changes.inserted,
        rows_updated=changes.updated,
        rows_deleted=changes.deleted,
    )


def _to_write(work: Work, rows: Mapping[int, writer.Rows]) -> list[writer.File]:
    return [
        writer.File(feed, work.claim.entry(d), path if feed.handler else rows[d.id], d.replaces)
        for feed, d, path in work.files()
        if d.outcome == "loaded"
    ]


def _find_staged(work: Work) -> None:
    """Pick up what a validation in another process left, or else validate again."""
    found = {d.id: Staged.open(work.scratch_of(d)) for d in work.claim.deliveries}
    work.staged = {id: staged for id, staged in found.items() if staged}
    if len(work.staged) < len(found):
        stage_claim(work)
