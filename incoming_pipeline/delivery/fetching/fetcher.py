"""The holder of a feed's fetch lock: it lists the origin, copies, and does `after_load`."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property

from incoming_pipeline.config import Feed, Project
from incoming_pipeline.databases import Ledger
from incoming_pipeline.delivery.connection import Connection
from incoming_pipeline.delivery.fetching import FetchObserver, after_load, copying
from incoming_pipeline.delivery.fetching.listing import (
    OriginListing,
    list_origin,
    unmatched_names,
    version_id,
)
from incoming_pipeline.delivery.fetching.readiness import (
    Wanted,
    companions,
    wanted_again,
    wanted_files,
)
from incoming_pipeline.delivery.messages import pass_over_advice
from incoming_pipeline.folders import fetched
from incoming_pipeline.folders.arrivals import files_in
from incoming_pipeline.folders.layout import Folders
from incoming_pipeline.folders.origin_notes import OriginState, OriginVersions
from incoming_pipeline.folders.pruned import pruned_at
from incoming_pipeline.model.errors import IncomingError
from incoming_pipeline.model.ledger import Entry
from incoming_pipeline.origins import Changed, File, Origin, OriginFault
from incoming_pipeline.reporting.logs import log

_LONGEST_WAIT = 60.0
"""For a file to settle. A longer `settle` is left to a later run."""
_COPIES_OF_A_CHANGING_FILE = 3
_REPORT_SECONDS = 5.0
_UNMATCHED_KEPT = 1000


class Fetcher:
    """With no `connection` it knows only the folder's cache, and cannot copy."""

    def __init__(
        self,
        project: Project,
        feed: Feed,
        connection: Connection | None = None,
        observer: FetchObserver | None = None,
    ) -> None:
        assert feed.fetch
        self.project, self.feed, self._settings = project, feed, feed.fetch
        self._connection, self._observer = connection, observer
        self._folders, self._stack = Folders(feed.path), ExitStack()
        self.state, self.known = OriginState.of(feed), OriginVersions.of(feed)
        self._saved = OriginVersions(**dict(self.known))
        self.listing = OriginListing()
        self.wanted: list[Wanted] = []

    @cached_property
    def origin(self) -> Origin:
        timeout = self.project.group_of(self.feed.name).timeout
        return self._stack.enter_context(Origin(self._settings, self.feed.root, timeout))

    def close(self) -> None:
        self._stack.close()

    @contextmanager
    def ledger(self) -> Iterator[Ledger]:
        """Held only for a moment, since a DuckDB file has one writer and a copy may take hours."""
        assert self._connection
        try:
            yield self._connection.open().ledger
        finally:
            self._connection.release()

    def look(self) -> None:
        """List the origin, and find what is new."""
        feed, known = self.feed, self.known
        self.listing = listing = list_origin(self.project, feed, self.origin)
        if not listing.exists and not self._has_had_files():
            raise OriginFault(
                f"nothing lies in {feed.origin}, and the feed has never had a file. Check "
                "fetch.url. If that is right, this ends when the first file comes."
            )
        new = {id: file for id, file in listing.deliveries.items() if id not in known.fetched}
        if new and self._connection:
            # A restored ledger may have forgotten a copy that still waits.
            known.fetched |= fetched.versions_in_hand(self._folders)
            ids = [*new, *map(version_id, companions(feed, listing, new.values()))]
            with self.ledger() as ledger:
                known.fetched |= ledger.fetches.batches_of(feed.name, ids).keys()
        self.wanted = wanted_files(feed, listing, known)
        self.state.unmatched = unmatched_names(self.project, feed, listing)[:_UNMATCHED_KEPT]
        lasting = ("after_load", "pruned") if known.left else ("after_load",)
        kept = {key: text for key, text in self.state.notices.items() if key in lasting}
        self.state.notices = listing.notices | (
            kept if self._settings.after_load != "leave" else {}
        )
        self._note_first()

    def ready(self) -> list[Wanted]:
        """Those up to the first that is not."""
        held = (index for index, wanted in enumerate(self.wanted) if wanted.waits_for)
        return self.wanted[: next(held, None)]

    def fetch(self) -> None:
        """Copy all that is ready, or will be shortly."""
        self.adopt()
        self.look()
        deadline = time.time() + min(self.feed.settle, _LONGEST_WAIT) + 2
        changed: list[Wanted] = []
        while self.wanted and len(changed) < _COPIES_OF_A_CHANGING_FILE:
            if ready := self.ready():
                if not (again := self.copy(ready)):
                    continue
                if any(again.files == earlier.files for earlier in changed):
                    raise self._holds_back(again, f"{again.name} cannot be read as it is listed.")
                changed.append(again)
            elif (first := self.wanted[0]).lacks or first.ready_at > deadline:
                return
            else:
                time.sleep(max(0, first.ready_at - time.time()))
            self.look()
        if changed and self.wanted:
            self.state.waits_for = f"{self.wanted[0].name} to stop changing"

    def adopt(self) -> None:
        """Finish the batches of a fetch that was interrupted."""
        fetched.tidy(self._folders)
        for batch in fetched.batches(self._folders):
            if batch.unplaced():
                self._finish(batch)

    def copy(self, ready: Sequence[Wanted]) -> Wanted | None:
        """Gives the file at which it stopped because that has changed."""
        for some in copying.in_batches(ready):
            batch, progress = fetched.Batch(self._folders), self._progress_of(some)
            failure = copying.Copying(self.origin, batch, some, progress).run()
            self._finish(batch)
            if failure and isinstance(failure[1], Changed):
                return failure[0]
            if failure:
                raise self._holds_back(failure[0], str(failure[1]))
        return None

    def after_load(self) -> None:
        """A failure is a notice, and no stall."""
        try:
            if rewritten := self._remove_archived():
                self.copy(rewritten)
            self.state.notices.pop("after_load", None)
        except (IncomingError, OSError) as error:
            self.after_load_failed(error)

    def after_load_failed(self, error: Exception) -> None:
        self.state.notices["after_load"] = f"after_load is not done, and is tried again: {error}"

    def save(self, *, needs_run: bool = False) -> None:
        state, now = self.state, time.time()
        state.copying, state.needs_run, state.list_at = None, needs_run, now + self._settings.poll
        if self.wanted and self.wanted[0].ready_at > now:
            state.list_at = min(state.list_at, self.wanted[0].ready_at)
        if self.known != self._saved:
            self.known.write(self._folders.state)
        state.write(self._folders.state)

    def _remove_archived(self) -> list[Wanted]:
        """Gives the files that turn out to have other bytes than were fetched."""
        feed, listing, rewritten, faults = self.feed, self.listing, [], []
        if not (
            files := after_load.finished_files(self.project, feed, self.origin, listing, self.known)
        ):
            return []
        with self.ledger() as ledger:
            archived = self._less_pruned(after_load.archived(feed, files, ledger))
        self.known.left = {version_id(file) for file in files if file not in archived}
        for file, entry in archived.items():
            try:
                if after_load.has_other_bytes(self.origin, file, entry):
                    if not entry.origin_version:
                        self.known.left.add(version_id(file))
                    elif not (wanted := wanted_again(feed, listing, file)).lacks:
                        rewritten.append(wanted)
                elif after_load.remove(feed, self.origin, listing, self.known, file):
                    self.known.fetched.discard(version_id(file))
                    done = f"moved to {self._settings.move_to}" if self._settings.move_to else None
                    self._log(f"{entry.label}: {done or 'deleted'} at the origin", entry.file_name)
            except OriginFault as fault:
                # One file that may not be removed must not keep the rest there.
                if not self.origin.answers:
                    raise
                faults.append(fault)
        if faults and not rewritten:
            raise faults[0]
        return rewritten

    def _less_pruned(self, archived: dict[File, Entry]) -> dict[File, Entry]:
        """Once an archive is pruned, the origin's file is the last copy, and is never deleted."""
        self.state.notices.pop("pruned", None)
        last = [file for file, entry in archived.items() if pruned_at(self.feed, entry)]
        if not last or self._settings.move_to:
            return archived
        self.state.notices["pruned"] = (
            f"after_load leaves {len(last):,} loaded file(s) at the origin, such as "
            f"{archived[last[0]].label}, since their archives were pruned. Remove them there"
        )
        return {file: archived[file] for file in sorted(archived.keys() - {*last})}

    def _finish(self, batch: fetched.Batch) -> None:
        if not (receipts := batch.unplaced()):
            return
        with self.ledger() as ledger:
            ours = copying.record(self.feed, batch, receipts, ledger)
        batch.place(ours)
        self.known.fetched |= {version.id for each in receipts for version in each.versions}
        self.wanted = [w for w in self.wanted if version_id(w.file) not in self.known.fetched]
        self._note_first()
        for receipt in ours:
            self._log(f"{receipt.name}: fetched {receipt.size:,} bytes", receipt.name)
        if self._observer:
            self._observer.fetched(self.feed, [receipt.name for receipt in ours])

    def _progress_of(self, some: Sequence[Wanted]) -> copying.Progress:
        what = some[0].name + (f" and {len(some) - 1:,} more" if some[1:] else "")
        reported_at = time.monotonic()

        def progress(share: float) -> None:
            nonlocal reported_at
            if self._observer:
                self._observer.fetching(self.feed, what, share)
            if time.monotonic() - reported_at > _REPORT_SECONDS:
                reported_at, self.state.copying = time.monotonic(), f"{what}: {share:.0%}"
                self._log(f"fetching {self.state.copying}", some[0].name, "fetching")
                with suppress(OSError):
                    self.state.write(self._folders.state)

        return progress

    def _note_first(self) -> None:
        state, first = self.state, next(iter(self.wanted), None)
        state.waiting, state.first = len(self.wanted), first.name if first else None
        state.waits_for = first.waits_for if first else None
        seen = first and self.known.first_seen.get(version_id(first.file))
        state.since = datetime.fromtimestamp(seen, UTC) if seen else None

    def _has_had_files(self) -> bool:
        folders = self._folders
        return any(map(files_in, (folders.input, folders.process, folders.error, folders.archive)))

    def _holds_back(self, wanted: Wanted, cause: str) -> OriginFault:
        advice = f"\n{pass_over_advice(self.feed.name, wanted.name)}" if self.origin.answers else ""
        return OriginFault(cause + advice)

    def _log(self, message: str, name: str, outcome: str = "done") -> None:
        log(logging.INFO, message, feed=self.feed.name, file=name, step="fetch", outcome=outcome)
