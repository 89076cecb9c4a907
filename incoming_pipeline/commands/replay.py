"""`replay`: rebuilding a feed's rows from its archives, all or nothing."""

from collections.abc import Iterator
from itertools import chain, groupby

from incoming_pipeline.commands.undo import Confirm, loaded_entries, lock_idle_feed, report, set_of
from incoming_pipeline.config import FeedGroup, Project
from incoming_pipeline.delivery import ledger_cache, writer
from incoming_pipeline.delivery.modes import mode_of, require_file_ids
from incoming_pipeline.delivery.staging import Source, require_loadable, stage_set, target_of
from incoming_pipeline.delivery.states import mark_undone
from incoming_pipeline.delivery.work import Locked
from incoming_pipeline.folders.archives import unpack
from incoming_pipeline.folders.arrivals import order_key
from incoming_pipeline.model.errors import FileFault, Refused
from incoming_pipeline.model.ledger import Entry
from incoming_pipeline.validation import Staged

Sets = list[list[Entry]]


def replay(
    project: Project,
    name: str,
    confirm: Confirm,
    *,
    without: str | None = None,
    with_sql: bool = False,
) -> str:
    group = project.group_of(name)
    if group.feeds[0].handler:
        raise Refused(f"{group.name} has a handler, so its rows cannot be told from others.")
    with lock_idle_feed(project, group) as locked:
        loaded = loaded_entries(locked)
        dropped = set_of(group, loaded, without) if without else []
        if not loaded:
            return f"{group.name}: nothing has loaded, so there is nothing to replay"
        for feed in group.feeds:
            table = locked.database.describe(feed.table_name)
            if table and not mode_of(feed).is_whole_table:
                require_file_ids(locked.database, table)
        locked.connection.release()
        sets = _sets(group, [entry for entry in loaded if entry not in dropped], with_sql=with_sql)
        for entry in chain(*sets):
            unpack(group.feed(entry.feed), entry)
        confirm(_describe(group, sets, dropped, with_sql=with_sql))
        try:
            _rebuild(locked, sets, dropped, with_sql=with_sql)
        except FileFault as fault:
            raise FileFault(
                f"{fault}\nNothing has changed. Change the feed's settings, or leave that file "
                f"out: incoming replay {group.name} --without FILE"
            ) from None
        ledger_cache.rebuild(locked.folders, locked.database.ledger)
    return report(group, f"replayed {sum(map(len, sets)):,} file(s)")


def _sets(group: FeedGroup, entries: list[Entry], *, with_sql: bool) -> Sets:
    place = {feed.name: index for index, feed in enumerate(group.feeds)}
    by_set = sorted(entries, key=lambda entry: (entry.set_id, place[entry.feed]))
    sets = [list(members) for _, members in groupby(by_set, lambda entry: entry.set_id)]
    # By date and number where names have them; otherwise as they loaded, which was by name.
    sets.sort(key=lambda members: order_key(group.feed(members[0].feed), members[0].file_name)[:2])
    only_last_counts = not with_sql and all(mode_of(feed).is_whole_table for feed in group.feeds)
    return sets[-1:] if only_last_counts else sets


def _describe(group: FeedGroup, sets: Sets, dropped: list[Entry], *, with_sql: bool) -> str:
    tables, files = ", ".join(feed.table_name for feed in group.feeds), sum(map(len, sets))
    return " ".join(
        [
            f"This rebuilds the rows of {group.name} in {tables} from {files:,} archive(s).",
            *(f"{entry.file_name} (id {entry.id}) is undone." for entry in dropped),
            "before_sql and after_sql run again for each." if with_sql else "No SQL hook runs.",
        ]
    )


def _rebuild(locked: Locked, sets: Sets, dropped: list[Entry], *, with_sql: bool) -> None:
    group, database = locked.group, locked.database
    for feed in group.feeds:
        # A table may have been dropped, so that the replay would make it with today's columns.
        first = [[entry] for entry in chain(*sets) if entry.feed == feed.name][:1]
        if first and not database.describe(feed.table_name):
            [(entry, staged)] = next(_staged(locked, first))
            writer.ensure_table(database, writer.File(feed, entry, staged))
    with database.transaction():
        for feed in group.feeds:
            if table := database.describe(feed.table_name):
                ever = database.ledger.find(feed=feed.name, status=("loaded", "undone"))
                mode_of(feed).clear(database, table, ever)
        for members in _staged(locked, sets):
            for entry, staged in members:
                if entry.rows_rejected:
                    database.ledger.put_rejects(entry.id, [])
                database.ledger.update(entry.id, only_if=None, **staged.counts.columns)
            files = [writer.File(group.feed(entry.feed), entry, rows) for entry, rows in members]
            writer.write(database, group, files, with_sql=with_sql)
        mark_undone(database.ledger, [entry.id for entry in dropped], "undone by replay")


def _staged(locked: Locked, sets: Sets) -> Iterator[list[tuple[Entry, Staged]]]:
    """One set at a time, so that the disk need not hold the whole history unpacked."""
    for entries in sets:
        locked.folders.clear_work()
        sources = []
        for entry in entries:
            feed, scratch = locked.group.feed(entry.feed), locked.folders.of[entry.feed].work
            scratch.mkdir()
            with (scratch / "file").open("wb") as file:
                unpack(feed, entry, file)
            target = target_of(feed, locked.database)
            sources.append(Source(target, scratch / "file", entry.file_name, scratch / "staged"))
        staged = stage_set(locked.group, sources)
        require_loadable(sources, staged)
        yield list(zip(entries, staged, strict=True))
