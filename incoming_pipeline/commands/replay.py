"""`replay`: rebuilding a feed's rows from its archives, all or nothing."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import chain, groupby
from typing import NamedTuple

from incoming_pipeline.commands import replay_losses
from incoming_pipeline.commands.replay_losses import Loss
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


class _Plan(NamedTuple):
    sets: Sets
    """What loads again."""
    dropped: list[Entry]
    """What `--without` undoes."""
    gone: list[Entry]
    """What is left out, since its archive was pruned."""
    losses: list[Loss]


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
            if mistake := project.any_group_of(rivals[0].name).mistake:
                raise Refused(
                    f"{feed.name} may share {feed.table_name} with {rivals[0].name}, whose "
                    f"settings have a mistake. Mend that first:\n{mistake}"
                )
            raise Refused(
                f"{feed.name} shares {feed.table_name} with {rivals[0].name}, so its rows cannot "
                "be rebuilt by themselves. Give each feed a table of its own."
            )
    require_idle(group)
    with lock_idle_feed(project, group) as locked:
        shown = _plan(locked, without, with_sql=with_sql, force=force)
    if not (shown.sets or shown.dropped or shown.losses):
        why = "no archive is left" if shown.gone else "nothing has loaded"
        return f"{group.name}: {why}, so there is nothing to replay"
    for entry in chain(*shown.sets):
        unpack(group.feed(entry.feed), entry)
    confirm(_describe(group, shown, with_sql=with_sql))
    with lock_idle_feed(project, group) as locked:
        # Files that have loaded meanwhile are replayed too.
        plan = _plan(locked, without, with_sql=with_sql, force=force)
        if (plan.dropped, plan.gone) != (shown.dropped, shown.gone):
            raise Refused("Those files have changed meanwhile. Run the command again.")
        try:
            with ledger_cache.rebuilt_after(locked, "replay", locked.folders.of):
                losses = _rebuild(locked, plan, with_sql=with_sql, force=force)
        except FileFault as fault:
            raise FileFault(
                f"{fault}\nNothing has changed. Change the feed's settings, or leave that file "
                f"out: incoming replay {group.name} --without FILE"
            ) from None
    lost = "".join(f", and lost {loss}" for loss in losses)
    return report(group, f"replayed {sum(map(len, plan.sets)):,} file(s){lost}")


def _plan(locked: Locked, without: str | None, *, with_sql: bool, force: bool) -> _Plan:
    group, database, loaded = locked.group, locked.database, loaded_entries(locked)
    dropped = set_of(group, loaded, without) if without else []
    loaded = [entry for entry in loaded if not entry.is_correction]
    sets = _sets(group, [entry for entry in loaded if entry not in dropped])
    gone = replay_losses.left_out(group, sets, with_sql=with_sql)
    gone_ids, losses = {entry.id for entry in gone}, []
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
        in_order = [entry for entry in chain(*sets) if entry.feed == feed.name]
        if loss := replay_losses.known_loss(locked, feed, in_order, gone_ids, dropped):
            losses.append(loss)
        elif table and mode_of(feed).can_undo and not (with_sql or force):
            own = [entry for entry in own if entry.id not in gone_ids]
            _refuse_if_sql_removed_rows(locked, feed, table, as_corrected(database.ledger, own))
    if losses and not force:
        raise replay_losses.refusal(group, losses)
    sets = [kept for each in sets if (kept := [e for e in each if e.id not in gone_ids])]
    only_last_counts = not with_sql and all(mode_of(f).only_last_counts for f in group.feeds)
    return _Plan(sets[-1:] if only_last_counts else sets, dropped, gone, losses)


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


def _sets(group: FeedGroup, entries: list[Entry]) -> Sets:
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
    return sets


def _date(feed: Feed, members: list[Entry]) -> datetime:
    dates = (feed.date_of(entry.file_name) for entry in members if entry.feed == feed.name)
    return next(filter(None, dates), datetime.min)


def _describe(group: FeedGroup, plan: _Plan, *, with_sql: bool) -> str:
    tables, files = ", ".join(feed.table_name for feed in group.feeds), sum(map(len, plan.sets))
    pruned = f"{len(plan.gone):,} file(s) are left out, since archives were pruned."
    return " ".join(
        [
            f"This rebuilds the rows of {group.name} in {tables} from {files:,} archive(s).",
            *(_describe_undoing(group.feed(entry.feed), entry) for entry in plan.dropped),
            *([pruned] if plan.gone else []),
            *(f"That loses, for good, {loss}." for loss in plan.losses),
            "before_sql and after_sql run again for each." if with_sql else "No SQL hook runs.",
        ]
    )


def _describe_undoing(feed: Feed, entry: Entry) -> str:
    undone, changed = f"{entry.label} (id {entry.id}) is undone.", entry.changed
    if changed and (changed.updated or changed.deleted) and not feed.history:
        return f"{undone} Rows that it overwrote or deleted come back only if an archive has them."
    return undone


def _rebuild(locked: Locked, plan: _Plan, *, with_sql: bool, force: bool) -> list[Loss]:
    group, database = locked.group, locked.database
    for feed in group.feeds:
        # A table may have been dropped, so that the replay would make it with today's columns.
        first = [[entry] for entry in chain(*plan.sets) if entry.feed == feed.name][:1]
        if first and not database.describe(feed.table_name):
            [(entry, staged, _)] = next(_staged(locked, first, plan.dropped))
            writer.ensure_table(database, writer.File(feed, entry, staged))
    known = {loss.feed.name for loss in plan.losses}
    with database.transaction():
        writer.lock_tables(locked)
        in_doubt = [entry for entry in plan.gone if entry.feed not in known]
        with replay_losses.counting_keys(locked, in_doubt) as found:
            _write_again(locked, plan, with_sql=with_sql)
        if found and not force:
            raise replay_losses.refusal(group, found)
        mark_undone(database.ledger, [entry.id for entry in plan.dropped], "undone by replay")
        given_up = replay_losses.given_up(losses := [*plan.losses, *found], plan.gone)
        note = "left out by replay --force, since archives were pruned"
        mark_undone(database.ledger, [entry.id for entry in given_up], note)
    return losses


def _write_again(locked: Locked, plan: _Plan, *, with_sql: bool) -> None:
    group, database = locked.group, locked.database
    for feed in group.feeds:
        if table := database.describe(feed.table_name):
            ever = database.ledger.find(feed=feed.name, status=("loaded", "undone"))
            mode_of(feed).clear(database, feed, table, ever)
    for members in _staged(locked, plan.sets, plan.dropped):
        for entry, staged, _ in members:
            if entry.rows_rejected:
                database.ledger.put_rejects(entry.id, [])
            database.ledger.update(
                entry.id,
                only_if=None,
                table_name=group.feed(entry.feed).table_name,
                rejects_pruned_at=None,
                **staged.counts.columns,
            )
        files = [_file(group.feed(member.entry.feed), member) for member in members]
        written = writer.write(locked, files, with_sql=with_sql)
        for entry in (file.entry for file in files):
            counts = written[entry.id].changed.columns
            database.ledger.update(entry.id, only_if=None, valid_from=entry.valid_from, **counts)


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
