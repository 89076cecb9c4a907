"""`recover`: loading the archives that the ledger has lost, under their own names, in order."""

import logging

from incoming_pipeline.commands.load import Loader, loading
from incoming_pipeline.config import Project
from incoming_pipeline.delivery import ledger_cache, ledger_check, recovery, table_changes
from incoming_pipeline.delivery.archive import archive
from incoming_pipeline.delivery.claim import new_delivery
from incoming_pipeline.delivery.claim_file import delete_claim
from incoming_pipeline.delivery.corrections.loading import load_correction
from incoming_pipeline.delivery.driver import Observer
from incoming_pipeline.delivery.ledger_check import Unknown
from incoming_pipeline.delivery.modes import mode_of
from incoming_pipeline.delivery.states import Claim
from incoming_pipeline.delivery.user_code import import_plugins, require_keys
from incoming_pipeline.delivery.work import Locked
from incoming_pipeline.folders import atomic
from incoming_pipeline.folders.archives import unpack
from incoming_pipeline.folders.arrivals import put_back
from incoming_pipeline.folders.notes import Disagreement
from incoming_pipeline.model.errors import FileFault, Refused
from incoming_pipeline.model.keys import base_key, date_label
from incoming_pipeline.reporting.logs import log


def recover(
    project: Project, name: str, observer: Observer | None = None, *, force: bool = False
) -> int:
    """Gives the number of archives that it took. `force` goes on though some were pruned."""
    with loading(project, project.group_of(name), observer) as loader:
        locked, ledger = loader.locked, loader.locked.database.ledger
        claim = recovery.find_claim(locked)
        found = [u for f in locked.group.feeds for u in ledger_check.unknown_archives(f, ledger)]
        sets = ledger_check.in_order(found)
        if not (sets or ledger_check.has_disagreed(locked) or (claim and claim.is_recovered)):
            return 0
        name, lost = locked.group.name, [each for each in found if each.is_lost]
        is_partial = ledger_check.beyond_recovery(lost) and not force
        if is_partial or ledger_check.why_not_recover(name, lost, ledger):
            raise Refused(f"{name}: {ledger_check.describe_lost(name, lost, ledger)}")
        for feed in locked.group.feeds:
            import_plugins(feed)
            require_keys(feed)
        ledger_check.protect_ids(locked, every_table=True)
        unfinished = (
            f"{name} is blocked: its recovery from Archive has not finished.\n"
            f"To go on with it, run: incoming recover {name}\n"
            f"Or go on without the rest: incoming retry {name} --force"
        )
        Disagreement(reason=unfinished).write(locked.folders.state)
        _empty_process(locked, claim)
        ledger_cache.rebuild(locked.folders, locked.database.ledger)
        locked.folders.unblock()
        sets = _pass_over_pruned(locked, sets)
        for members in sets:
            if members[0].archive.is_correction:
                _correct(locked, members[0])
            else:
                _load(loader, members)
        table_changes.measure(locked)
        ledger_check.require_agreement(locked)
    return sum(map(len, sets))


def _empty_process(locked: Locked, claim: Claim | None) -> None:
    """A file that was claimed since has to wait for those that came before it."""
    locked.folders.clear_temporaries()
    if claim and recovery.has_committed(work := locked.work_on(claim)):
        archive(work)
        return
    if claim:
        recovery.roll_back(work)
        for _, delivery, path in work.files():
            if delivery.rejects_name:
                atomic.remove(work.folders_of(delivery).error / delivery.rejects_name)
            if (work.folders_of(delivery).archive / delivery.archive_name).exists():
                atomic.remove(path)
    for file in locked.folders.in_process():
        put_back(file.feed, file.path)
    delete_claim(locked.folders)


def _pass_over_pruned(locked: Locked, sets: list[list[Unknown]]) -> list[list[Unknown]]:
    """Record as skipped each set that lacks an archive, and give the others."""
    whole, rest = [], list[Unknown]()
    for members in sets:
        if any(each.archive.is_pruned for each in members):
            rest += members
        else:
            whole.append(members)
    if rest:
        note = "the ledger had lost it, and it cannot load again, since archives were pruned"
        entries = [
            ledger_check.passed_over(id, each.feed, each.archive, note)
            for id, each in enumerate(rest, locked.new_ids(len(rest)))
        ]
        with ledger_cache.rebuilt_after(locked):
            locked.database.ledger.record_all(entries)
    return whole


def _correct(locked: Locked, lost: Unknown) -> None:
    """A correction that no longer applies is recorded as skipped, and its rejects stay open."""
    feed, found, ledger = lost.feed, lost.archive, locked.database.ledger
    if recovery.find_claim(locked):
        return  # What came before it has not loaded, so it waits for the next `recover`.
    copy = locked.folders.of[feed.name].work / "copy"
    try:
        copy.parent.mkdir(exist_ok=True)
        with copy.open("wb") as file:
            unpack(feed, ledger_check.passed_over(0, feed, found, ""), file)
        if locked.group.is_declared:
            raise Refused("its feed is in a group now")
        outcome = load_correction(locked, copy, found.file_name, found)
        if outcome.entry and not outcome.wrong:
            return
        why = f"{len(outcome.wrong):,} of its records do not load"
        is_recorded = bool(outcome.entry)
    except (FileFault, Refused) as error:
        why, is_recorded = str(error), False
    finally:
        locked.folders.clear_work()
    note = f"the correction {found} could not be applied in full: {why}"
    if not is_recorded:
        with ledger_cache.rebuilt_after(locked):
            ledger.record(ledger_check.passed_over(locked.new_ids(1), feed, found, note))
    log(logging.ERROR, f"{feed.name}: {note}", feed=feed.name)


def _load(loader: Loader, members: list[Unknown]) -> None:
    locked, first = loader.locked, members[0]
    date = first.feed.date_of(first.archive.file_name) if locked.group.is_declared else None
    key = locked.folders.keys.next(date_label(date) if date else base_key(first.archive.file_name))
    deliveries = [
        new_delivery(each.feed, each.archive.file_name, key, id).model_copy(
            update={"archive_name": each.archive.name, "sha256": each.archive.sha256}
        )
        for id, each in enumerate(members, locked.new_ids(len(members)))
    ]
    # Where files overwrite each other, loading all that loaded before gives the same table. Where
    # they add up, one of two namesakes may have been undone, which only a person can know.
    adds_up = any(mode_of(feed).can_undo or feed.after_sql for feed in locked.group.feeds)
    work = locked.work_on(Claim(deliveries=deliveries, forced=not adds_up, is_recovered=True))
    work.save(new=True)
    for feed, delivery, path in work.files():
        with atomic.writing(path) as file:
            unpack(feed, work.claim.entry(delivery), file)
    work.claim.pause()
    work.save()
    loader.complete(key)
