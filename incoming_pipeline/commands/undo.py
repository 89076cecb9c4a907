"""`undo`: removing one delivery's rows, in one transaction."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from incoming_pipeline.commands.history import pick
from incoming_pipeline.config import Feed, FeedGroup, Project
from incoming_pipeline.databases import Database
from incoming_pipeline.delivery import ledger_cache
from incoming_pipeline.delivery.claim_file import read_claim
from incoming_pipeline.delivery.modes import mode_of, remove_rows, require_file_ids
from incoming_pipeline.delivery.states import mark_undone
from incoming_pipeline.delivery.work import Locked, lock_feed
from incoming_pipeline.folders.archives import unpack
from incoming_pipeline.folders.group import GroupFolders
from incoming_pipeline.model.errors import Refused
from incoming_pipeline.model.ledger import Entry
from incoming_pipeline.model.table import Table
from incoming_pipeline.reporting.logs import log

Confirm = Callable[[str], None]
"""Shown what is about to change. It raises to call it off."""


def undo(project: Project, name: str, file: str, confirm: Confirm) -> str:
    group = project.group_of(name)
    if not all(mode_of(feed).can_undo for feed in group.feeds):
        raise Refused(
            f"undo is for append tables. To rebuild {group.name} without that file, "
            f"run: incoming replay {group.name} --without {file}"
        )
    with lock_idle_feed(project, group) as locked:
        entries = set_of(group, loaded_entries(locked), file)
        tables = {entry.id: _table(locked.database, group.feed(entry.feed)) for entry in entries}
        locked.connection.release()
        for entry in entries:
            # Once its rows are gone, the archive is the only copy.
            if entry.archive_name:
                unpack(group.feed(entry.feed), entry)
        changes = (
            f"{e.file_name} (id {e.id}): {e.rows_loaded:,} rows of {tables[e.id].name}"
            for e in entries
        )
        confirm("\n  ".join(["This removes, leaving what SQL made of them:", *changes]))
        database = locked.database
        with database.transaction():
            removed = sum(remove_rows(database, tables[e.id], [e]) for e in entries)
            mark_undone(database.ledger, tables, "undone")
        ledger_cache.rebuild(locked.folders, database.ledger)
    return report(group, f"removed {removed:,} rows of {', '.join(e.file_name for e in entries)}")


def _table(database: Database, feed: Feed) -> Table:
    if not (table := database.describe(feed.table_name)):
        raise Refused(f"There is no table {feed.table_name}.")
    require_file_ids(database, table)
    return table


@contextmanager
def lock_idle_feed(project: Project, group: FeedGroup) -> Iterator[Locked]:
    name = group.name
    busy = Refused(f"{name} has a file in flight. Finish it: incoming retry {name}")
    if read_claim(GroupFolders(group)):
        raise busy
    with lock_feed(project, group) as locked:
        if read_claim(locked.folders) or locked.folders.in_process():
            raise busy
        try:
            yield locked
        finally:
            locked.folders.clear_work()


def loaded_entries(locked: Locked) -> list[Entry]:
    names = tuple(locked.folders.of)
    return locked.database.ledger.find(feed=names, status="loaded", newest_first=False)


def set_of(group: FeedGroup, loaded: list[Entry], file: str) -> list[Entry]:
    chosen = pick(loaded, file, f"{group.name} has no loaded file")
    return [entry for entry in loaded if entry.set_id == chosen.set_id]


def report(group: FeedGroup, what: str) -> str:
    log(logging.INFO, what, feed=group.name)
    return f"{group.name}: {what}"
