"""A thread beside each connection, which stops its statement when that is called for."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Lock, Thread
from typing import Self

from incoming_pipeline.model.errors import DatabaseFault

SECONDS_BETWEEN_TRIES = 0.005
SECONDS_BETWEEN_INTERRUPTS = 0.1
SECONDS_TO_CANCEL = 1

_running: set["Watchdog"] = set()


def cancel_statements() -> None:
    """Stop the statement or wait of every open connection. Each can then only roll back.

    Any thread may call this. It returns once the databases have been told, or after a second.
    """
    watchdogs = list(_running)
    for watchdog in watchdogs:
        watchdog.cancel()
    deadline = time.monotonic() + SECONDS_TO_CANCEL
    for watchdog in watchdogs:
        watchdog.has_acted.wait(deadline - time.monotonic())


class Watchdog:
    def __init__(self, database: str, interrupt: Callable[[], None]) -> None:
        self._database = database
        self._interrupt = interrupt
        self._calls = 0
        self._interrupting = Lock()
        self._wake, self._closed, self.has_acted = Event(), Event(), Event()
        self.is_cancelled = False

    def __enter__(self) -> Self:
        _running.add(self)
        Thread(target=self._watch, name="database watchdog", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        _running.discard(self)
        self._closed.set()
        self._wake.set()

    def cancel(self) -> None:
        self.is_cancelled = True
        self._wake.set()

    @property
    def fault(self) -> DatabaseFault | None:
        """Why the connection has been told to stop, if it has."""
        if self.is_cancelled:
            return DatabaseFault(f"database {self._database}: the statement was cancelled")
        return None

    def check(self) -> None:
        if fault := self.fault:
            raise fault

    def pause(self) -> None:
        """Between two tries for something that is held."""
        self.check()
        time.sleep(SECONDS_BETWEEN_TRIES)

    @contextmanager
    def call(self) -> Iterator[None]:
        """Around a call to the driver that may be interrupted."""
        self._calls += 1
        try:
            self.check()
            yield
        finally:
            # An interrupt that is on its way must not hit the rollback.
            with self._interrupting:
                self._calls -= 1

    def _watch(self) -> None:
        self._wake.wait()
        # Again and again, as an interrupt is lost if it comes just before its statement.
        while not self._closed.is_set():
            with self._interrupting, suppress(Exception):
                if self._calls:
                    self._interrupt()
            self.has_acted.set()
            self._closed.wait(SECONDS_BETWEEN_INTERRUPTS)
        self.has_acted.set()
