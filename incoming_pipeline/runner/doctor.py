"""`doctor`: whether folders, databases, ledger, rows and archives are as they should be."""

import os
import shutil
from collections.abc import Iterator

from incoming_pipeline.config import Feed, Lane, Project
from incoming_pipeline.databases import Database, connect
from incoming_pipeline.folders.archives import unpack
from incoming_pipeline.folders.arrivals import files_in, list_input
from incoming_pipeline.folders.lane import LaneFolders
from incoming_pipeline.folders.layout import Folders
from incoming_pipeline.model.errors import IncomingError, Refused
from incoming_pipeline.model.ledger import Entry
from incoming_pipeline.model.table import FILE_ID
from incoming_pipeline.runner.look import look
from incoming_pipeline.steps.preflight import import_plugins
from incoming_pipeline.steps.stage import target_of

_SPARE_BYTES = 100 << 20


def examine(project: Project, lane: Lane) -> Iterator[str]:
    """The lane's problems, each with what to do about it."""
    if blocked := look(project, lane).blocked:
        yield blocked
    for feed in lane.feeds:
        try:
            yield from _folder_problems(feed)
            import_plugins(feed)
            # Under the lock, so that no load falls between reading the ledger and the table.
            with LaneFolders(lane).locked(), connect(lane.database, read_only=True) as database:
                entries = database.ledger.find(feed=feed.name, newest_first=False)
                flight = LaneFolders(lane).flight()
                archives = {*files_in(Folders(feed.path).archive)}
                problems = list(_table_problems(lane, feed, database, entries))
            yield from problems
            in_flight = {d.archive_name for d in flight.deliveries} if flight else set()
            landed = [entry for entry in entries if entry.archive_name not in in_flight]
            yield from _archive_problems(feed, landed, archives - in_flight)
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
    lane: Lane, feed: Feed, database: Database, entries: list[Entry]
) -> Iterator[str]:
    for entry in entries:
        if entry.status == "loading":
            yield f"{_subject(entry)} was committed midway by its SQL. See: incoming status"
    if feed.handler:
        return
    table, replay = (
        target_of(feed, database).table,
        f"To rebuild it, run: incoming replay {lane.name}",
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
    if feed.after_sql or feed.before_sql or lane.after_sql or feed.process or not loaded:
        return
    counts = database.count_rows(table)
    for entry, found in _mismatches(
        feed, entries, loaded, counts, has_ids=bool(table.column(FILE_ID))
    ):
        expected = entry.rows_loaded if entry.status == "loaded" else 0
        yield (
            f"{_subject(entry)} should have {expected:,} rows in {table.name}, but has "
            f"{found:,}. {replay}"
        )


def _mismatches(
    feed: Feed,
    entries: list[Entry],
    loaded: list[Entry],
    counts: dict[int | None, int],
    *,
    has_ids: bool,
) -> Iterator[tuple[Entry, int]]:
    total = sum(counts.values())
    if feed.mode == "replace":
        if total != loaded[-1].rows_loaded and (has_ids or not feed.transform):
            yield loaded[-1], total
    elif feed.mode == "upsert":
        # A row belongs to the file that last changed it, so only the total can be known.
        fullest = max(loaded, key=lambda entry: entry.rows_loaded)
        if total < fullest.rows_loaded:
            yield fullest, total
    elif has_ids:
        for entry in entries:
            found = counts.get(entry.id, 0)
            before_ids = not found and counts.get(None)
            if found != (entry.rows_loaded if entry.status == "loaded" else 0) and not before_ids:
                yield entry, found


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
