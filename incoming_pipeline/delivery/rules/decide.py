"""Whether a file loads, is passed over, or stops its feed for a person.

This module puts in order the rules of `one_file`, `sets` and `taken_again`. None of them reads or
changes anything. They are given the files and their `History`, and they return a `Verdict` for each
file or raise a `RuleStop`.
"""

from collections.abc import Sequence

from incoming_pipeline.config import Feed, FeedGroup
from incoming_pipeline.delivery.claims.findings import Verdict
from incoming_pipeline.delivery.claims.states import Delivery
from incoming_pipeline.delivery.modes import mode_of
from incoming_pipeline.delivery.rules import codes
from incoming_pipeline.delivery.rules.decision import Decision, File
from incoming_pipeline.delivery.rules.history import LoadedSet
from incoming_pipeline.delivery.rules.one_file import (
    Ruling,
    require_end_of_history,
    rule_on,
    verdict_of,
)
from incoming_pipeline.delivery.rules.sets import as_one_set, require_every_member, set_sent_again
from incoming_pipeline.delivery.rules.taken_again import (
    as_before,
    fetched_once_more,
    given_up_before,
)
from incoming_pipeline.model.errors import FileFault, RuleStop
from incoming_pipeline.model.names import shown
from incoming_pipeline.model.problems import joined


def decide(
    group: FeedGroup,
    files: Sequence[File],
    loaded_set: LoadedSet,
    *,
    forced: bool = False,
    replacing: bool = False,
    is_recovered: bool = False,
) -> Decision:
    """Decide on one file, or on a group's set. `forced` and `replacing` are options of `retry`."""
    if all(lost := [file.delivery.lost for file in files]):
        return Decision([as_before(entry) for entry in lost if entry])
    # A set is passed over whole or not at all: its good members are sent again as they were.
    for rule in (fetched_once_more,) if forced else (given_up_before, fetched_once_more):
        if all(passed_over := [rule(file) for file in files]):
            return Decision([verdict for verdict in passed_over if verdict])
    require_every_member(group, files, loaded_set)
    if loaded_set.entries:
        decision = set_sent_again(group, files, loaded_set, may_replace=forced or replacing)
        rulings = [Ruling(verdict) for verdict in decision.verdicts]
    else:
        rulings = [rule_on(file, replacing=replacing) for file in files]
        decision = Decision(as_one_set(files, [verdict_of(ruling) for ruling in rulings]))
    # This check comes first, so that nobody is offered a --force that would be refused.
    for file, verdict in () if is_recovered else zip(files, decision.verdicts, strict=True):
        require_end_of_history(file, verdict)
    for file, ruling in zip(files, rulings, strict=True):
        if ruling.doubts and not forced:
            doubts = joined(ruling.doubts, ", and ")
            problem = doubts.within("{file} {cause}.", file=file.delivery.label)
            raise RuleStop(problem, can_replace=ruling.can_replace)
    return decision


def decide_once_read(feed: Feed, delivery: Delivery, *, forced: bool) -> Verdict:
    """Apply `on_empty`. It is the only rule that needs the file to have been read."""
    counts = delivery.counts
    if delivery.outcome != "loaded" or delivery.lost or counts.records:
        return delivery.verdict
    empties = mode_of(feed).emptied(feed)
    policy = feed.on_empty or ("block" if empties else "load")
    if policy == "block" and not forced:
        template = "{file} has no records{effect}. on_empty can be load or skip."
        effect = f", so it would empty {empties}" if empties else ""
        raise RuleStop(codes.EMPTY(template, file=delivery.label, effect=effect))
    return Verdict("skipped", "has no records") if policy == "skip" else delivery.verdict


def require_date_and_number(feed: Feed, name: str) -> None:
    for part, setting, spelling, found in (
        ("date", "date_in_name", feed.date_in_name, feed.date_of(name)),
        ("number", "sequence_in_name", feed.sequence_in_name, feed.number_of(name)),
    ):
        if spelling and found is None:
            template = "{file} has no {part} in its name like {setting}, {spelling}."
            facts = {"part": part, "setting": setting, "spelling": spelling}
            raise FileFault(codes.NO_DATE_OR_NUMBER(template, file=shown(name), **facts))
