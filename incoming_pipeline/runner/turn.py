"""Holding a lane's lock, and taking deliveries through their steps."""

import logging
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib import import_module
from typing import Protocol

from incoming_pipeline.config import Lane, Project
from incoming_pipeline.folders.lane import LaneFolders
from incoming_pipeline.folders.memory import Setback
from incoming_pipeline.model.delivery import STEPS, Flight, Step
from incoming_pipeline.model.errors import FeedBlocked, FileFault, IncomingError, Refused, RuleStop
from incoming_pipeline.runner import failure, remember
from incoming_pipeline.runner.backlog import Upcoming, upcoming
from incoming_pipeline.runner.logs import log
from incoming_pipeline.runner.watch import flag_stop
from incoming_pipeline.steps.archive import archive
from incoming_pipeline.steps.claim import claim, new_flight
from incoming_pipeline.steps.preflight import preflight
from incoming_pipeline.steps.work import LARGE_FILE, Link, Work


class Observer(Protocol):
    def progress(self, lane: Lane, flight: Flight, share: float) -> None: ...

    def landed(self, lane: Lane, flight: Flight) -> None: ...

    def processed(self, lane: Lane, file_name: str) -> None: ...


class Turn:
    def __init__(self, project: Project, lane: Lane, observer: Observer | None) -> None:
        self.project, self.lane = project, lane
        self.folders = LaneFolders(lane)
        self.link = Link(lane.database)
        self.run_id: str | None = None
        self.work: Work | None = None
        """The latest flight that this turn has worked on."""
        self.error: IncomingError | None = None
        self.files_left: float = float("inf")
        self.takes_every_step = False
        """Whether each step follows the last in this process, so that they may overlap."""
        self._ahead: dict[Step, Future[Work | None]] = {}
        self._observer = observer
        self._in_hand = False

    def next_key(self) -> str | None:
        """The partition that can go ahead now."""
        if self.files_left <= 0 or flag_stop(self.project, self.folders):
            return None
        if flight := self.folders.flight():
            return flight.key
        found = upcoming(self.project, self.lane)
        return found.key if found and not found.hold and not found.settles_in else None

    def start_ahead(self, key: str) -> None:
        """Claim and validate a large file while its run is being set up, which takes seconds.

        The run's own steps then get these results, failures included.
        """
        found = None if self.folders.flight() else upcoming(self.project, self.lane)
        if not found or sum(arrival.seen.size for arrival in found.arrivals) <= LARGE_FILE:
            return
        # Imports stay in this thread, since two threads can each see half of the other's module.
        try:
            preflight(self.lane, self.link.open())
        except (IncomingError, OSError):
            return
        self.run_id = str(uuid.uuid4())
        thread = ThreadPoolExecutor(1, "ahead")
        claimed = thread.submit(self._advance, Step.CLAIM, key)
        import_module("incoming_pipeline.steps.load")
        validated = thread.submit(lambda: claimed.result() and self._advance(Step.VALIDATE, key))
        thread.shutdown(wait=False)
        self._ahead = {Step.CLAIM: claimed, Step.VALIDATE: validated}

    def catch_up(self) -> None:
        wait(self._ahead.values())

    def advance(self, step: Step, key: str, *, hand_back: bool = False) -> Work | None:
        """Take this partition through this step. None means that it had finished already.

        With `hand_back`, a file that fails validation is left claimed, for a run of its own.
        """
        if started := self._ahead.pop(step, None):
            return started.result()
        return self._advance(step, key, hand_back=hand_back)

    def _advance(self, step: Step, key: str, *, hand_back: bool = False) -> Work | None:
        try:
            if not self._in_hand and not self._take_up(step, key):
                return None
            assert self.work
            if step > self.work.flight.done + 1:
                self.work.flight.run_id = None
                self.park()
                raise self._out_of_turn(key, "its earlier assets must be materialized first")
            if self.work.flight.done < step:
                self._perform(self.work, step, hand_back=hand_back)
            return self.work
        except IncomingError as error:
            self.error = error
            raise

    def complete(self, key: str, *, hand_back: bool = False) -> Work | None:
        self.takes_every_step = True
        for step in STEPS:
            work = self.advance(step, key, hand_back=hand_back)
            if work is None or work.flight.done < step:
                return None
        return work

    def abandon(self, error: BaseException) -> None:
        """Block the lane if something outside the steps has failed while a file was in hand."""
        if self._in_hand and self.work:
            self._in_hand = False
            self.work.stop_packing()
            self.error = failure.fail(self.project, self.work, error)

    def park(self) -> None:
        if self._in_hand and self.work:
            self._in_hand = False
            self.link.close()
            self.work.stop_packing()
            self.work.flight.hold = "parked"
            self.work.save()

    def _take_up(self, step: Step, key: str) -> bool:
        flight = self.folders.flight()
        if not (flight and flight.key == key) and self.folders.keys.is_finished(key):
            return False
        if reason := flag_stop(self.project, self.folders):
            raise FeedBlocked(reason)
        if flight and flight.key != key:
            raise self._out_of_turn(key, f"{flight.key} comes first")
        if step > (flight.done if flight else Step.NONE) + 1:
            raise self._out_of_turn(key, "its earlier assets must be materialized first")
        if flight:
            flight.hold, flight.run_id = "running", self.run_id
            self.folders.save(flight)
        elif not (flight := self._begin(key)):
            return False
        self.work = Work(self.lane, self.folders, self.link, flight, self._progress)
        self._in_hand = True
        return True

    def _begin(self, key: str) -> Flight | None:
        """Record a new flight. Whatever fails before that has interrupted nothing."""
        try:
            if not remember.has_memory(self.folders):
                remember.rebuild(self.folders, self.link.open().ledger)
                if self.folders.keys.is_finished(key):
                    return None
            found = self._settled(key)
            if not found or found.key != key:
                raise self._out_of_turn(
                    key, f"{found.key} comes first" if found else "Input is empty"
                )
            if found.hold:
                raise Refused(f"{key} is not ready. {found.reason}")
            preflight(self.lane, self.link.open())
            flight = new_flight(key, found.arrivals, self.link.open())
            flight.run_id = self.run_id
            self.folders.save(flight, new=True)
        except Refused:
            raise
        except (IncomingError, OSError) as error:
            raise self._set_back(key, error) from None
        Setback.clear(self.folders.state)
        return flight

    def _settled(self, key: str) -> Upcoming | None:
        while (found := upcoming(self.project, self.lane)) and not found.hold:
            if not (delay := found.settles_in) or key != found.key:
                break
            self.link.close()
            time.sleep(min(delay, 1))
        return found

    def _out_of_turn(self, key: str, why: str) -> Refused:
        name = self.lane.name
        return Refused(f"{key} is out of turn in {name}: {why}. To go on, run: incoming run {name}")

    def _set_back(self, key: str, error: Exception) -> IncomingError:
        self.link.close()
        reason, name = self.project.redact(str(error)), self.lane.name
        with suppress(OSError):
            Setback(reason=reason, at=datetime.now(UTC)).write(self.folders.state)
        log(logging.WARNING, reason, feed=name, file=key, run=self.run_id, outcome="not claimed")
        kind = type(error) if isinstance(error, IncomingError) else IncomingError
        return kind(
            f"{name} could not start: {reason}\n"
            f"{key} stays in Input, and the feed is not blocked. Fix the cause, then run: "
            f"incoming run {name}"
        )

    def _perform(self, work: Work, step: Step, *, hand_back: bool) -> None:
        started = time.monotonic()
        self._log(work, step, "started")
        self._progress(0)
        try:
            stop = self._do(work, step)
        except BaseException as error:
            if hand_back and step is Step.VALIDATE and isinstance(error, FileFault | RuleStop):
                work.flight.run_id = None
                self._log(work, step, "handed back", started)
                self.park()
                return
            self._log(work, step, "failed", started)
            self.files_left -= 1
            self.abandon(error)
            if not isinstance(error, IncomingError | OSError):
                raise
            stop = self.error
        if stop:
            raise stop
        work.flight.done = step
        self._log(work, step, "done", started)
        self.link.make_way()

    def _do(self, work: Work, step: Step) -> IncomingError | None:
        if step is Step.CLAIM:
            claim(work)
            return None
        from incoming_pipeline.steps.load import load
        from incoming_pipeline.steps.validate import validate

        if step is Step.VALIDATE:
            validate(work, loads_next=self.takes_every_step)
        elif step is Step.LOAD:
            load(work)
        else:
            return self._land(work)
        return None

    def _land(self, work: Work) -> IncomingError | None:
        # Users' SQL may leave temporary tables or settings, which the next file must not meet.
        lent = self.lane.after_sql or any(
            f.before_sql or f.after_sql or f.handler for f in self.lane.feeds
        )
        if lent or work.is_large:
            self.link.close()
        changed = archive(work)
        work.stop_packing()
        if changed:
            stop = failure.block_changed(self.project, work, changed)
            self._in_hand = False
            return stop
        remember.land(self.folders, work.flight)
        self._in_hand = False
        self.files_left -= any(d.outcome != "duplicate" for d in work.flight.deliveries)
        if self._observer:
            self._observer.landed(self.lane, work.flight)
        return None

    def _progress(self, share: float) -> None:
        if self._observer and self.work:
            self._observer.progress(self.lane, self.work.flight, share)

    def _log(self, work: Work, step: Step, outcome: str, started: float | None = None) -> None:
        for delivery in work.flight.deliveries:
            tags = {"feed": delivery.feed, "file": delivery.name, "run": self.run_id}
            message = f"{delivery.name}: {step.name.lower()} {outcome}"
            facts: dict[str, object] = {"step": step.name.lower(), "outcome": outcome}
            if started is not None:
                counts, seconds = delivery.counts, round(time.monotonic() - started, 3)
                message += f" in {seconds} s" + (f": {counts}" if counts.read else "")
                facts |= {"seconds": seconds, **counts.columns}
            log(logging.INFO, message, **tags, **facts)
            if step is Step.VALIDATE and (staged := work.staged.get(delivery.feed)):
                for note in staged.notes:
                    log(logging.INFO, f"{delivery.name}: {note}", **tags)


@contextmanager
def take_turn(project: Project, lane: Lane, observer: Observer | None = None) -> Iterator[Turn]:
    turn = Turn(project, lane, observer)
    with turn.folders.locked():
        try:
            yield turn
        except BaseException as error:
            turn.catch_up()
            turn.abandon(error)
            raise
        else:
            turn.catch_up()
            turn.park()
        finally:
            turn.link.close()
