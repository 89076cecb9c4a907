"""`skip --missing`: giving up on a file that will never come."""

import re
from dataclasses import replace
from datetime import UTC, datetime

from incoming_pipeline.config import Feed, Lane, Project
from incoming_pipeline.folders.arrivals import Arrival
from incoming_pipeline.folders.lane import LaneFolders
from incoming_pipeline.folders.memory import Memory
from incoming_pipeline.model.errors import ConfigError, Refused
from incoming_pipeline.model.keys import base_key, date_label
from incoming_pipeline.model.ledger import Entry
from incoming_pipeline.runner import remember
from incoming_pipeline.runner.backlog import listings
from incoming_pipeline.runner.look import stop_reason
from incoming_pipeline.runner.recovery import attending, give_up
from incoming_pipeline.steps.claim import new_flight
from incoming_pipeline.steps.work import Work


def skip_missing(project: Project, name: str, what: str, reason: str) -> list[str]:
    lane = project.lane(name)
    with attending(lane) as (folders, link):
        flight = folders.flight()
        if flight or stop_reason(folders, flight):
            raise Refused(f"{lane.name} has a file to deal with first. See: incoming status")
        database = link.open()
        if not remember.has_memory(folders):
            remember.rebuild(folders, database.ledger)
        moment, numbers = _parse(lane, what)
        if numbers:
            _require_next(lane, folders, numbers)
        others = _others(lane, what, moment, numbers)
        present = {arrival.feed.name for arrival in others}
        if len(present) == len(lane.feeds):
            raise Refused(f"{what} is not missing: {others[0].name} is in Input.")
        lines = []
        if lane.is_group and others:
            key = folders.keys.next(date_label(moment) if moment else base_key(others[0].path.name))
            flight = new_flight(key, others, database)
            folders.save(flight, new=True)
            lines = give_up(project, Work(lane, folders, link, flight), reason)
        for feed in lane.feeds:
            if feed.name not in present:
                entry = _entry(database.ledger.allocate(1), feed, what, reason)
                entry = replace(entry, file_time=moment, file_date=moment and moment.date())
                entry = replace(entry, file_number=numbers[-1] if numbers else None)
                database.ledger.record(entry)
                remember.learn(folders, [entry])
                lines.append(f"{feed.name}: gave up on {what}")
    return lines


def _entry(id: int, feed: Feed, what: str, reason: str) -> Entry:
    name = f"(missing {what})"
    return Entry(id, feed.name, name, "skipped", id, loaded_at=datetime.now(UTC), note=reason)


def _parse(lane: Lane, what: str) -> tuple[datetime | None, range | None]:
    numbers = re.fullmatch(r"(\d{1,18})(?:\.\.(\d{1,18}))?", what)
    if numbers and any(feed.sequence_in_name for feed in lane.feeds):
        if found := range(int(numbers[1]), int(numbers[2] or numbers[1]) + 1):
            return None, found
    elif lane.is_group and not lane.feeds[0].date_in_name and what in (f.name for f in lane.feeds):
        return None, None
    try:
        return datetime.fromisoformat(what).replace(tzinfo=None), None
    except ValueError:
        if moment := lane.feeds[0].date_of(what):
            return moment, None
    raise ConfigError(
        "--missing takes a date such as 2026-01-31 or, with sequence_in_name, a number; not "
        f'"{what}". '
        "See: incoming status"
    )


def _require_next(lane: Lane, folders: LaneFolders, numbers: range) -> None:
    lasts = [(Memory.read(member.state) or Memory()).last_number for member in folders.of.values()]
    known = [last for last in lasts if last is not None]
    if known and numbers[0] != min(known) + 1:
        raise Refused(f"The next number that {lane.name} waits for is {min(known) + 1}.")


def _others(lane: Lane, what: str, moment: datetime | None, numbers: range | None) -> list[Arrival]:
    """Each feed's first waiting file that belongs with the missing one."""
    found = []
    for listing in listings(lane):
        feed, names = listing.feed, listing.waiting
        if numbers:
            names = [n for n in names if (own := feed.number_of(n)) is not None and own in numbers]
        elif moment:
            names = [name for name in names if feed.date_of(name) == moment]
        elif feed.name == what and names:
            raise Refused(f"{what} is not missing: it has a file in Input.")
        found += [listing.arrival(name) for name in names[:1]]
    return found
