"""Sending a large file's rows into the load's transaction while the rest is being validated."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from queue import Queue

import polars as pl

from incoming_pipeline.databases import Database
from incoming_pipeline.steps.stage import Target
from incoming_pipeline.steps.work import Work
from incoming_pipeline.validation import streams

_BATCHES_AHEAD = 2


def can_load_early(work: Work, target: Target) -> bool:
    """Whether rolling back would leave no trace of a file that turns out to be bad."""
    feed, database = target.feed, work.link.open()
    return (
        work.is_large
        and not work.lane.is_group
        and streams(feed)
        and not feed.before_sql
        and not work.flight.deliveries[0].replaces
        and (target.table.exists or database.rolls_back_ddl)
        # Those who queue for a database's file can use it while this one validates.
        and not database.wanted()
    )


class EarlyLoad:
    """Only the load step commits. Closing the connection before that rolls everything back."""

    def __init__(self, work: Work, target: Target) -> None:
        self._work, self._target = work, target
        self._queue: Queue[pl.DataFrame | None] = Queue(_BATCHES_AHEAD)
        self._open = ExitStack()
        self._thread = threading.Thread(target=self._send, args=[work.link.open()], daemon=True)
        self._error: BaseException | None = None
        self.began = False

    def put(self, rows: pl.DataFrame) -> None:
        if not self.began:
            self.began = True
            self._work.link.hold(self._roll_back)
            self._thread.start()
        self._queue.put(rows)

    def end(self) -> None:
        """Wait until the rows that were put have been sent."""
        if self._thread.is_alive():
            self._queue.put(None)
            self._thread.join()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The rest of it. A database's refusal is raised here, so a file's faults come first."""
        with self._open:
            if self._error:
                raise self._error
            yield

    def _frames(self) -> Iterator[pl.DataFrame]:
        while (rows := self._queue.get()) is not None:
            yield rows

    def _send(self, database: Database) -> None:
        feed, flight = self._target.feed, self._work.flight
        frames = self._frames()
        try:
            if not (table := self._target.table).exists:
                database.create_schema(feed.table_name)
            self._open.enter_context(database.transaction())
            database.ledger.begin(flight.entry(flight.deliveries[0], "loading"))
            if not table.exists:
                table = database.create(feed.table_name, self._target.columns, feed.key)
            if feed.mode == "replace":
                database.delete(table)
            database.insert(table, frames, flight.deliveries[0].id)
        except BaseException as error:
            self._error = error
            for _ in frames:
                pass

    def _roll_back(self) -> None:
        self.end()
        with suppress(CancelledError), self._open:
            raise CancelledError
