"""Whether a feed has missed its `expect` deadline."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim

from incoming_pipeline.config import Feed
from incoming_pipeline.folders.notes import LedgerSummary
from incoming_pipeline.model.names import clock


def last_two(cron: str, timezone: str, now: datetime) -> tuple[datetime, datetime]:
    """The latest deadline that has passed, and the one before, in UTC."""
    # Going forward, cronsim follows cron over a change of clocks: a skipped time falls due at the
    # change, and a repeated one once. So find a start far enough back, and go forward from there.
    span = timedelta(minutes=2)
    while True:
        passed = []
        for deadline in CronSim(cron, (now - span).astimezone(ZoneInfo(timezone))):
            if deadline.astimezone(UTC) > now:
                break
            passed.append(deadline.astimezone(UTC))
        if len(passed) >= 2:
            return passed[-1], passed[-2]
        span *= 2


def missed_deadline(feed: Feed, now: datetime) -> datetime | None:
    if not feed.expect:
        return None
    deadline, before = last_two(feed.expect, feed.timezone, now)
    summary = LedgerSummary.of(feed)
    loaded = summary.last_loaded_at and summary.last_loaded_at > before
    # Giving up on the file of one deadline says nothing about the next.
    excused = summary.excused_at and summary.excused_at >= deadline
    return None if loaded or excused else deadline


def next_deadline(feed: Feed, after: datetime) -> datetime:
    local = after.astimezone(ZoneInfo(feed.timezone))
    return next(CronSim(str(feed.expect), local)).astimezone(UTC)


def overdue_since(feed: Feed, summary: LedgerSummary, missed: datetime) -> datetime:
    """The first of the deadlines that it has missed in a row, where that is known."""
    met = summary.last_loaded_at and next_deadline(feed, summary.last_loaded_at)
    settled = max(filter(None, [met, summary.excused_at]), default=None)
    return min(next_deadline(feed, settled), missed) if settled else missed


def overdue_reason(feed: Feed, group: str, deadline: datetime) -> str:
    day = deadline.astimezone(ZoneInfo(feed.timezone)).date()
    return (
        f"{feed.name} is overdue: a file was due by {clock(deadline)}.\n"
        f'If it will never come, run: incoming skip {group} --missing {day} --reason "..."'
    )
