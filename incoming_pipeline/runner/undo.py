"""`undo`: removing one delivery's rows, in one transaction."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from incoming_pipeline.config import Feed, Lane, Project
from incoming_pipeline.databases import Database
from incoming_pipeline.folders.archives import unpack
from incoming_pipeline.folders.lane import LaneFolders
from incoming_pipeline.model.errors import Refused
from incoming_pipeline.model.ledger import Entry
from incoming_pipeline.model.table import Table
from incoming_pipeline.runner import reasons, remember
from incoming_pipeline.runner.history import pick
from incoming_pipeline.runner.logs import log
from incoming_pipeline.runner.recovery import attending
from incoming_pipeline.steps import apply
from incoming_pipeline.steps.work import Link

Confirm = Callable[[str], None]
"""Shown what is about to change. It raises to call it off."""


@contextmanager
def at_rest(lane: Lane) -> Iterator[tuple[LaneFolders, Link]]:
    in_flight = Refused(f"{lane.name} has a file in flight. Finish it: {reasons.retry(lane.name)}")
    if LaneFolders(lane).flight():
        raise in_flight
    with attending(lane) as (folders, link):
        if folders.flight() or folders.in_process():
            raise in_flight
        try:
            yield folders, link
        finally:
            folders.clear_work()


def loaded_entries(lane: Lane, database: Database) -> list[Entry]:
    names = tuple(feed.name for feed in lane.feeds)
    return database.ledger.find(feed=names, status="loaded", newest_first=False)


def set_of(lane: Lane, loaded: list[Entry], file: str) -> list[Entry]:
    chosen = pick(loaded, file, f"{lane.name} has no loaded file")
    return [entry for entry in loaded if entry.set_id == chosen.set_id]


def _table(database: Database, feed: Feed) -> Table:
    if table := database.describe(feed.table_name):
        return table
    raise Refused(f"There is no table {feed.table_name}.")


def mark_undone(database: Database, entries: list[Entry], note: str) -> None:
    for entry in entries:
        database.ledger.update(entry.id, status="undone", note=note)


def undo(project: Project, name: str, file: str, confirm: Confirm) -> str:
    lane = project.lane(name)
    if any(feed.mode != "append" for feed in lane.feeds):
        raise Refused(
            f"undo is for append tables. To rebuild {lane.name} without that file, "
            f"run: incoming replay {lane.name} --without {file}"
        )
    with at_rest(lane) as (folders, link):
        entries = set_of(lane, loaded_entries(lane, link.open()), file)
        tables = {entry.id: _table(link.open(), lane.feed(entry.feed)) for entry in entries}
        for table in tables.values():
            apply.require_file_ids(link.open(), table)
        link.close()
        for entry in entries:
            # Once its rows are gone, the archive is the only copy.
            if entry.archive_name:
                unpack(lane.feed(entry.feed), entry)
        changes = (
            f"{e.file_name} (id {e.id}): {e.rows_loaded:,} rows of {tables[e.id].name}"
            for e in entries
        )
        confirm("\n  ".join(["This removes, leaving what SQL made of them:", *changes]))
        database = link.open()
        with database.transaction():
            removed = sum(apply.remove_rows(database, tables[e.id], [e]) for e in entries)
            mark_undone(database, entries, "undone")
        remember.rebuild(folders, database.ledger)
    return done(lane, f"removed {removed:,} rows of {', '.join(e.file_name for e in entries)}")


def done(lane: Lane, what: str) -> str:
    log(logging.INFO, what, feed=lane.name)
    return f"{lane.name}: {what}"
