"""A lane's state, from its folders alone: it needs no database and changes nothing."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from incoming_pipeline.config import Lane, Project
from incoming_pipeline.folders.arrivals import Listing
from incoming_pipeline.folders.lane import LaneFolders
from incoming_pipeline.folders.memory import Rules, Setback
from incoming_pipeline.model.delivery import Flight
from incoming_pipeline.model.errors import FeedBlocked
from incoming_pipeline.runner import reasons
from incoming_pipeline.runner.backlog import Upcoming, listings, upcoming
from incoming_pipeline.runner.deadlines import missed_deadline, overdue_reason

State = Literal["idle", "loading", "waiting", "overdue", "blocked"]


@dataclass(frozen=True)
class Look:
    lane: Lane
    listings: list[Listing]
    busy: bool
    """Somebody holds the lane's lock."""
    blocked: str | None
    flight: Flight | None
    upcoming: Upcoming | None
    overdue: dict[str, datetime]
    setback: Setback | None
    rules: Rules

    @property
    def has_work(self) -> bool:
        """Whether a run could load something, now or once a file has settled."""
        return not self.blocked and bool(self.flight or (self.upcoming and not self.upcoming.hold))

    def state_of(self, feed: str) -> State:
        if self.blocked or self.rules.failed:
            return "blocked"
        if self.busy and self.flight:
            return "loading"
        if feed in self.overdue:
            return "overdue"
        return "waiting" if self.flight or self.upcoming or self.rules.pending else "idle"

    @property
    def reason(self) -> str | None:
        if self.blocked:
            return self.blocked
        lane = self.lane
        lines = [overdue_reason(lane.feed(f), lane.name, due) for f, due in self.overdue.items()]
        lines += self.rules.failed.values()
        if self.rules.pending:
            lines += [f"{self.rules.pending[0]} has landed, and waits for a process rule to run."]
        return "\n".join([*self._progress(), *lines]) or None

    def _progress(self) -> list[str]:
        run = f"incoming run {self.lane.name}"
        if self.flight:
            since = reasons.clock(self.flight.claimed_at)
            if self.busy:
                return [f"Loading {self.flight.names} since {since}."]
            return [f"{self.flight.names} was claimed at {since}.", f"To finish it, run: {run}"]
        if not self.upcoming:
            return []
        lines = [self.upcoming.reason]
        if self.upcoming.hold or self.busy:
            return lines
        if self.setback:
            lines += [f"At {reasons.clock(self.setback.at)}: {self.setback.reason}"]
        if self.lane.schedule:
            lines += [
                f'It loads on its schedule, "{self.lane.schedule}" {self.lane.feeds[0].timezone}.'
            ]
        return [*lines, f"To load it now, run: {run}"]


def stop_reason(folders: LaneFolders, flight: Flight | None) -> str | None:
    """Why a lane that nobody else holds is stopped, whether or not anyone lived to say so."""
    if reason := folders.block_reason():
        return reason
    if flight and flight.hold != "parked":
        # A full disk is the one cause that cannot be written down.
        cause = "ran out of disk space" if folders.is_full() else "was interrupted"
        return flight.reason or reasons.interrupted(folders.lane.name, flight, cause)
    if not flight and (strays := folders.in_process()):
        return reasons.strays(folders.lane.name, strays)
    return None


def look(project: Project, lane: Lane, now: datetime | None = None) -> Look:
    folders = LaneFolders(lane)
    listed = listings(lane)
    with folders.peek() as busy:
        try:
            flight = folders.flight()
            blocked = folders.block_reason() if busy else stop_reason(folders, flight)
        except FeedBlocked as error:
            flight, blocked = None, str(error)
    deadlines = {feed.name: missed_deadline(feed, now or datetime.now(UTC)) for feed in lane.feeds}
    return Look(
        lane=lane,
        listings=listed,
        busy=busy,
        blocked=blocked,
        flight=flight,
        upcoming=upcoming(project, lane, listed),
        overdue={feed: deadline for feed, deadline in deadlines.items() if deadline},
        setback=Setback.read(folders.state),
        rules=(lane.feeds[0].process and Rules.read(folders.state)) or Rules(),
    )
