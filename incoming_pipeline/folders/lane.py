"""The state that a lane keeps in its feeds' folders: lock, flight and block flag."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from incoming_pipeline.config import Lane
from incoming_pipeline.folders import atomic, lock
from incoming_pipeline.folders.arrivals import files_in
from incoming_pipeline.folders.layout import Folders
from incoming_pipeline.folders.memory import Keys
from incoming_pipeline.model.delivery import Delivery, Flight
from incoming_pipeline.model.errors import FeedBlocked

_FLIGHT = "flight.json"
_ROOM_FOR_A_REASON = 64 << 10


class LaneFolders:
    def __init__(self, lane: Lane) -> None:
        self.lane = lane
        self.of = {
            feed.name: Folders(feed.path) for feed in sorted(lane.feeds, key=lambda f: f.name)
        }
        self.state = next(iter(self.of.values())).state
        """The first member by name keeps what belongs to the whole lane."""
        self.keys = Keys(self.state)
        self.rules_lock = self.state / "rules.lock"

    def make(self) -> None:
        for folders in self.of.values():
            folders.make()

    @contextmanager
    def locked(self, *, wait: bool = True) -> Iterator[None]:
        self.make()
        with ExitStack() as stack:
            for folders in self.of.values():
                stack.enter_context(lock.hold(folders.state / "lock", wait=wait))
            yield

    @contextmanager
    def peek(self) -> Iterator[bool]:
        with lock.peek(self.state / "lock") as held:
            yield held

    def path_of(self, delivery: Delivery) -> Path:
        return self.of[delivery.feed].process / delivery.disk_name

    def in_process(self) -> list[Path]:
        return [f.process / name for f in self.of.values() for name in files_in(f.process)]

    def is_full(self) -> bool:
        roots = [folders.root for folders in self.of.values() if folders.root.exists()]
        return any(shutil.disk_usage(root).free < _ROOM_FOR_A_REASON for root in roots)

    def clear_work(self) -> None:
        for folders in self.of.values():
            folders.clear_work()

    def clear_temporaries(self) -> None:
        """Recovery does this first, so that it has room on a full disk."""
        self.clear_work()
        for folders in self.of.values():
            for folder in (folders.root, *folders.all):
                # Input's belong to `deliver`, which takes no lock.
                if folder != folders.input:
                    atomic.remove_temporaries(folder)

    def flight(self) -> Flight | None:
        # A new member may have come first by name since the flight was recorded.
        for folders in self.of.values():
            with suppress(FileNotFoundError):
                return self._read_flight(folders.state / _FLIGHT)
        return None

    def _read_flight(self, path: Path) -> Flight:
        try:
            flight = Flight.model_validate_json(path.read_bytes())
        except ValidationError:
            raise FeedBlocked(
                f"{self.lane.name} is blocked: {path} is damaged, or comes from a newer release.\n"
                f"Upgrade, or else delete that file and run: incoming retry {self.lane.name}"
            ) from None
        if strangers := sorted({delivery.feed for delivery in flight.deliveries} - {*self.of}):
            raise FeedBlocked(
                f"{self.lane.name} is blocked: {flight.names} was claimed for "
                f"{', '.join(strangers)}, "
                "which feeds.yaml has since renamed or regrouped.\n"
                "Put that back until the file is through, then run: incoming status"
            )
        return flight

    def save(self, flight: Flight, *, new: bool = False) -> None:
        with atomic.writing(self.state / _FLIGHT, replace=not new) as file:
            file.write(flight.model_dump_json(indent=1).encode())

    def land(self) -> None:
        for folders in reversed(self.of.values()):
            atomic.remove(folders.state / _FLIGHT)

    def block_reason(self) -> str | None:
        for folders in self.of.values():
            with suppress(FileNotFoundError):
                text = folders.blocked.read_text("utf-8", "replace").strip()
                return text or (
                    f"{self.lane.name} is blocked: somebody made {folders.blocked}.\n"
                    f"To go on, run: incoming retry {self.lane.name}"
                )
        return None

    def blocked_since(self) -> datetime | None:
        for folders in self.of.values():
            with suppress(FileNotFoundError):
                return datetime.fromtimestamp(folders.blocked.stat().st_mtime, UTC)
        return None

    def block(self, reason: str) -> None:
        for folders in self.of.values():
            with atomic.writing(folders.blocked, replace=True) as file:
                file.write(f"{reason}\n".encode(errors="backslashreplace"))

    def unblock(self) -> None:
        for folders in self.of.values():
            atomic.remove(folders.blocked)
