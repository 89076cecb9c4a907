"""The rules for a file that has the bytes, name or date of a loaded one, or is out of order."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from incoming_pipeline.config import Feed
from incoming_pipeline.delivery.claims.findings import Verdict
from incoming_pipeline.delivery.modes import mode_of
from incoming_pipeline.delivery.rules import codes
from incoming_pipeline.delivery.rules.decision import File
from incoming_pipeline.folders.names import has_wildcard
from incoming_pipeline.ledger import is_in_todays_table
from incoming_pipeline.model.errors import RuleStop
from incoming_pipeline.model.ledger import Entry
from incoming_pipeline.model.problems import Problem


@dataclass(frozen=True)
class Ruling:
    """The verdict on one file. If there are doubts, it holds only once a person forces the file."""

    verdict: Verdict = field(default_factory=Verdict)
    doubts: tuple[Problem, ...] = ()
    """Each sentence follows the file's name, such as "has the bytes of a.csv"."""
    can_replace: bool = False


def rule_on(file: File, *, replacing: bool) -> Ruling:
    feed, delivery, history = file
    corrected = next(iter(history.namesakes), history.same_date)
    if replacing and corrected:
        return Ruling(Verdict(replaces=(corrected.id,)))
    twins, edition = _twins(file), (delivery.taken.file_time, delivery.taken.file_number)
    if same := [twin for twin in twins if _edition(feed, twin) == edition]:
        return _same_bytes(file, same[0])
    ruling = _same_name(file)
    if ruling.verdict.outcome != "loaded":
        doubts = (*_out_of_order(file),)
        return Ruling(doubts=doubts, can_replace=True) if doubts else ruling
    repeat = _repeat(feed, twins[0]) if twins else Ruling()
    verdict = ruling.verdict if repeat.verdict.outcome == "loaded" else repeat.verdict
    doubts = (*ruling.doubts, *repeat.doubts)
    if verdict.outcome == "loaded" and not verdict.replaces:
        doubts = (*doubts, *_out_of_order(file)) or (*_grown(file), *_same_date(file))
    return Ruling(verdict, doubts, can_replace=bool(corrected))


def verdict_of(ruling: Ruling) -> Verdict:
    return (
        Verdict(note="forced", replaces=ruling.verdict.replaces)
        if ruling.doubts
        else ruling.verdict
    )


def _twins(file: File) -> list[Entry]:
    """The loaded deliveries with the same bytes, unless they were empty. The likeliest is first."""
    feed, delivery, history = file
    twins = [
        entry
        for entry in history.twins
        if (delivery.size if feed.handler else entry.rows_loaded + entry.rows_rejected)
        and _is_same_kind(feed, entry.file_name, delivery.name)
        and mode_of(feed).overlap(feed, entry.file_name, delivery.name)
    ]
    return sorted(twins, key=lambda entry: (not is_in_todays_table(feed, entry), -entry.id))


def _same_bytes(file: File, twin: Entry) -> Ruling:
    """Apply `on_duplicate`: the file has the bytes, date and number of a loaded file."""
    feed, delivery, history = file
    code, policy = codes.DUPLICATE, feed.on_duplicate
    if policy == "load":
        return Ruling()
    if not is_in_todays_table(feed, twin):
        why = f"which loaded into {twin.table_name} and not {feed.table_name}"
    elif policy == "block":
        why = "and on_duplicate is block"
    elif not policy and history.latest and history.latest.id != twin.id:
        code, why = codes.ROLLS_BACK, f"so it would roll the table back from {history.latest.label}"
    elif not policy and feed.is_raw and not feed.process and _differ(twin.file_name, delivery.name):
        why = (
            "but is named like another kind of file (add the process rules, or set on_duplicate "
            "to load or skip)"
        )
    else:
        return Ruling(Verdict("duplicate", _has_bytes_of(twin)))
    return Ruling(doubts=(code("{same}, {why}", same=_has_bytes_of(twin), why=why),))


def _repeat(feed: Feed, twin: Entry) -> Ruling:
    """Apply `on_repeat`: the file has the bytes of a loaded file, and another date or number."""
    makes_other_rows = any(column.is_from_name for column in feed.all_columns)
    default = "load" if makes_other_rows or feed.on_duplicate == "load" else "block"
    policy = feed.on_repeat or default
    if policy == "load" or not mode_of(feed).appends or not is_in_todays_table(feed, twin):
        return Ruling()
    if policy == "skip":
        return Ruling(Verdict("duplicate", _has_bytes_of(twin)))
    template = "{same}, so its rows would stand twice (on_repeat can be load or skip)"
    return Ruling(doubts=(codes.REPEAT(template, same=_has_bytes_of(twin)),))


