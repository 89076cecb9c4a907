"""`replay`: rebuilding a feed's rows from its archives, all or nothing."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import chain, groupby
from typing import NamedTuple

from incoming_pipeline.commands.rewinding import (
    Confirm,
    loaded_entries,
    lock_idle_feed,
    report,
    require_idle,
    set_of,
)
from incoming_pipeline.config import Feed, FeedGroup, Project
from incoming_pipeline.delivery import ledger_cache, writer
from incoming_pipeline.delivery.corrections.counting import as_corrected
from incoming_pipeline.delivery.corrections.original import Original
from incoming_pipeline.delivery.ledger_check import describe_lost, unknown_archives
from incoming_pipeline.delivery.modes import instant_of, mode_of, require_file_ids
from incoming_pipeline.delivery.staging import from_archive, require_loadable, stage_set, target_of
from incoming_pipeline.delivery.states import mark_undone
from incoming_pipeline.delivery.work import Locked
from incoming_pipeline.folders.archives import unpack
from incoming_pipeline.folders.arrivals import order_key
from incoming_pipeline.model.errors import FileFault, Refused
from incoming_pipeline.model.ledger import Entry
from incoming_pipeline.model.table import Table
from incoming_pipeline.validation import Staged

Sets = list[list[Entry]]


class _Member(NamedTuple):
    entry: Entry
    rows: Staged
    corrected: Staged | None


def replay(
    project: Project,
    name: str,
    confirm: Confirm,
    *,
    without: str | None = None,
    with_sql: bool = False,
    force: bool = False,
) -> str:
    group = project.group_of(name)
    if group.feeds[0].handler:
        raise Refused(f"{group.name} has a handler, so its rows cannot be told from others.")
    for feed in group.feeds:
        if rivals := project.rivals_of(feed):
            raise Refused(
                f"{feed.name} shares {feed.table_name} with {rivals[0].name}, so its rows cannot "
                "be rebuilt by themselves. Give each feed a table of its own."
            )
    require_idle(group)
    with lock_idle_feed(project, group) as locked:
        sets, dropped = _plan(locked, without, with_sql=with_sql, force=force)
    if not sets and not dropped:
        return f"{group.name}: nothing has loaded, so there is nothing to replay"
    for entry in chain(*sets):
        unpack(group.feed(entry.feed), entry)
    confirm(_describe(group, sets, dropped, with_sql=with_sql))
    with lock_idle_feed(project, group) as locked:
        # Files that have loaded meanwhile are replayed too.
        sets, dropped_now = _plan(locked, without, with_sql=with_sql, force=force)
        if dropped_now != dropped:
            raise Refused("That file has changed meanwhile. Run the command again.")
        try:
            with ledger_cache.rebuilt_after(locked, "replay", locked.folders.of):
                _rebuild(locked, sets, dropped, with_sql=with_sql)
        except FileFault as fault:
            raise FileFault(
                f"{fault}\nNothing has changed. Change the feed's settings, or leave that file "
                f"out: incoming replay {group.name} --without FILE"
            ) from None
    return report(group, f"replayed {sum(map(len, sets)):,} file(s)")


def _plan(
    locked: Locked, without: str | None, *, with_sql: bool, force: bool
) -> tuple[Sets, list[Entry]]:
    """What to load again, and what to undo."""
    group, database, loaded = locked.group, locked.database, loaded_entries(locked)
    dropped = set_of(group, loaded, without) if without else []
    loaded = [entry for entry in loaded if not entry.is_correction]
    for feed in group.feeds:
        # Rows that the ledger has forgotten would be lost or doubled.
        lost = [each for each in unknown_archives(feed, database.ledger) if each.is_lost]
        if problem := describe_lost(group.name, lost, database.ledger):
            raise Refused(f"{group.name} cannot be replayed: {problem}")
        own = [entry for entry in loaded if entry.feed == feed.name]
        table = database.describe(feed.table_name) if own else None
        if table:
            mode_of(feed).require_table(feed, table)
        if table and not mode_of(feed).is_whole_table:
            require_file_ids(database, table)
        if table and mode_of(feed).can_undo and not (with_sql or force):
            _refuse_if_sql_removed_rows(locked, feed, table, as_corrected(database.ledger, own))
    return _sets(group, [e for e in loaded if e not in dropped], with_sql=with_sql), dropped


def _refuse_if_sql_removed_rows(locked: Locked, feed: Feed, table: Table, own: list[Entry]) -> None:
    if not locked.group.runs_user_sql:
        return
    counts, name = locked.database.count_rows(table), locked.group.name
    for entry in own:
        if (found := counts.get(entry.id, 0)) < entry.rows_loaded:
            raise Refused(
                f"{table.name} has {found:,} of the {entry.rows_loaded:,} rows of {entry.label}. "
                "The feed's SQL may have removed them on purpose, and a plain replay would bring "
                f"them back.\nTo run that SQL again too: incoming replay {name} --with-sql\n"
                f"To bring them back: incoming replay {name} --force"
            )


def _sets(group: FeedGroup, entries: list[Entry], *, with_sql: bool) -> Sets:
    place = {feed.name: index for index, feed in enumerate(group.feeds)}
    by_set = sorted(entries, key=lambda entry: (entry.set_id, place[entry.feed]))
    sets = [list(members) for _, members in groupby(by_set, lambda entry: entry.set_id)]
    # As they loaded, forced ones too, unless today's settings find other dates or numbers.
    editions = [(group.feed(entry.feed).edition_of(entry.file_name), entry) for entry in entries]
    if any(today != (entry.file_time, entry.file_number) for today, entry in editions):
        sets.sort(key=lambda each: order_key(group.feed(each[0].feed), each[0].file_name)[:2])
    # A file that was forced in late, before the feed kept a history, goes where its date says.
    if feed := next((feed for feed in group.feeds if feed.history and feed.date_in_name), None):
        sets.sort(key=lambda each: _date(feed, each))
    only_last_counts = not with_sql and all(mode_of(f).only_last_counts for f in group.feeds)
    return sets[-1:] if only_last_counts else sets


def _date(feed: Feed, members: list[Entry]) -> datetime:
    dates = (feed.date_of(entry.file_name) for entry in members if entry.feed == feed.name)
    return next(filter(None, dates), datetime.min)


def _describe(group: FeedGroup, sets: Sets, dropped: list[Entry], *, with_sql: bool) -> str:
    tables, files = ", ".join(feed.table_name for feed in group.feeds), sum(map(len, sets))
    return " ".join(
        [
            f"This rebuilds the rows of {group.name} in {tables} from {files:,} archive(s).",
            *(f"{entry.label} (id {entry.id}) is undone." for entry in dropped),
            "before_sql and after_sql run again for each." if with_sql else "No SQL hook runs.",
        ]
    )


def _rebuild(locked: Locked, sets: Sets, dropped: list[Entry], *, with_sql: bool) -> None:
    group, database = locked.group, locked.database
    for feed in group.feeds:
        # A table may have been dropped, so that the replay would make it with today's columns.
        first = [[entry] for entry in chain(*sets) if entry.feed == feed.name][:1]
        if first and not database.describe(feed.table_name):
            [(entry, staged, _)] = next(_staged(locked, first, dropped))
            writer.ensure_table(database, writer.File(feed, entry, staged))
    with database.transaction():
        writer.lock_tables(locked)
        for feed in group.feeds:
            if table := database.describe(feed.table_name):
                ever = database.ledger.find(feed=feed.name, status=("loaded", "undone"))
                mode_of(feed).clear(database, feed, table, ever)
        for members in _staged(locked, sets, dropped):
            for entry, staged, _ in members:
                if entry.rows_rejected:
                    database.ledger.put_rejects(entry.id, [])
                table_name = group.feed(entry.feed).table_name
                database.ledger.update(
                    entry.id, only_if=None, table_name=table_name, **staged.counts.columns
                )
            files = [_file(group.feed(member.entry.feed), member) for member in members]
            written = writer.write(locked, files, with_sql=with_sql)
            for entry in (file.entry for file in files):
                counts = written[entry.id].changed.columns
                database.ledger.update(
                    entry.id, only_if=None, valid_from=entry.valid_from, **counts
                )
        mark_undone(database.ledger, [entry.id for entry in dropped], "undone by replay")


def _file(feed: Feed, member: _Member) -> writer.File:
    entry, rows, corrected = member
    instant = instant_of(feed, entry.file_name, entry.valid_from or entry.loaded_at)
    entry = replace(entry, valid_from=instant or entry.valid_from)
    return writer.File(feed, entry, rows, corrected=corrected)


def _staged(locked: Locked, sets: Sets, dropped: list[Entry]) -> Iterator[list[_Member]]:
    """One set at a time, so that the disk need not hold the whole history unpacked."""
    for entries in sets:
        locked.folders.clear_work()
        originals = [_original(locked, entry, dropped) for entry in entries]
        sources = [each.unlimited if each.corrections else each.source for each in originals]
        staged = stage_set(locked.group, sources)
        require_loadable(sources, staged)
        yield [
            _Member(each.entry, *each.replayed(rows) if each.corrections else (rows, None))
            for each, rows in zip(originals, staged, strict=True)
        ]


def _original(locked: Locked, entry: Entry, dropped: list[Entry]) -> Original:
    ledger, target = (
        locked.database.ledger,
        target_of(locked.group.feed(entry.feed), locked.database),
    )
    source = from_archive(target, entry, locked.folders.of[entry.feed].work)
    if entry.rows_rejected and ledger.closures.fixed([entry.id]):
        return Original.of(ledger, entry, source, without=[each.id for each in dropped])
    return Original(entry, source, {}, [])
