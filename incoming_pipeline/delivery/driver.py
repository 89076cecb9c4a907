"""The one driver of a claim's steps.

Input ─claim→ Process ─validate→ typed rows ─load→ table + ledger ─archive→ Archive
"""

import logging
import time
from typing import Protocol

from incoming_pipeline.config import FeedGroup
from incoming_pipeline.delivery import failure, recovery
from incoming_pipeline.delivery.archive import archive
from incoming_pipeline.delivery.claim import claim_files
from incoming_pipeline.delivery.fetching import FetchObserver
from incoming_pipeline.delivery.overlap import Overlap
from incoming_pipeline.delivery.states import Claim, State, Step
from incoming_pipeline.delivery.work import Work
from incoming_pipeline.model.errors import FileFault, IncomingError, RuleStop
from incoming_pipeline.reporting.logs import log


class Observer(FetchObserver, Protocol):
    """Is shown a run as it goes."""

    def progress(self, group: FeedGroup, claim: Claim, share: float) -> None: ...

    def finished(self, group: FeedGroup, claim: Claim) -> None: ...

    def processed(self, group: FeedGroup, file_name: str) -> None: ...


class Driver:
    """Each step can be taken alone, by another process, or again."""

    def __init__(self, work: Work, observer: Observer | None = None) -> None:
        self.work, self.overlap, self._observer = work, Overlap(work), observer

    def _perform(self, step: Step, *, will_load: bool) -> None:
        work, overlap = self.work, self.overlap
        if step is Step.CLAIM:
            claim_files(work, before_hashing=overlap.start_archive)
            return
        # These two import Polars, which the hashing of a large file need not wait for.
        from incoming_pipeline.delivery.load import load
        from incoming_pipeline.delivery.validate import validate

        if step is Step.VALIDATE:
            validate(work, self._show_progress, overlap.start_load if will_load else None)
        elif step is Step.LOAD:
            overlap.finish_load(otherwise=load)
        else:
            archive(work, overlap.finish_archive())

    def take(self, step: Step, *, will_load: bool, defer_failure: bool = False) -> None:
        """Take the next step, or raise the error that says what became of the claim.

        `will_load` says that the load step follows in this process. With `defer_failure`, a file
        that fails validation is paused, so that it fails in a run of its own.
        """
        claim, started = self.work.claim, time.monotonic()
        self._log(step, "started")
        self._show_progress(0)
        try:
            self._perform(step, will_load=will_load)
        except BaseException as error:
            if claim.state is not State.ACTIVE:
                raise
            if self._defer(step, error, defer_failure=defer_failure):
                self._log(step, "handed back", started)
                return
            self._log(step, "failed", started)
            outcome = self.fail(error)
            if isinstance(error, IncomingError | OSError):
                raise outcome from None
            raise
        claim.complete(step)
        self._log(step, "done", started)
        if step is Step.LOAD and (self.work.group.runs_user_sql or self.work.is_large):
            # Users' SQL may leave temporary tables or settings, which the next file must not meet.
            self.work.connection.release()
        elif not self.overlap.is_loading:
            self.work.connection.release_if_wanted()
        if step is Step.ARCHIVE and self._observer:
            self._observer.finished(self.work.group, claim)

    def pause(self, *, for_any_run: bool = False) -> None:
        """Leave the claim between two steps, in good order."""
        self._stop()
        self.work.claim.pause()
        if for_any_run:
            self.work.claim.run_id = None
        self.work.save()

    def fail(self, error: BaseException) -> IncomingError:
        """Block the feed or set the file aside, and give the error that says which."""
        self._stop()
        return failure.fail(self.work, error)

    def _defer(self, step: Step, error: BaseException, *, defer_failure: bool) -> bool:
        """Pause instead of failing, where the blame might fall on the wrong file or run."""
        if self.work.claim.is_batch:
            self._stop()
            deferred = isinstance(error, IncomingError) and recovery.break_up_batch(self.work)
        else:
            is_fault = step is Step.VALIDATE and isinstance(error, FileFault | RuleStop)
            deferred = defer_failure and is_fault
        if deferred:
            self.pause(for_any_run=True)
        return deferred

    def _stop(self) -> None:
        self.overlap.cancel()
        self.work.connection.release()

    def _show_progress(self, share: float) -> None:
        if self._observer:
            self._observer.progress(self.work.group, self.work.claim, share)

    def _log(self, step: Step, outcome: str, started: float | None = None) -> None:
        work, name = self.work, step.name.lower()
        for delivery in work.claim.deliveries:
            tags = {"feed": delivery.feed, "file": delivery.name, "run": work.claim.run_id}
            message = f"{delivery.label}: {name} {outcome}"
            facts: dict[str, object] = {"step": name, "outcome": outcome}
            if started is not None:
                counts, seconds = delivery.counts, round(time.monotonic() - started, 3)
                message += f" in {seconds} s" + (f": {counts}" if counts.read else "")
                facts |= {"seconds": seconds, **counts.columns}
            log(logging.INFO, message, **tags, **facts)
            if step is Step.VALIDATE and started and (staged := work.staged.get(delivery.id)):
                for note in staged.notes:
                    log(logging.INFO, f"{delivery.label}: {note}", **tags)
