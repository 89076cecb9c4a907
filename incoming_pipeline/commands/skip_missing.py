"""`skip --missing`: giving up on a file that will never come."""

import re
from dataclasses import replace
from datetime import datetime

from incoming_pipeline.commands.repair import require_reason
from incoming_pipeline.commands.skip import give_up
from incoming_pipeline.config import FeedGroup, Project
from incoming_pipeline.databases import DuckDBFactory
from incoming_pipeline.delivery import ledger_cache
from incoming_pipeline.delivery.claim import new_claim
from incoming_pipeline.delivery.states import skipped_entry
from incoming_pipeline.delivery.work import lock_feed
from incoming_pipeline.folders.arrivals import Arrival
from incoming_pipeline.folders.notes import LedgerSummary
from incoming_pipeline.model.errors import ConfigError, Refused
from incoming_pipeline.model.keys import base_key, date_label
from incoming_pipeline.status.backlog import listings
from incoming_pipeline.status.feed_state import feed_state


def skip_missing(
    project: Project,
    name: str,
    what: str,
    reason: str,
    *,
    duckdb_factory: DuckDBFactory | None = None,
) -> list[str]:
    require_reason(reason)
    group = project.group_of(name)
    with lock_feed(project, group, duckdb_factory) as locked:
        folders, state = locked.folders, feed_state(project, group, locked=True)
        if state.claim or state.blocked:
            raise Refused(f"{group.name} has a file to deal with first. See: incoming status")
        if not ledger_cache.is_current(folders):
            ledger_cache.rebuild(folders, locked.database.ledger)
        moment, numbers = _parse(group, what)
        if numbers:
            _require_next(group, numbers)
        others = _others(group, what, moment, numbers)
        absent = [feed for feed in group.feeds if all(file.feed != feed for file in others)]
        if not absent:
            raise Refused(f"{what} is not missing: {others[0].label} is in Input.")
        lines, ledger = [], locked.database.ledger
        if others:
            key = folders.keys.next(date_label(moment) if moment else base_key(others[0].name))
            work = locked.work_on(new_claim(locked, [(key, file) for file in others]))
            work.save(new=True)
            lines = give_up(work, reason)
        for feed in absent:
            entry = replace(
                skipped_entry(locked.new_ids(1), feed.name, f"(missing {what})", reason),
                file_time=moment,
                file_date=moment and moment.date(),
                file_number=numbers[-1] if numbers else None,
            )
            with ledger_cache.rebuilt_after(locked):
                ledger.record(entry)
            lines.append(f"{feed.name}: gave up on {what}")
    return lines


def _parse(group: FeedGroup, what: str) -> tuple[datetime | None, range | None]:
    numbers = re.fullmatch(r"(\d{1,18})(?:\.\.(\d{1,18}))?", what)
    if numbers and any(feed.sequence_in_name for feed in group.feeds):
        if found := range(int(numbers[1]), int(numbers[2] or numbers[1]) + 1):
            return None, found
    elif (
        group.is_declared
        and not group.feeds[0].date_in_name
        and what in (f.name for f in group.feeds)
    ):
        return None, None
    try:
        return datetime.fromisoformat(what).replace(tzinfo=None), None
    except ValueError:
        if moment := group.feeds[0].date_of(what):
            return moment, None
    raise ConfigError(
        "--missing takes a date such as 2026-01-31 or, with sequence_in_name, a number; not "
        f'"{what}". '
        "See: incoming status"
    )


def _require_next(group: FeedGroup, numbers: range) -> None:
    lasts = [LedgerSummary.of(feed).last_number for feed in group.feeds]
    known = [last for last in lasts if last is not None]
    if known and numbers[0] != min(known) + 1:
        raise Refused(f"The next number that {group.name} waits for is {min(known) + 1}.")


def _others(
    group: FeedGroup, what: str, moment: datetime | None, numbers: range | None
) -> list[Arrival]:
    """Each feed's first waiting file that belongs with the missing one."""
    found = []
    for listing in listings(group):
        feed, names = listing.feed, listing.waiting
        if numbers:
            names = [
                n
                for n in names
                if (own := feed.number_of(listing.name_of(n))) is not None and own in numbers
            ]
        elif moment:
            names = [name for name in names if feed.date_of(listing.name_of(name)) == moment]
        elif feed.name == what and names:
            raise Refused(f"{what} is not missing: it has a file in Input.")
        found += [listing.arrival(name) for name in names[:1]]
    return found
