"""The third step: the rows, the ledger and users' SQL, in one transaction."""

from collections.abc import Mapping
from dataclasses import replace

from incoming_pipeline.delivery import writer
from incoming_pipeline.delivery.validate import needs_rows, stage_claim
from incoming_pipeline.delivery.work import Work
from incoming_pipeline.model.errors import AlreadyRecorded
from incoming_pipeline.model.ledger import Counts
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
    with database.transaction():
        database.ledger.begin_all([claim.entry(delivery) for delivery in claim.deliveries])
        written = writer.write(database, work.group, _to_write(work, rows))
        work.require_unchanged()
        entries = []
        for feed, delivery, _ in work.files():
            if changes := written.get(delivery.id):
                if feed.handler:
                    delivery.counts = Counts(loaded=changes.inserted)
                delivery.note = "; ".join(filter(None, [changes.note, delivery.note])) or None
            awaits_rule = feed.is_raw and delivery.outcome == "loaded"
            entry = claim.entry(delivery)
            entries.append(replace(entry, rule_status="pending") if awaits_rule else entry)
        if not database.ledger.record_all(entries):
            raise AlreadyRecorded(f"{claim.names} is in the ledger already.")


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
