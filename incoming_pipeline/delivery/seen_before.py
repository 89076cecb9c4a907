"""The rules for files seen before."""

import re
from collections.abc import Iterator
from typing import Any

from incoming_pipeline.config import Feed
from incoming_pipeline.databases import Ledger
from incoming_pipeline.delivery.modes import mode_of
from incoming_pipeline.delivery.states import Delivery
from incoming_pipeline.model.errors import FileFault, RuleStop
from incoming_pipeline.model.ledger import Entry
from incoming_pipeline.model.names import shown


def require_date_and_number(feed: Feed, name: str) -> None:
    if feed.date_in_name and feed.date_of(name) is None:
        raise FileFault(
            f"{shown(name)} has no date in its name like date_in_name, {feed.date_in_name}."
        )
    if feed.sequence_in_name and feed.number_of(name) is None:
        raise FileFault(
            f"{shown(name)} has no number in its name like sequence_in_name, "
            f"{feed.sequence_in_name}."
        )


def judge(feed: Feed, delivery: Delivery, ledger: Ledger, *, forced: bool) -> None:
    """Set the delivery's outcome, or stop for a person."""
    stops = (
        _same_bytes(feed, delivery, twin, ledger)
        if (twin := _twin(feed, delivery, ledger))
        else [*_same_name(feed, delivery, ledger), *_out_of_order(feed, delivery, ledger)]
    )
    if stops and not forced:
        raise RuleStop(f"{delivery.label} {', and '.join(stops)}.")
    if stops:
        delivery.will_load("forced")


def loaded_here(feed: Feed, ledger: Ledger, **filters: Any) -> list[Entry]:
    """The feed's loaded deliveries, newest first, but for those that went to another table."""
    entries = ledger.find(feed=feed.name, status="loaded", **filters)
    if all(_is_here(feed, entry) for entry in entries):
        return entries
    limit = filters.pop("limit", None)
    every = ledger.find(feed=feed.name, status="loaded", **filters)
    return [entry for entry in every if _is_here(feed, entry)][:limit]


def _newest_first(feed: Feed, ledger: Ledger, **filters: Any) -> Iterator[Entry]:
    """As `loaded_here`, but the rest are read only if the first will not do."""
    yield from loaded_here(feed, ledger, limit=1, **filters)
    yield from loaded_here(feed, ledger, **filters)[1:]


def _is_here(feed: Feed, entry: Entry) -> bool:
    return entry.table_name is None or feed.has_table(entry.table_name)


def _is_same_kind(feed: Feed, one: str, other: str) -> bool:
    """Whether the same `process` rule is for both names, or is likely to be once it is written."""
    rules = feed.rule_for(one), feed.rule_for(other)
    if any(rules) or not feed.process:
        return rules[0] == rules[1]
    return _letters(one) == _letters(other)


def _letters(name: str) -> str:
    return re.sub(r"[\W\d_]", "", name.casefold())


def _twin(feed: Feed, delivery: Delivery, ledger: Ledger) -> Entry | None:
    edition: dict[str, Any] = {}
    if feed.date_in_name:
        edition["file_time"] = delivery.file_time
    if feed.sequence_in_name:
        edition["file_number"] = delivery.file_number
    hashes = ("sha256", "content_sha256") if feed.decrypt else ("sha256",)
    searches: list[dict[str, Any]] = [{name: delivery.content_id} for name in hashes]
    twins = [
        entry
        for search in searches
        for entry in ledger.find(feed=feed.name, status="loaded", **search, **edition)
        if _is_same_kind(feed, entry.file_name, delivery.name)
        and mode_of(feed).overlap(feed, entry.file_name, delivery.name)
    ]
    twins.sort(key=lambda entry: (not _is_here(feed, entry), -entry.id))
    if not twins:
        return None
    has_records = delivery.size if feed.handler else twins[0].rows_loaded + twins[0].rows_rejected
    return twins[0] if has_records else None


def _same_bytes(feed: Feed, delivery: Delivery, twin: Entry, ledger: Ledger) -> list[str]:
    same = f"the bytes of {twin.label} (id {twin.id})"
    if not _is_here(feed, twin) and feed.on_duplicate != "load":
        return [f"has {same}, which loaded into {twin.table_name} and not {feed.table_name}"]
    if feed.on_duplicate == "block":
        return [f"has {same}, and on_duplicate is block"]
    if feed.on_duplicate is None and not mode_of(feed).can_undo:
        latest = next(
            entry
            for entry in _newest_first(feed, ledger)
            if mode_of(feed).overlap(feed, entry.file_name, delivery.name)
        )
        if latest.id != twin.id:
            return [f"has {same}, so it would roll the table back from {latest.label}"]
    if feed.on_duplicate != "load":
        delivery.will_not_load("duplicate", f"has {same}")
        if feed.is_raw and not feed.process and _letters(twin.file_name) != _letters(delivery.name):
            delivery.notices = [
                "it is taken for a duplicate, but is named like another kind of file. If it is "
                "one, add the process rules or set on_duplicate: load, and deliver it again"
            ]
    return []


def _same_name(feed: Feed, delivery: Delivery, ledger: Ledger) -> list[str]:
    accumulates = mode_of(feed).can_undo or bool(feed.after_sql)
    has_wildcard = bool(re.search(r"[*?]|\[.+]", feed.pattern))
    policy = feed.on_same_name or ("block" if accumulates and has_wildcard else "load")
    if policy == "load":
        return []
    namesakes = loaded_here(feed, ledger, file_name=delivery.name)
    if not namesakes:
        return []
    if policy == "block":
        return [
            f"has the name of a loaded file (id {namesakes[0].id}) and new bytes, so it may be a "
            "correction (on_same_name: replace swaps the old rows for the new)"
        ]
    if policy == "skip":
        delivery.will_not_load("skipped", f"has the name of id {namesakes[0].id}")
    elif mode_of(feed).can_undo:
        delivery.replaces = [entry.id for entry in namesakes]
    return []


def _out_of_order(feed: Feed, delivery: Delivery, ledger: Ledger) -> list[str]:
    field = "file_time" if feed.date_in_name else "file_number"
    own = getattr(delivery, field)
    if mode_of(feed).can_undo or own is None:
        return []
    for other in _newest_first(feed, ledger, order_by=field):
        if (theirs := getattr(other, field)) is None or theirs <= own:
            break
        if mode_of(feed).overlap(feed, other.file_name, delivery.name):
            return [
                f"comes before {other.label}, which has loaded, so it would roll the table back"
            ]
    return []
