"""What the steps work with."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from incoming_pipeline.config import Column, DatabaseUrl, Feed, Lane
from incoming_pipeline.databases import Database, connect
from incoming_pipeline.folders.content import is_unchanged
from incoming_pipeline.folders.lane import LaneFolders
from incoming_pipeline.folders.packing import Packing
from incoming_pipeline.model.delivery import Delivery, Flight
from incoming_pipeline.model.errors import IncomingError

if TYPE_CHECKING:
    from incoming_pipeline.steps.early import EarlyLoad
    from incoming_pipeline.validation import Staged

LARGE_FILE = 4 << 20


class Link:
    """A lane's connection, opened on demand and kept while that holds nobody up."""

    def __init__(self, url: DatabaseUrl) -> None:
        self.duckdb_factory: Any = None
        self.is_held = False
        """A transaction is open from one step to the next."""
        self._url = url
        self._stack = ExitStack()
        self._database: Database | None = None

    def open(self) -> Database:
        if self._database is None:
            opening = connect(self._url, duckdb_factory=self.duckdb_factory)
            self._database = self._stack.enter_context(opening)
        return self._database

    def hold(self, roll_back: Callable[[], None]) -> None:
        self.is_held = True
        self._stack.callback(roll_back)

    def make_way(self) -> None:
        if self._database and not self.is_held and self._database.wanted():
            self.close()

    def close(self) -> None:
        self._database, self.is_held = None, False
        self._stack.close()


@dataclass
class Work:
    """A flight in the hands of the lock's holder."""

    lane: Lane
    folders: LaneFolders
    link: Link
    flight: Flight
    on_progress: Callable[[float], None] = lambda share: None
    packing: Packing | None = None
    early: "EarlyLoad | None" = None
    staged: dict[str, "Staged"] = field(default_factory=dict)
    columns: dict[str, tuple[Column, ...]] = field(default_factory=dict)
    first_rejects: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    def members(self) -> list[tuple[Feed, Delivery, Path]]:
        """In the order of the group's `feeds`."""
        deliveries = {delivery.feed: delivery for delivery in self.flight.deliveries}
        return [
            (feed, deliveries[feed.name], self.folders.path_of(deliveries[feed.name]))
            for feed in self.lane.feeds
            if feed.name in deliveries
        ]

    @property
    def is_large(self) -> bool:
        return sum(delivery.size for delivery in self.flight.deliveries) > LARGE_FILE

    def save(self) -> None:
        self.folders.save(self.flight)

    def stop_packing(self) -> None:
        if self.packing:
            self.packing.discard()
            self.packing = None

    def require_unchanged(self) -> None:
        for _, delivery, path in self.members():
            if not is_unchanged(path, delivery):
                raise still_written(delivery)


def still_written(delivery: Delivery) -> IncomingError:
    return IncomingError(
        f"{delivery.name} changed after it was claimed, so its sender had not finished. Wait until "
        "it has. A longer settle, or a done_marker, prevents this."
    )
