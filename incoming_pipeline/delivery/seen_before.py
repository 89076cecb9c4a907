"""The rules for files seen before."""

import re

from incoming_pipeline.config import Feed
from incoming_pipeline.databases import Ledger
from incoming_pipeline.delivery.modes import mode_of
from incoming_pipeline.delivery.states import Delivery
from incoming_pipeline.model.errors import FileFault, RuleStop
from incoming_pipeline.model.ledger import Entry


def require_date_and_number(feed: Feed, name: str) -> None:
    if feed.date_in_name and feed.date_of(name) is None:
        raise FileFault(f"{name} has no date in its name like date_in_name, {feed.date_in_name}.")
    if feed.sequence_in_name and feed.number_of(name) is None:
        raise FileFault(
            f"{name} has no number in its name like sequence_in_name, {feed.sequence_in_name}."
        )


def judge(feed: Feed, delivery: Delivery, ledger: Ledger, *, forced: bool) -> None:
    """Set the delivery's outcome, or stop for a person."""
    stops = (
        _same_bytes(feed, delivery, twin, ledger)
        if (twin := _twin(feed, delivery, ledger))
        else [*_same_name(feed, delivery, ledger), *_out_of_order(feed, delivery, ledger)]
    )
    if stops and not forced:
        raise RuleStop(f"{delivery.name} {', and '.join(stops)}.")
    if stops:
        delivery.will_load("forced")


def _twin(feed: Feed, delivery: Delivery, ledger: Ledger) -> Entry | None:
    edition: dict[str, object] = {}
    if feed.date_in_name:
        edition["file_time"] = delivery.file_time
    if feed.sequence_in_name:
        edition["file_number"] = delivery.file_number
    twins = ledger.find(feed=feed.name, status="loaded", sha256=delivery.sha256, limit=1, **edition)  # type: ignore[arg-type]
    if not twins:
        return None
    has_records = delivery.size if feed.handler else twins[0].rows_loaded + twins[0].rows_rejected
    return twins[0] if has_records else None


def _same_bytes(feed: Feed, delivery: Delivery, twin: Entry, ledger: Ledger) -> list[str]:
    same = f"the bytes of {twin.file_name} (id {twin.id})"
    if feed.on_duplicate == "block":
        return [f"has {same}, and on_duplicate is block"]
    if feed.on_duplicate is None and not mode_of(feed).can_undo:
        latest = ledger.find(feed=feed.name, status="loaded", limit=1)[0]
        if latest.id != twin.id:
            return [f"has {same}, so it would roll the table back from {latest.file_name}"]
    if feed.on_duplicate != "load":
        delivery.will_not_load("duplicate", f"has {same}")
    return []


def _same_name(feed: Feed, delivery: Delivery, ledger: Ledger) -> list[str]:
    accumulates = mode_of(feed).can_undo or bool(feed.after_sql)
    has_wildcard = bool(re.search(r"[*?]|\[.+]", feed.pattern))
    policy = feed.on_same_name or ("block" if accumulates and has_wildcard else "load")
    if policy == "load":
        return []
    namesakes = ledger.find(feed=feed.name, status="loaded", file_name=delivery.name)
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
    for latest in ledger.find(feed=feed.name, status="loaded", order_by=field, limit=1):
        if (theirs := getattr(latest, field)) is not None and own < theirs:
            return [
                f"comes before {latest.file_name}, which has loaded, so it would roll the "
                "table back"
            ]
    return []
