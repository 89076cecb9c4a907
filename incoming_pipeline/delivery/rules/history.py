"""What the ledger knows of the files before a new one. `decide` goes by nothing else."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

from incoming_pipeline.config import Feed, FeedGroup
from incoming_pipeline.delivery.claims.findings import Source
from incoming_pipeline.delivery.claims.states import Claim, Delivery
from incoming_pipeline.delivery.modes import mode_of
from incoming_pipeline.delivery.rows.wrapping import starts_with
from incoming_pipeline.folders.archives import is_another_projects
from incoming_pipeline.folders.arrivals import Arrival
from incoming_pipeline.folders.pruned import pruned_at
from incoming_pipeline.ledger import Ledger
from incoming_pipeline.model.ledger import Entry

_DATES_FOR_A_HABIT, _DATES_REMEMBERED = 3, 1000


@dataclass(frozen=True)
class History:
    """The earlier deliveries that matter to one new file."""

    twins: Sequence[Entry] = ()
    """The loaded deliveries that have the same bytes."""
    namesakes: Sequence[Entry] = ()
    """The deliveries in today's table that have the same name, latest first."""
    same_date: Entry | None = None
    """In a feed that appends one file for each date: the delivery that has the file's date."""
    latest: Entry | None = None
    """In a mode that overwrites: the latest loaded delivery that the file would overwrite."""
    later: Entry | None = None
    """In a mode that overwrites: such a delivery with a higher date or number than the file."""
    versions: Sequence[Entry] = ()
    """For a fetched file: every delivery of that name, with any outcome, newest first."""
    beginning: Entry | None = None
    """For a fetched file that is appended: the latest namesake, if the file begins with it."""


@dataclass(frozen=True)
class LoadedSet:
    """A group's loaded deliveries of one date."""

    entries: Mapping[str, Entry] = field(default_factory=dict)
    """The deliveries, by the name of the feed."""
    pruned: frozenset[int] = frozenset()
    """The ids of the deliveries whose archives were pruned."""


def history_of(feed: Feed, delivery: Delivery, path: Path, ledger: Ledger) -> History:
    name, overwrites = delivery.name, not mode_of(feed).appends
    twins = ledger.loaded_with_bytes(
        feed.name, sha256=str(delivery.content_id), or_decrypted=bool(feed.decrypt)
    )
    namesakes, same_date = _may_correct(feed, delivery, ledger)
    may_have_grown = delivery.fetch_note and namesakes and not overwrites
    has_grown = may_have_grown and starts_with(feed, delivery, path, namesakes[0])
    return History(
        twins,
        namesakes,
        same_date=same_date,
        latest=_latest(feed, name, ledger) if overwrites and twins else None,
        later=_later(feed, delivery, ledger) if overwrites else None,
        versions=ledger.named(feed.name, name)[::-1] if delivery.fetch_note else (),
        beginning=namesakes[0] if has_grown else None,
    )


def has_file_to_replace(group: FeedGroup, claim: Claim, ledger: Ledger) -> bool:
    """Whether a loaded file is there that `retry --replace` would take out."""
    found = (_may_correct(group.feed(each.feed), each, ledger) for each in claim.deliveries)
    return any(map(any, found)) or bool(loaded_set_of(group, claim, ledger).entries)


def _may_correct(
    feed: Feed, delivery: Delivery, ledger: Ledger
) -> tuple[Sequence[Entry], Entry | None]:
    """The `namesakes` and the `same_date` of a file's history."""
    # A feed may have had one name for years, and only `replace` needs more than the latest.
    limit = None if feed.on_same_name == "replace" else 1
    namesakes = ledger.namesakes(feed, delivery.name, limit=limit)
    return namesakes, None if namesakes else _only_file_of_its_date(feed, delivery, ledger)


def loaded_set_of(group: FeedGroup, claim: Claim, ledger: Ledger) -> LoadedSet:
    """The set that has loaded for the claim's date. It is empty for a feed in no group."""
    if not group.is_declared or not (moment := claim.deliveries[0].taken.file_time):
        return LoadedSet()
    found = ledger.loaded_dated(*(feed.name for feed in group.feeds), when=moment)
    own = {e.feed: e for e in found[::-1] if not is_another_projects(group.feed(e.feed), e)}
    return LoadedSet(own, frozenset(e.id for e in own.values() if pruned_at(group.feed(e.feed), e)))


