"""Keeping true what a feed's folder caches of the ledger, for `status` and the sensors."""

from collections.abc import Sequence

from incoming_pipeline.databases import Ledger
from incoming_pipeline.delivery.claim_file import read_claim
from incoming_pipeline.delivery.states import Claim
from incoming_pipeline.folders.group import GroupFolders
from incoming_pipeline.folders.notes import LedgerSummary, RuleQueue
from incoming_pipeline.model.ledger import Entry


def exists(folders: GroupFolders) -> bool:
    return all(LedgerSummary.read(member.state) for member in folders.of.values())


def rebuild(folders: GroupFolders, ledger: Ledger) -> None:
    claim = read_claim(folders)
    claimed = {delivery.id for delivery in claim.deliveries} if claim else set()
    entries = ledger.find(feed=tuple(folders.of), newest_first=False)
    finished = [entry for entry in entries if entry.id not in claimed]
    folders.keys.finish(entry.partition_key for entry in finished if entry.partition_key)
    for name in folders.of:
        _write(folders, name, LedgerSummary(), finished)


def add(folders: GroupFolders, entries: Sequence[Entry]) -> None:
    for name in {entry.feed for entry in entries}:
        # A cache that is gone stays gone until it is rebuilt: half of one would mislead.
        if summary := LedgerSummary.read(folders.of[name].state):
            _write(folders, name, summary, entries)


def add_finished(folders: GroupFolders, claim: Claim) -> None:
    """Each part of this can be repeated."""
    add(folders, [claim.entry(delivery) for delivery in claim.deliveries])
    landed = [delivery.name for delivery in claim.deliveries if delivery.outcome == "loaded"]
    if folders.group.feeds[0].process and landed:
        rules = RuleQueue.read(folders.state) or RuleQueue()
        rules.pending += landed
        rules.write(folders.state)
    folders.keys.finish(delivery.key for delivery in claim.deliveries)


def _write(
    folders: GroupFolders, feed: str, summary: LedgerSummary, entries: Sequence[Entry]
) -> None:
    for entry in entries:
        if entry.feed == feed:
            summary.add(entry, in_group=folders.group.is_declared)
    summary.write(folders.of[feed].state)
