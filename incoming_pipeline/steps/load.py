"""The rows, the ledger and users' SQL, in one transaction."""

from dataclasses import replace
from pathlib import Path

from incoming_pipeline.config import Feed
from incoming_pipeline.databases import Database
from incoming_pipeline.model.delivery import Delivery
from incoming_pipeline.model.errors import AlreadyRecorded, Refused
from incoming_pipeline.model.ledger import Counts, Entry
from incoming_pipeline.model.table import Table
from incoming_pipeline.steps import apply
from incoming_pipeline.steps.transaction import run_handler, run_statements
from incoming_pipeline.steps.validate import has_rows_to_load, stage_flight
from incoming_pipeline.steps.work import Work
from incoming_pipeline.validation import Staged


def load(work: Work) -> None:
    _find_staged(work)
    database, flight = work.link.open(), work.flight
    loading = [member for member in work.members() if member[1].outcome == "loaded"]
    tables = {
        feed.name: apply.ensure_table(database, feed, work.staged[feed.name])
        for feed, _, _ in loading
        if not feed.handler and not work.early
    }
    with work.early.transaction() if work.early else database.transaction():
        for delivery in () if work.early else flight.deliveries:
            database.ledger.begin(flight.entry(delivery, "loading"))
        for feed, delivery, path in loading:
            _load_file(work, database, feed, delivery, path, tables.get(feed.name))
        if loading:
            first = flight.entry(loading[0][1], "loading")
            run_statements(database, first, "the group's after_sql", work.lane.after_sql)
        work.require_unchanged()
        for feed, delivery, _ in work.members():
            if not database.ledger.record(_final_entry(work, feed, delivery)):
                raise AlreadyRecorded(f"{delivery.name} is in the ledger already.")


def _find_staged(work: Work) -> None:
    """Pick up what a validation in another process left, or else validate again."""
    if work.early and not work.link.is_held:
        work.early, work.staged = None, {}
    if work.staged or not has_rows_to_load(work):
        return
    found = {
        feed.name: Staged.open(work.folders.of[feed.name].work) for feed, _, _ in work.members()
    }
    work.staged = {name: staged for name, staged in found.items() if staged}
    if len(work.staged) < len(found):
        stage_flight(work)


def _load_file(
    work: Work, database: Database, feed: Feed, delivery: Delivery, path: Path, table: Table | None
) -> None:
    entry = work.flight.entry(delivery, "loading")
    run_statements(database, entry, "before_sql", feed.before_sql)
    if delivery.replaces:
        _make_way(database, feed, delivery, table or database.describe(feed.table_name))
    if work.early:
        apply.write_rejects(database, delivery.id, work.staged[feed.name])
    elif table is None:
        delivery.counts = Counts(loaded=run_handler(database, feed, entry, path))
    else:
        note = apply.write_rows(database, feed, table, delivery.id, work.staged[feed.name])
        delivery.note = "; ".join(filter(None, [note, delivery.note])) or None
    run_statements(database, entry, "after_sql", feed.after_sql)


def _make_way(database: Database, feed: Feed, delivery: Delivery, table: Table | None) -> None:
    earlier = database.ledger.find(id=tuple(delivery.replaces))
    if table is None:
        raise Refused(f"{delivery.name} cannot replace rows: there is no table {feed.table_name}.")
    if feed.mode == "append":
        apply.remove_rows(database, table, earlier)
    for entry in earlier:
        database.ledger.update(entry.id, status="undone", note=f"replaced by id {delivery.id}")


def _final_entry(work: Work, feed: Feed, delivery: Delivery) -> Entry:
    entry = work.flight.entry(delivery, delivery.outcome)
    landed = feed.is_raw and delivery.outcome == "loaded"
    return replace(entry, rule_status="pending") if landed else entry
