"""`incoming run`: loading what is waiting, feeds side by side."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Protocol

from incoming_pipeline.config import Lane, Project
from incoming_pipeline.folders.lane import LaneFolders
from incoming_pipeline.folders.memory import Memory
from incoming_pipeline.model.errors import FeedBlocked, FileSetAside, IncomingError, Refused
from incoming_pipeline.runner.look import Look, look
from incoming_pipeline.runner.watch import watch

if TYPE_CHECKING:
    from incoming_pipeline.runner.turn import Observer, Turn


class Launcher(Protocol):
    """Runs the work that the driver has found. A failure is left in `turn.error`, or raised."""

    def load(self, turn: "Turn", key: str) -> None: ...

    def process(self, lane: Lane) -> None: ...


@dataclass
class Outcome:
    errors: list[BaseException] = field(default_factory=list)
    looks: dict[str, Look] = field(default_factory=dict)
    """How each lane was left."""
    unserved: list[str] = field(default_factory=list)
    """The lanes that `--wait` waited for in vain."""


class Driver:
    def __init__(
        self,
        project: Project,
        launcher: Launcher,
        observer: "Observer | None" = None,
        max_files: int | None = None,
    ) -> None:
        self._project, self._launcher, self._observer = project, launcher, observer
        self._files_left = dict.fromkeys(project.lanes, max_files or float("inf"))
        self._slots = threading.Semaphore(project.max_parallel_feeds)
        self._outcome = Outcome()
        self._deadline = float("inf")

    def run(self, lanes: Sequence[Lane], wait: float | None = None, poll: float = 10) -> Outcome:
        started, names = datetime.now(UTC), {lane.name for lane in lanes}
        left = [lane for lane in self._project.lanes.values() if lane.name in names]
        if wait is not None:
            self._deadline = time.monotonic() + wait
        while True:
            self._round(left)
            left = [lane for lane in left if wait is not None and self._awaits(lane, started)]
            remaining = self._deadline - time.monotonic()
            if not left or remaining <= 0:
                self._outcome.unserved = [lane.name for lane in left]
                return self._outcome
            time.sleep(min(poll, remaining))

    def _awaits(self, lane: Lane, started: datetime) -> bool:
        seen = self._outcome.looks.get(lane.name)
        if not seen or seen.blocked or self._files_left[lane.name] <= 0:
            return False
        # A file that the daemon, or another run, has loaded meanwhile counts too.
        memories = [Memory.read(member.state) for member in LaneFolders(lane).of.values()]
        return not any(m and m.last_loaded_at and m.last_loaded_at >= started for m in memories)

    def _round(self, lanes: Sequence[Lane]) -> None:
        threads: dict[str, threading.Thread] = {}
        for lane in lanes:
            awaited = (self._project.lane(name).name for name in lane.after)
            earlier = [threads[name] for name in awaited if name in threads]
            # Daemon threads, so that Ctrl-C need not wait for a load.
            threads[lane.name] = threading.Thread(
                target=self._serve, args=(lane, earlier), daemon=True
            )
            threads[lane.name].start()
        for thread in threads.values():
            thread.join()

    def _serve(self, lane: Lane, earlier: list[threading.Thread]) -> None:
        self._outcome.looks.pop(lane.name, None)
        for thread in earlier:
            thread.join()
        try:
            LaneFolders(lane).make()
            seen = self._drain(lane)
            if lane.feeds[0].process:
                self._process(lane)
                seen = look(self._project, lane)
            watch(self._project, seen)
            self._outcome.looks[lane.name] = seen
        except BaseException as error:
            self._outcome.errors.append(error)

    def _drain(self, lane: Lane) -> Look:
        refusals = 0
        while (seen := look(self._project, lane)).has_work and self._files_left[lane.name] > 0:
            if not seen.flight and seen.upcoming and (delay := seen.upcoming.settles_in):
                # A file that came in time is waited out, but not one that is still growing.
                if time.monotonic() > self._deadline + max(feed.settle for feed in lane.feeds):
                    break
                time.sleep(min(delay, 1))
                continue
            error = self._take_turn(lane)
            # A file that comes first may arrive just as a run starts.
            refusals = refusals + 1 if isinstance(error, Refused) else 0
            if isinstance(error, FileSetAside):
                self._outcome.errors.append(error)
            elif isinstance(error, FeedBlocked):
                return replace(look(self._project, lane), blocked=str(error))
            elif error and not 0 < refusals < 3:
                raise error
        return seen

    def _take_turn(self, lane: Lane) -> IncomingError | None:
        from incoming_pipeline.runner.turn import take_turn

        with self._slots, take_turn(self._project, lane, self._observer) as turn:
            turn.files_left, turn.takes_every_step = self._files_left[lane.name], True
            if key := turn.next_key():
                turn.start_ahead(key)
                self._launcher.load(turn, key)
            self._files_left[lane.name] = turn.files_left
            return turn.error

    def _process(self, lane: Lane) -> None:
        from incoming_pipeline.runner.rules import ask

        if ask(lane).any_due(lane.feeds[0]):
            with self._slots, suppress(FeedBlocked):
                self._launcher.process(lane)