def count_unseen(files: Sequence[tuple[Arrival, str]], ledger: Ledger) -> int:
    """Count the first files that `decide` would surely load. Each is given with its hash.

    The count ends at a file that has the name or the bytes of an earlier file, or that is out of
    order.
    """
    feed, names = files[0][0].feed.name, [arrival.name for arrival, _ in files]
    is_fetched = any(arrival.fetch_note for arrival, _ in files)
    named = ledger.named(
        feed, *names, status=("loaded", "skipped", "undone") if is_fetched else "loaded"
    )
    twins = ledger.loaded_with_bytes(feed, sha256=tuple(digest for _, digest in files))
    seen = {*(entry.file_name for entry in named), *(entry.sha256 for entry in twins)}
    in_order = _count_in_order([arrival for arrival, _ in files], ledger)
    for count, (arrival, digest) in enumerate(files[:in_order]):
        if arrival.name in seen or digest in seen:
            return count
        seen |= {arrival.name, digest}
    return in_order


def _count_in_order(arrivals: Sequence[Arrival], ledger: Ledger) -> int:
    """Count the first files, up to one whose date or number is in doubt."""
    feed = arrivals[0].feed
    if mode_of(feed).appends:
        return _count_up_to_a_second_file(arrivals, ledger)
    if not (feed.date_in_name or feed.sequence_in_name):
        return len(arrivals)
    return _count_while(operator.le, arrivals, ledger)


def _count_while(
    follows: Callable[[Any, Any], bool], arrivals: Sequence[Arrival], ledger: Ledger
) -> int:
    """Count the first files whose date or number `follows` the highest one before it."""
    feed = arrivals[0].feed
    by, place_of = _ordered_by(feed), feed.date_of if feed.date_in_name else feed.number_of
    highest = next((getattr(e, by) for e in ledger.loaded_in_table_by(feed, by, limit=1)), None)
    for count, arrival in enumerate(arrivals):
        place = place_of(arrival.name)
        if place is None or (highest is not None and not follows(highest, place)):
            return count
        highest = place
    return len(arrivals)


def _count_up_to_a_second_file(arrivals: Sequence[Arrival], ledger: Ledger) -> int:
    """Count the first files, up to the first that repeats a date, if no date has had two yet."""
    feed, all_files = arrivals[0].feed, len(arrivals)
    if not _goes_by_date_alone(feed) or _count_while(operator.lt, arrivals, ledger) == all_files:
        return all_files
    if (by_date := _only_file_of_each_date(feed, ledger)) is None:
        return all_files
    dates = {*by_date}
    for count, arrival in enumerate(arrivals):
        if (date := feed.date_of(arrival.name)) in dates:
            return count
        dates.add(date)
    return all_files


def _only_file_of_its_date(feed: Feed, delivery: Delivery, ledger: Ledger) -> Entry | None:
    """The loaded file with this file's date, in a feed that has had one file for each date."""
    date, is_new = delivery.taken.file_time, delivery.source is not Source.RECOVERY
    if not (date and is_new and _goes_by_date_alone(feed)):
        return None
    if not ledger.loaded_dated(feed.name, when=date):
        return None
    by_date = _only_file_of_each_date(feed, ledger) or {}
    return by_date.get(date) if len(by_date) >= _DATES_FOR_A_HABIT else None


def _goes_by_date_alone(feed: Feed) -> bool:
    """Whether a second file for a date would add its rows, and no setting says that it should."""
    is_expected = feed.sequence_in_name or feed.on_same_name == "load"
    return bool(feed.date_in_name and mode_of(feed).appends and not is_expected)


def _only_file_of_each_date(feed: Feed, ledger: Ledger) -> dict[datetime | None, Entry] | None:
    """The latest loaded deliveries by their dates, or None if some date has had two."""
    # In a feed with several files a day, the first few are enough to tell.
    for limit in (10, _DATES_REMEMBERED):
        entries = [entry for entry in ledger.loaded_in_table(feed, limit=limit) if entry.file_time]
        if len(by_date := {entry.file_time: entry for entry in entries}) < len(entries):
            return None
    return by_date


def _ordered_by(feed: Feed) -> Literal["file_time", "file_number"]:
    return "file_time" if feed.date_in_name else "file_number"


def _latest(feed: Feed, name: str, ledger: Ledger) -> Entry | None:
    entries = _one_then_the_rest(partial(ledger.loaded_in_table, feed))
    return next((e for e in entries if mode_of(feed).overlap(feed, e.file_name, name)), None)


def _later(feed: Feed, delivery: Delivery, ledger: Ledger) -> Entry | None:
    by = _ordered_by(feed)
    if (own := getattr(delivery.taken, by)) is None:
        return None
    entries = _one_then_the_rest(partial(ledger.loaded_in_table_by, feed, by))
    later = takewhile(lambda e: getattr(e, by) is not None and getattr(e, by) > own, entries)
    return next((e for e in later if mode_of(feed).overlap(feed, e.file_name, delivery.name)), None)


def _one_then_the_rest(question: Callable[..., list[Entry]]) -> Iterator[Entry]:
    """Ask for one entry first. That is usually enough, and there may be years of others."""
    yield from question(limit=1)
    yield from question()[1:]
