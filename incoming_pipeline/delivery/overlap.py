"""Compressing and loading a large file while it is being validated.

These are head starts only. Nothing is committed, or gets its final name, before its own step.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from incoming_pipeline.config import Column
from incoming_pipeline.delivery.work import Work
from incoming_pipeline.folders import archives, atomic
from incoming_pipeline.model import disk
from incoming_pipeline.model.ledger import Counts

if TYPE_CHECKING:
    import polars as pl

    from incoming_pipeline.delivery.staging import Target

Result = TypeVar("Result")

_BATCHES_AHEAD = 2
_BATCHES_AHEAD_OF_DAGSTER = 8


def in_background(function: Callable[[], Result]) -> Future[Result]:
    """Call it in a thread that the end of the process does not wait for."""
    future: Future[Result] = Future()

    def call() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future


class Overlap:
    def __init__(self, work: Work) -> None:
        self._work = work
        self._cancelled = threading.Event()
        self._archive: tuple[Path, Future[None]] | None = None
        self._stream: RowStream | None = None

    @property
    def is_loading(self) -> bool:
        return bool(self._stream and self._stream.load)

    def start_archive(self) -> None:
        first, *others = self._work.claim.deliveries
        if self._work.is_large and not others:
            temporary = atomic.temporary_in(self._work.folders_of(first).archive)
            self._archive = temporary, in_background(lambda: self._pack(temporary))
            in_background(self._sync_files)

    def finish_archive(self) -> Path | None:
        """The whole archive under a temporary name, unless that failed or never began."""
        return self._archive[0] if self._archive and not self._archive[1].exception() else None

    def start_load(self, target: "Target") -> "RowStream | None":
        """Where to put the rows, if rolling back would leave no trace of a bad file."""
        from incoming_pipeline.validation import streams

        work, feed, database = self._work, target.feed, self._work.database
        if (
            work.is_large
            and not work.group.is_declared
            and streams(feed)
            and not feed.before_sql
            and not (work.claim.deliveries[0].replaces or work.claim.is_recovered)
            and (target.table.exists or database.rolls_back_ddl)
            # Those who queue for a database's file can use it while this one validates.
            and not database.wanted()
        ):
            database.create_schema(feed.table_name)
            self._stream = RowStream(work)
        return self._stream

    def finish_load(self, otherwise: Callable[[Work], None]) -> None:
        self._sync_files()
        stream, self._stream = self._stream, None
        if stream and stream.load:
            stream.end(commit=True)
            # A database's refusal is raised only now, so that a file's own faults come first.
            stream.load.result()
        else:
            otherwise(self._work)

    def cancel(self) -> None:
        self._cancelled.set()
        stream, self._stream = self._stream, None
        if stream and stream.load:
            stream.end(commit=False)
            stream.load.exception()
        if packed := self.finish_archive():
            with suppress(OSError):
                packed.unlink()
        self._archive = None

    def _sync_files(self) -> None:
        """Until it is archived, each is the only copy, and its sender need not have synced it."""
        # The load says so if one has gone.
        disk.sync_all([path for _, _, path in self._work.files() if path.exists()])

    def _pack(self, temporary: Path) -> None:
        [(_, delivery, path)] = self._work.files()

        def chunks() -> Iterator[memoryview]:
            for chunk in archives.chunks(path):
                if self._cancelled.is_set():
                    raise CancelledError
                yield chunk

        try:
            archives.pack(chunks(), delivery.name, delivery.archive_name, temporary)
        except BaseException:
            temporary.unlink(missing_ok=True)
            raise


class RowStream:
    """Rows on their way from validation to a load that has begun in another thread.

    That load waits at the end of the rows, until it is told to commit or to roll back.
    """

    added_columns: tuple[Column, ...] = ()

    def __init__(self, work: Work) -> None:
        self.load: Future[None] | None = None
        self._work, self._id = work, work.claim.deliveries[0].id
        self._frames: deque[pl.DataFrame] = deque()
        self._changed = threading.Condition()
        self._commit: bool | None = None

    def put(self, frame: "pl.DataFrame") -> None:
        if not frame.height:
            return
        self.load = self.load or in_background(self._load)
        with self._changed:
            self._changed.wait_for(lambda: self._commit is not None or self._has_room())
            if self._commit is None:
                self._frames.append(frame)
            self._changed.notify_all()

    def end(self, *, commit: bool) -> None:
        with self._changed:
            self._commit = commit
            self._changed.notify_all()

    def rows(self) -> Iterator["pl.DataFrame"]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._frames or self._commit is not None)
                if self._commit is False:
                    raise CancelledError
                if not self._frames:
                    return
                frame = self._frames.popleft()
                self._changed.notify_all()
            yield frame

    @property
    def counts(self) -> Counts:
        return self._work.staged[self._id].counts

    def rejects(self) -> Iterator["pl.DataFrame"]:
        return self._work.staged[self._id].rejects()

    def _has_room(self) -> bool:
        started = self._work.connection.supplied.is_set()
        return len(self._frames) < (_BATCHES_AHEAD if started else _BATCHES_AHEAD_OF_DAGSTER)

    def _load(self) -> None:
        from incoming_pipeline.delivery.load import commit

        try:
            self._work.connection.supplied.wait()
            commit(self._work, {self._id: self})
        except BaseException:
            self.end(commit=False)
            raise