def _same_name(file: File) -> Ruling:
    """Apply `on_same_name`: the file has the name of a loaded file."""
    feed, delivery, history = file
    mode, namesakes = mode_of(feed), history.namesakes
    may_double = mode.appends or feed.after_sql
    default = "block" if may_double and has_wildcard(feed.pattern) else "load"
    policy = feed.on_same_name or default
    if policy == "load" or not namesakes:
        return Ruling()
    if policy == "skip":
        return Ruling(Verdict("skipped", f"has the name of id {namesakes[0].id}"))
    if policy == "block":
        if namesakes[0].content_id == delivery.content_id:
            return Ruling()  # It has no records, or it would be a duplicate.
        template = (
            "has the name of a loaded file (id {id}) and new bytes, so it may be a correction "
            "(on_same_name can be replace, load or skip)"
        )
        return Ruling(doubts=(codes.SAME_NAME(template, id=namesakes[0].id),))
    if mode.appends:
        return Ruling(Verdict(replaces=tuple(entry.id for entry in namesakes)))
    if namesakes[1:] and (feed.history or not mode.emptied(feed)):
        template = (
            "has the name of {count:,} loaded files, so it may be one more of them, and not a "
            "correction as on_same_name: replace has it. If so, set on_same_name: load"
        )
        return Ruling(doubts=(codes.SAME_NAME(template, count=len(namesakes)),))
    return Ruling(Verdict(replaces=(namesakes[0].id,)))


def _out_of_order(file: File) -> Iterator[Problem]:
    if later := file.history.later:
        template = "comes before {later}, which has loaded, so it would roll the table back"
        yield codes.ROLLS_BACK(template, later=later.label)


def _same_date(file: File) -> Iterator[Problem]:
    """A sender may give a correction a name such as `orders_20260105_v2.csv`."""
    if first := file.history.same_date:
        template = (
            "has the date of {first} (id {id}). Every date has had one file so far, so it may be a "
            "correction under another name"
        )
        yield codes.SAME_DATE(template, first=first.label, id=first.id)


def _grown(file: File) -> Iterator[Problem]:
    """Appending a file that was fetched before it was finished would double its first rows."""
    feed, earlier = file.feed, file.history.beginning
    if earlier and (earlier.rows_loaded or feed.handler) and not feed.on_same_name:
        template = (
            "only adds to the end of its previous version (id {id}), which may have been "
            "unfinished. Loading it would double that one's rows (on_same_name can be replace or "
            "load)"
        )
        yield codes.GROWN(template, id=earlier.id)


def require_end_of_history(file: File, verdict: Verdict) -> None:
    """A history grows only at its end, unless the file replaces an earlier file."""
    feed, delivery, history = file
    adds = feed.history and verdict.outcome == "loaded" and not verdict.replaces
    if adds and delivery.taken.file_time and history.later:
        problem = codes.BEFORE_END_OF_HISTORY(
            "{file} is dated before {later}, which has loaded, and the history in {table} is only "
            "added to at its end.",
            file=delivery.label,
            later=history.later.label,
            table=feed.table_name,
        )
        raise RuleStop(problem, can_force=False, can_replace=bool(history.namesakes))


def _has_bytes_of(twin: Entry) -> str:
    return f"has the bytes of {twin.label} (id {twin.id})"


def _edition(feed: Feed, entry: Entry) -> tuple[datetime | None, int | None]:
    return (
        entry.file_time if feed.date_in_name else None,
        entry.file_number if feed.sequence_in_name else None,
    )


def _is_same_kind(feed: Feed, one: str, other: str) -> bool:
    """Whether the same `process` rule is for both names, or is likely to be once it is written."""
    rules = feed.rule_for(one), feed.rule_for(other)
    return rules[0] == rules[1] if any(rules) or not feed.process else not _differ(one, other)


def _differ(one: str, other: str) -> bool:
    """Whether two names have other letters, and not just other digits."""
    return len({re.sub(r"[\W\d_]", "", name.casefold()) for name in (one, other)}) > 1
