"""`replay`: rebuilding a feed's rows from its archives, all or nothing."""

from collections.abc import Iterator
from itertools import chain, groupby

from incoming_pipeline.config import Lane, Project
from incoming_pipeline.databases import Database
from incoming_pipeline.folders.archives import unpack
from incoming_pipeline.folders.arrivals import order_key
from incoming_pipeline.folders.lane import LaneFolders
from incoming_pipeline.model.errors import FileFault, Refused
from incoming_pipeline.model.ledger import Entry
from incoming_pipeline.model.table import Table
from incoming_pipeline.runner import remember
from incoming_pipeline.runner.undo import (
    Confirm,
    at_rest,
    done,
    loaded_entries,
    mark_undone,
    set_of,
)
from incoming_pipeline.steps import apply
from incoming_pipeline.steps.stage import Source, require_loadable, stage_set, target_of
from incoming_pipeline.steps.transaction import run_statements
from incoming_pipeline.validation import Staged

StagedSet = list[tuple[Entry, Staged]]


def replay(
    project: Project,
    name: str,
    confirm: Confirm,
    *,
    without: str | None = None,
    with_sql: bool = False,
) -> str:
    lane = project.lane(name)
    if lane.feeds[0].handler:
        raise Refused(f"{lane.name} has a handler, so its rows cannot be told from others.")
    with at_rest(lane) as (folders, link):
        loaded = loaded_entries(lane, link.open())
        dropped = set_of(lane, loaded, without) if without else []
        if not loaded:
            return f"{lane.name}: nothing has loaded, so there is nothing to replay"
        for feed in lane.feeds:
            if feed.mode != "replace" and (table := link.open().describe(feed.table_name)):
                apply.require_file_ids(link.open(), table)
        link.close()
        sets = _sets(lane, [entry for entry in loaded if entry not in dropped], with_sql=with_sql)
        for entry in chain(*sets):
            unpack(lane.feed(entry.feed), entry)
        confirm(_plan(lane, sets, dropped, with_sql=with_sql))
        try:
            _rebuild(folders, link.open(), loaded, sets, dropped, with_sql=with_sql)
        except FileFault as fault:
            raise FileFault(
                f"{fault}\nNothing has changed. Change the feed's settings, or leave that file "
                f"out: incoming replay {lane.name} --without FILE"
            ) from None
        remember.rebuild(folders, link.open().ledger)
    return done(lane, f"replayed {sum(map(len, sets)):,} file(s)")


def _sets(lane: Lane, entries: list[Entry], *, with_sql: bool) -> list[list[Entry]]:
    place = {feed.name: index for index, feed in enumerate(lane.feeds)}
    by_set = sorted(entries, key=lambda entry: (entry.set_id, place[entry.feed]))
    sets = [list(members) for _, members in groupby(by_set, lambda entry: entry.set_id)]
    # By date and number where names have them; otherwise as they loaded, which was by name.
    sets.sort(key=lambda members: order_key(lane.feed(members[0].feed), members[0].file_name)[:2])
    only_last_counts = not with_sql and all(feed.mode == "replace" for feed in lane.feeds)
    return sets[-1:] if only_last_counts else sets


def _plan(lane: Lane, sets: list[list[Entry]], dropped: list[Entry], *, with_sql: bool) -> str:
    tables, files = ", ".join(feed.table_name for feed in lane.feeds), sum(map(len, sets))
    return " ".join(
        [
            f"This rebuilds the rows of {lane.name} in {tables} from {files:,} archive(s).",
            *(f"{entry.file_name} (id {entry.id}) is undone." for entry in dropped),
            "before_sql and after_sql run again for each." if with_sql else "No SQL hook runs.",
        ]
    )


def _staged(
    folders: LaneFolders, database: Database, sets: list[list[Entry]]
) -> Iterator[StagedSet]:
    """One set at a time, so that the disk need not hold the whole history unpacked."""
    lane = folders.lane
    for entries in sets:
        folders.clear_work()
        sources = []
        for entry in entries:
            feed, scratch = lane.feed(entry.feed), folders.of[entry.feed].work
            scratch.mkdir()
            with (scratch / "file").open("wb") as file:
                unpack(feed, entry, file)
            target = target_of(feed, database)
            sources.append(Source(target, scratch / "file", entry.file_name, scratch / "staged"))
        staged = stage_set(lane, sources)
        require_loadable(sources, staged)
        yield list(zip(entries, staged, strict=True))


def _rebuild(
    folders: LaneFolders,
    database: Database,
    loaded: list[Entry],
    sets: list[list[Entry]],
    dropped: list[Entry],
    *,
    with_sql: bool,
) -> None:
    lane = folders.lane
    tables = _tables(folders, database, sets)
    with database.transaction():
        for name, table in tables.items():
            own = [entry for entry in loaded if entry.feed == name]
            if lane.feed(name).mode == "append":
                apply.remove_rows(database, table, own)
            else:
                whole = lane.feed(name).mode == "replace"
                ever = database.ledger.find(feed=name, status=("loaded", "undone"))
                database.delete(table, None if whole else [entry.id for entry in ever])
        for members in _staged(folders, database, sets):
            _load_set(lane, database, tables, members, with_sql=with_sql)
        mark_undone(database, dropped, "undone by replay")


def _tables(folders: LaneFolders, database: Database, sets: list[list[Entry]]) -> dict[str, Table]:
    """A table may have been dropped, so that the replay would make it with today's columns."""
    tables = {}
    for feed in folders.lane.feeds:
        own = [[entry] for entry in chain(*sets) if entry.feed == feed.name]
        if table := database.describe(feed.table_name):
            tables[feed.name] = table
        elif own:
            [(_, staged)] = next(_staged(folders, database, own))
            tables[feed.name] = apply.ensure_table(database, feed, staged)
    return tables


def _load_set(
    lane: Lane, database: Database, tables: dict[str, Table], members: StagedSet, *, with_sql: bool
) -> None:
    for entry, staged in members:
        feed = lane.feed(entry.feed)
        run_statements(database, entry, "before_sql", feed.before_sql if with_sql else ())
        if entry.rows_rejected:
            database.ledger.put_rejects(entry.id, [])
        apply.write_rows(database, feed, tables[feed.name], entry.id, staged)
        database.ledger.update(entry.id, only_if=None, **staged.counts.columns)
        run_statements(database, entry, "after_sql", feed.after_sql if with_sql else ())
    run_statements(
        database, members[0][0], "the group's after_sql", lane.after_sql if with_sql else ()
    )
