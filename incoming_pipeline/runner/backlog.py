"""Which waiting files a lane takes next, and what holds them back."""

from dataclasses import dataclass, replace
from datetime import datetime

from incoming_pipeline.config import Lane, Project
from incoming_pipeline.folders.arrivals import Arrival, Listing, list_input
from incoming_pipeline.folders.lane import LaneFolders
from incoming_pipeline.folders.layout import Folders
from incoming_pipeline.folders.memory import Memory
from incoming_pipeline.model.errors import FeedBlocked
from incoming_pipeline.model.keys import base_key, date_label
from incoming_pipeline.runner.reasons import clock


@dataclass(frozen=True)
class Upcoming:
    key: str
    arrivals: list[Arrival]
    hold: str | None = None
    """What it waits for, other than time."""
    advice: str | None = None
    behind: bool = False
    """It is complete, and held only by `after`."""

    @property
    def settles_in(self) -> float:
        return max(arrival.settles_in for arrival in self.arrivals)

    @property
    def reason(self) -> str:
        first = min(self.arrivals, key=lambda arrival: arrival.since)
        if self.hold:
            waits = f"Waiting since {clock(first.since)} for {self.hold}."
            return f"{waits}\n{self.advice}" if self.advice else waits
        last = max(self.arrivals, key=lambda arrival: arrival.settles_in)
        if last.settles_in:
            return f"Waiting since {clock(last.since)} for {last.name} to settle."
        return f"{first.name} has been waiting since {clock(first.since)}."


def listings(lane: Lane) -> list[Listing]:
    return [list_input(feed) for feed in lane.feeds]


def upcoming(project: Project, lane: Lane, listed: list[Listing] | None = None) -> Upcoming | None:
    try:
        found = _next_set(lane, listed or listings(lane))
    except FileNotFoundError:
        # Somebody took the file between the listing and the look at it.
        return upcoming(project, lane)
    if found is None or found.hold:
        return found
    for arrival in found.arrivals:
        if held := _gap(lane, arrival) or _marker(arrival):
            return replace(found, hold=held[0], advice=held[1])
    for name in lane.after:
        if state := _unfinished(project.lane(name)):
            return replace(found, hold=f"{name}, which {state}", behind=True)
    return found


def _next_set(lane: Lane, listed: list[Listing]) -> Upcoming | None:
    heads = [listing.arrival(listing.waiting[0]) for listing in listed if listing.waiting]
    if not heads:
        return None
    keys = LaneFolders(lane).keys
    if not lane.is_group or not lane.feeds[0].date_in_name:
        found = Upcoming(keys.next(base_key(heads[0].path.name)), heads)
        return _completed(lane, found, None)
    dates = [head.feed.date_of(head.path.name) for head in heads]
    if None in dates:
        misnamed = heads[dates.index(None)]
        return Upcoming(keys.next(base_key(misnamed.path.name)), [misnamed])
    date = min(filter(None, dates))
    members = [head for head, own in zip(heads, dates, strict=True) if own == date]
    found = Upcoming(keys.next(date_label(date)), members)
    resent = all(date in _memory(member).dates for member in members)
    return found if resent else _completed(lane, found, date)


def _completed(lane: Lane, found: Upcoming, date: datetime | None) -> Upcoming:
    present = {arrival.feed.name for arrival in found.arrivals}
    absent = [feed.name for feed in lane.feeds if feed.name not in present]
    if not absent:
        return found
    return replace(
        found,
        hold=f"{', '.join(absent)} to complete the set of {found.key}",
        advice=_give_up(lane, date_label(date) if date else absent[0]),
    )


def _memory(arrival: Arrival) -> Memory:
    return Memory.read(Folders(arrival.feed.path).state) or Memory()


def _give_up(lane: Lane, what: str) -> str:
    return f'If it will never come, run: incoming skip {lane.name} --missing {what} --reason "..."'


def _gap(lane: Lane, arrival: Arrival) -> tuple[str, str] | None:
    number = arrival.feed.number_of(arrival.path.name)
    last = None if number is None else _memory(arrival).last_number
    if number is None or last is None or number <= last + 1:
        return None
    missing = str(last + 1) if number == last + 2 else f"{last + 1}..{number - 1}"
    return f"number {missing}, which comes before {arrival.name}", _give_up(lane, missing)


def _marker(arrival: Arrival) -> tuple[str, None] | None:
    return (f"{arrival.name}{arrival.feed.done_marker}", None) if arrival.lacks_marker else None


def _unfinished(lane: Lane) -> str | None:
    folders = LaneFolders(lane)
    # In the order in which a file moves, so that one on its way is seen in one place or the other.
    waiting = any(listing.waiting for listing in listings(lane))
    try:
        in_flight = folders.flight() or folders.in_process()
    except FeedBlocked:
        return "is blocked"
    if folders.block_reason():
        return "is blocked"
    if in_flight:
        return "has a file in Process"
    return "has files waiting" if waiting else None


def known_keys(lane: Lane) -> list[str]:
    """The partitions of what is in flight or waiting."""
    folders = LaneFolders(lane)
    listed = listings(lane)
    if lane.is_group and lane.feeds[0].date_in_name:
        dates = {listing.feed.date_of(name) for listing in listed for name in listing.waiting}
        bases = [date_label(date) for date in sorted(filter(None, dates))]
    else:
        bases = [base_key(name) for name in listed[0].waiting]
    flight = folders.flight()
    return [*([flight.key] if flight else []), *map(folders.keys.next, bases)]


def is_known_key(lane: Lane, key: str) -> bool:
    return LaneFolders(lane).keys.is_finished(key) or key in known_keys(lane)
