"""Keeping true what a feed's folder caches of the ledger, for `status` and the sensors."""

from collections.abc import Sequence

from incoming_pipeline.config import Feed
from incoming_pipeline.databases import Ledger
from incoming_pipeline.delivery.claim_file import read_claim
from incoming_pipeline.delivery.states import WERE_REJECTED, Claim
from incoming_pipeline.folders.archives import is_another_projects
from incoming_pipeline.folders.group import GroupFolders
from incoming_pipeline.folders.layout import Folders
from incoming_pipeline.folders.notes import LedgerSummary, RuleQueue
from incoming_pipeline.model.ledger import EITHER, Entry


def exists(folders: GroupFolders) -> bool:
    return all(LedgerSummary.read(member.state) for member in folders.of.values())


def rebuild(folders: GroupFolders, ledger: Ledger) -> None:
    claim = read_claim(folders)
    claimed = {delivery.id for delivery in claim.deliveries} if claim else set()
    entries = ledger.find(feed=tuple(folders.of), is_correction=EITHER, newest_first=False)
    finished = [entry for entry in entries if entry.id not in claimed]
    folders.keys.finish(entry.partition_key for entry in finished if entry.partition_key)
    for feed in folders.group.feeds:
        known = LedgerSummary.of(feed)
        own = [e for e in finished if e.feed == feed.name and not is_another_projects(feed, e)]
        summary = LedgerSummary(last_id=known.last_id, notices=_notices(known, own, ledger))
        _add(folders, feed.name, summary, own).write(folders.of[feed.name].state)


def _notices(known: LedgerSummary, entries: Sequence[Entry], ledger: Ledger) -> list[str]:
    """The notice of the latest delivery's rejects counts those that no correction has closed."""
    latest = next((entry for entry in reversed(entries) if not entry.is_correction), None)
    if not (latest and latest.status == "loaded" and any(e.is_correction for e in entries)):
        return known.notices
    others = [notice for notice in known.notices if not notice.endswith(WERE_REJECTED)]
    still_open = len({r.line for r in ledger.closures.rejects(latest.id) if not r.fixed_by})
    return others + [f"{latest.label}: {still_open:,} {WERE_REJECTED}"] * bool(still_open)


def add(folders: GroupFolders, entries: Sequence[Entry]) -> None:
    for name in {entry.feed for entry in entries}:
        # A cache that is gone stays gone until it is rebuilt: half of one would mislead.
        if summary := LedgerSummary.read(folders.of[name].state):
            _add(folders, name, summary, entries).write(folders.of[name].state)


def add_finished(folders: GroupFolders, claim: Claim) -> None:
    """Each part of this can be repeated."""
    entries = [claim.entry(delivery) for delivery in claim.deliveries]
    for name, latest in {delivery.feed: delivery for delivery in claim.deliveries}.items():
        if summary := LedgerSummary.read(folders.of[name].state):
            summary.notices = [f"{latest.label}: {notice}" for notice in latest.all_notices]
            # The ledger was checked before any commit but that of `recover`.
            agrees = summary.archive_checked_ns is not None and not claim.is_recovered
            summary.archive_checked_ns = _changed_ns(folders.of[name]) if agrees else None
            _add(folders, name, summary, entries).write(folders.of[name].state)
    landed = [delivery.name for delivery in claim.deliveries if delivery.outcome == "loaded"]
    if folders.group.feeds[0].process and landed:
        rules = RuleQueue.read(folders.state) or RuleQueue()
        rules.pending += landed
        rules.write(folders.state)
    folders.keys.finish(delivery.key for delivery in claim.deliveries)


def agreed_before(feed: Feed, ledger: Ledger) -> bool:
    """Whether the ledger agreed with Archive, and neither has been changed behind our back."""
    summary = LedgerSummary.of(feed)
    if summary.archive_checked_ns != _changed_ns(Folders(feed.path)):
        return False
    if not summary.last_archive:
        return True
    id, archive_name = summary.last_archive
    return bool(ledger.find(id=id, feed=feed.name, archive_name=archive_name))


def note_agreement(feed: Feed, ledger: Ledger) -> None:
    folders = Folders(feed.path)
    if summary := LedgerSummary.read(folders.state):
        entries = ledger.find(feed=feed.name, is_correction=EITHER)
        archived = (entry for entry in entries if entry.archive_name)
        summary.last_archive = next(((e.id, str(e.archive_name)) for e in archived), None)
        summary.archive_checked_ns = _changed_ns(folders)
        summary.write(folders.state)


def _changed_ns(folders: Folders) -> int:
    return folders.archive.stat().st_mtime_ns


def _add(
    folders: GroupFolders, feed: str, summary: LedgerSummary, entries: Sequence[Entry]
) -> LedgerSummary:
    for entry in entries:
        if entry.feed == feed:
            summary.add(entry, in_group=folders.group.is_declared)
    return summary
