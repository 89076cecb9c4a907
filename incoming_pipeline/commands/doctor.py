"""`doctor`: whether folders, databases, ledger, rows and archives are as they should be."""

import os
import shutil
from collections.abc import Iterator

from incoming_pipeline.config import Feed, FeedGroup, Project
from incoming_pipeline.databases import Database, connect
from incoming_pipeline.delivery.claim_file import read_claim
from incoming_pipeline.delivery.modes import mode_of
from incoming_pipeline.delivery.staging import target_of
from incoming_pipeline.delivery.user_code import import_plugins
from incoming_pipeline.folders.archives import unpack
from incoming_pipeline.folders.arrivals import files_in, list_input
from incoming_pipeline.folders.group import GroupFolders
from incoming_pipeline.folders.layout import Folders
from incoming_pipeline.model.errors import IncomingError, Refused
from incoming_pipeline.model.ledger import Entry
from incoming_pipeline.status.feed_state import feed_state

_SPARE_BYTES = 100 << 20


def examine(project: Project, group: FeedGroup) -> Iterator[str]:
    """The group's problems, each with what to do about it."""
    if blocked := feed_state(project, group).blocked:
        yield blocked
    for feed in group.feeds:
        try:
            yield from _folder_problems(feed)
            import_plugins(feed)
            # Under the lock, so that no load falls between reading the ledger and the table.
            with GroupFolders(group).locked(), connect(group.database, read_only=True) as database:
                entries = database.ledger.find(feed=feed.name, newest_first=False)
                claim = read_claim(GroupFolders(group))
                archives = {*files_in(Folders(feed.path).archive)}
                problems = list(_table_problems(group, feed, database, entries))
            yield from problems
            claimed = {d.archive_name for d in claim.deliveries} if claim else set()
            finished = [entry for entry in entries if entry.archive_name not in claimed]
            yield from _archive_problems(feed, finished, archives - claimed)
        except (IncomingError, OSError) as error:
            yield f"{feed.name}: {project.redact(str(error))}"


def _folder_problems(feed: Feed) -> Iterator[str]:
    folders = Folders(feed.path)
    folders.make()
    for folder in folders.all:
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            yield f"{feed.name}: this user cannot write to {folder}. Change its permissions."
    for folder in (folders.input, folders.error):
        if folder.stat().st_dev != folders.process.stat().st_dev:
            yield f"{feed.name}: {folder} is not on the file system of Process. Move it there."
    listing = list_input(feed)
    largest = max((listing.arrival(name).seen.size for name in listing.waiting), default=0)
    # Typed rows can take twice the room of their text, and the archive is written beside both.
    needed, free = _SPARE_BYTES + 3 * largest, shutil.disk_usage(folders.process).free
    if free < needed:
        yield (
            f"{feed.name}: {feed.path} has {free >> 20:,} MB free, and needs {needed >> 20:,}. "
            "Make room."
        )


def _table_problems(
    group: FeedGroup, feed: Feed, database: Database, entries: list[Entry]
) -> Iterator[str]:
    for entry in entries:
        if entry.status == "loading":
            yield f"{_subject(entry)} was committed midway by its SQL. See: incoming status"
    if feed.handler:
        return
    table, replay = (
        target_of(feed, database).table,
        f"To rebuild it, run: incoming replay {group.name}",
    )
    loaded = [entry for entry in entries if entry.status == "loaded"]
    if not table.exists:
        if loaded:
            yield f"{feed.name}: files have loaded, but there is no table {table.name}. {replay}"
        return
    for column in feed.columns:
        if not table.column(column.name) and not feed.transform:
            yield (
                f"{feed.name}: {table.name} has no column {column.name}. Add it, or correct "
                "columns."
            )
    # Users' SQL is free to move rows out of the table that it is given.
    if feed.after_sql or feed.before_sql or group.after_sql or feed.process or not loaded:
        return
    counts = database.count_rows(table)
    for entry, found in mode_of(feed).mismatches(feed, table, entries, counts):
        expected = entry.rows_loaded if entry.status == "loaded" else 0
        yield (
            f"{_subject(entry)} should have {expected:,} rows in {table.name}, but has "
            f"{found:,}. {replay}"
        )


def _archive_problems(feed: Feed, entries: list[Entry], archives: set[str]) -> Iterator[str]:
    for entry in entries:
        if entry.status == "loaded" or (entry.archive_name and entry.status != "loading"):
            try:
                unpack(feed, entry)
            except Refused as error:
                yield f"{feed.name}: {error}. Restore it from a backup."
    if unknown := sorted(archives - {entry.archive_name for entry in entries}):
        yield (
            f"{feed.name}: the ledger does not know {len(unknown):,} file(s) in Archive, such as "
            f"{unknown[0]}. If the database was restored or replaced, deliver them again."
        )


def _subject(entry: Entry) -> str:
    return f"{entry.feed}: {entry.file_name} (id {entry.id})"
