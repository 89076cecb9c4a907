"""The rules for a group's set."""

from collections.abc import Sequence
from datetime import datetime

from incoming_pipeline.config import FeedGroup
from incoming_pipeline.delivery.claims.findings import Verdict
from incoming_pipeline.delivery.claims.states import Delivery
from incoming_pipeline.delivery.modes import mode_of
from incoming_pipeline.delivery.rules import codes
from incoming_pipeline.delivery.rules.decision import Decision, File
from incoming_pipeline.delivery.rules.history import LoadedSet
from incoming_pipeline.ledger import is_in_todays_table
from incoming_pipeline.model.errors import IncomingError, RuleStop
from incoming_pipeline.model.keys import date_label


def absent_members(
    group: FeedGroup, deliveries: Sequence[Delivery], loaded_set: LoadedSet
) -> list[str]:
    """The members that have no file in this set.

    A correction of a loaded set needs no other member, and nor does a file whose name lacks its
    date.
    """
    misnamed = any(group.feed(d.feed).date_in_name and not d.taken.file_time for d in deliveries)
    present = {delivery.feed for delivery in deliveries}
    absent = [feed.name for feed in group.feeds if feed.name not in present]
    return [] if misnamed or loaded_set.entries else absent


def require_every_member(group: FeedGroup, files: Sequence[File], loaded_set: LoadedSet) -> None:
    if absent := absent_members(group, [file.delivery for file in files], loaded_set):
        template = "its set has no file for {absent}. A retry puts it back in Input, to wait."
        raise IncomingError(codes.INCOMPLETE_SET(template, absent=", ".join(absent)))


def as_one_set(files: Sequence[File], verdicts: Sequence[Verdict]) -> list[Verdict]:
    """If any member loads, a duplicate that overwrites its table loads too.

    The set's rejects may withhold other keys than they did last time.
    """
    any_loads = any(verdict.outcome == "loaded" for verdict in verdicts)
    return [
        Verdict()
        if any_loads and verdict.outcome == "duplicate" and not mode_of(file.feed).appends
        else verdict
        for file, verdict in zip(files, verdicts, strict=True)
    ]


def set_sent_again(
    group: FeedGroup, files: Sequence[File], loaded_set: LoadedSet, *, may_replace: bool
) -> Decision:
    """Decide on files for a date whose set has loaded already."""
    loaded, deliveries = loaded_set.entries, [file.delivery for file in files]
    news = [
        d for d in deliveries if d.feed not in loaded or d.content_id != loaded[d.feed].content_id
    ]
    is_same_table = all(
        is_in_todays_table(group.feed(name), entry) for name, entry in loaded.items()
    )
    if not news and is_same_table and all(f.feed.on_duplicate in (None, "skip") for f in files):
        notes = (f"has the bytes of id {loaded[delivery.feed].id}" for delivery in deliveries)
        return Decision([Verdict("duplicate", note) for note in notes])
    present, first = {delivery.feed for delivery in deliveries}, (news or deliveries)[0]
    others = [loaded[feed.name] for feed in group.feeds if feed.name in loaded.keys() - present]
    facts = {"file": first.label, "date": date_label(first.taken.file_time or datetime.min)}
    if pruned := [entry for entry in others if entry.id in loaded_set.pruned]:
        template = (
            "{file} is a correction for {date}, which has loaded. The archive of {pruned} was "
            "pruned, so that date cannot load again from Archive. Put it back, or skip this file "
            "and deliver every member's together."
        )
        raise IncomingError(codes.SET_WAS_PRUNED(template, pruned=pruned[0].label, **facts))
    if not may_replace:
        template = (
            "{file} is a correction for {date}, which has loaded. That date can load again, the "
            "other members' files coming from Archive."
        )
        raise RuleStop(codes.CORRECTED_SET(template, **facts), can_force=False, can_replace=True)
    replaced = [(loaded[d.feed].id,) if d.feed in loaded else () for d in deliveries]
    return Decision([Verdict(replaces=ids) for ids in replaced], others)
