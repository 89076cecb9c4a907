"""The third step: the rows, the ledger and users' SQL, in one transaction."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from incoming_pipeline.config import Feed
from incoming_pipeline.delivery import writer
from incoming_pipeline.delivery.guards import failed_guards, too_many_removed
from incoming_pipeline.delivery.modes import Changes, Rows, instant_of, mode_of
from incoming_pipeline.delivery.seen_before import loaded_here
from incoming_pipeline.delivery.states import Delivery, mark_undone
from incoming_pipeline.delivery.validate import needs_rows, stage_claim
from incoming_pipeline.delivery.work import Work
from incoming_pipeline.folders.archives import archive_time
from incoming_pipeline.model.errors import AlreadyRecorded, GuardStop
from incoming_pipeline.model.ledger import Counts, Entry
from incoming_pipeline.model.names import shown
from incoming_pipeline.validation import Staged


def load(work: Work) -> None:
    if not work.staged and needs_rows(work):
        _find_staged(work)
    # Before the transaction, since some databases commit on DDL.
    for file in {file.feed.name: file for file in _to_write(work, work.staged)}.values():
        writer.ensure_table(work.database, file)
    commit(work, work.staged)


def commit(work: Work, rows: Mapping[int, Rows]) -> None:
    """The transaction itself. `rows` has each delivery's, by its id."""
    database, claim = work.database, work.claim
    stops: dict[str, str] = {}

    def passes(file: writer.File, changes: Changes) -> bool:
        [delivery] = (each for each in claim.deliveries if each.id == file.entry.id)
        if file.feed.handler:
            delivery.counts = Counts(loaded=changes.inserted)
        delivery.note = "; ".join(filter(None, [changes.note, delivery.note])) or None
        delivery.changed_rows = changes.changed
        if stays := _what_stays(file):
            delivery.notices = [*delivery.notices, stays]
        failed = failed_guards(file.feed, delivery.counts, replaces=bool(file.replaces))
        if problem := too_many_removed(database, file.feed, changes.changed, is_written=True):
            path = shown(shlex.quote(str(work.path_of(delivery))))
            check = f"To see which, run: incoming check {file.feed.name} {path} --diff"
            failed[f"{file.feed.name}.max_removed"] = f"{problem}.\n{check}"
        for guard, problem in failed.items():
            if guard not in claim.passed_guards and not claim.is_recovered:
                stops[guard] = f"{delivery.label}: {problem}"
        return not stops

    with database.transaction():
        writer.lock_tables(work)
        _set_instants(work)
        database.ledger.begin_all([claim.entry(delivery) for delivery in claim.deliveries])
        written = writer.write(work, _to_write(work, rows), passes=passes)
        work.require_unchanged()
        if stops:
            raise GuardStop("\n".join(stops.values()), list(stops))
        entries = [_final_entry(work, feed, d, d.id in written) for feed, d, _ in work.files()]
        if not database.ledger.record_all(entries):
            raise AlreadyRecorded(f"{claim.names} is in the ledger already.")


def _what_stays(file: writer.File) -> str | None:
    """In some modes a file does not take back all that the one which it replaces has done."""
    mode = mode_of(file.feed)
    if not file.replaces or mode.can_undo or mode.emptied(file.feed):
        return None
    return (
        f"replaces id {', '.join(map(str, file.replaces))}, whose changes stay wherever it does "
        f"not overwrite them. To take them out, run: incoming replay {file.feed.name}"
    )


def _set_instants(work: Work) -> None:
    database, now = work.database, datetime.now(UTC)
    for feed, delivery, _ in work.files():
        if delivery.outcome != "loaded" or not feed.history:
            continue
        if work.claim.is_recovered:
            arrived = archive_time(delivery.archive_name)
            delivery.valid_from = instant = instant_of(feed, delivery.name, arrived)
            # If only the ledger was restored, the table has the changes that are to load again.
            if instant and (table := database.describe(feed.table_name)):
                database.rewind(table, instant, inclusive=False)
                loaded = loaded_here(feed, database.ledger)
                later = [e.id for e in loaded if e.valid_from and e.valid_from > instant]
                mark_undone(
                    database.ledger, later, f"taken back for id {delivery.id}, as recovered"
                )
        else:
            delivery.valid_from = instant_of(feed, delivery.name, now)


def _final_entry(work: Work, feed: Feed, delivery: Delivery, is_written: bool) -> Entry:
    entry = work.claim.entry(delivery)
    delivery.committed_at = entry.loaded_at
    return replace(entry, rule_status="pending") if is_written and feed.is_raw else entry


def _to_write(work: Work, rows: Mapping[int, Rows]) -> list[writer.File]:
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
