"""What stands in Input."""

import os
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from incoming_pipeline.config import Feed
from incoming_pipeline.config.feed import name_matches
from incoming_pipeline.folders import atomic
from incoming_pipeline.folders.content import Fingerprint, fingerprint, sha256
from incoming_pipeline.folders.layout import Folders
from incoming_pipeline.folders.mounts import make_folders
from incoming_pipeline.folders.names import natural_key
from incoming_pipeline.model.errors import ConfigError, Refused
from incoming_pipeline.model.names import printable, shown

_UNFINISHED = (".tmp", ".part", ".filepart", ".crdownload")


@dataclass(frozen=True)
class Arrival:
    """A waiting file, as it was when it was looked at."""

    feed: Feed
    path: Path
    seen: Fingerprint

    @property
    def name(self) -> str:
        return printable(self.path.name)

    @property
    def label(self) -> str:
        """Its name, for a message."""
        return shown(self.path.name)

    @property
    def since(self) -> datetime:
        return datetime.fromtimestamp(self.seen.ctime_ns / 1e9, UTC)

    @property
    def lacks_marker(self) -> bool:
        marker = marker_of(self.feed, self.path)
        return marker is not None and not os.path.lexists(marker)

    @property
    def settles_in(self) -> float:
        if self.feed.done_marker or not self.feed.settle:
            return 0.0
        return max(0.0, self.seen.ctime_ns / 1e9 + self.feed.settle - time.time())


@dataclass(frozen=True)
class Listing:
    feed: Feed
    waiting: list[str]
    """In the order of loading."""
    unmatched: list[str]

    def arrival(self, name: str) -> Arrival:
        path = waiting_path(self.feed, name)
        return Arrival(self.feed, path, fingerprint(path))


def waiting_path(feed: Feed, name: str) -> Path:
    folders = Folders(feed.path)
    return next(filter(Path.exists, [folders.returned / name]), folders.input / name)


def marker_of(feed: Feed, path: Path) -> Path | None:
    if not feed.done_marker or path.parent == Folders(feed.path).returned:
        return None
    return path.with_name(path.name + feed.done_marker)


def put_back(feed: Feed, path: Path) -> None:
    """Have a file in Process wait again, ahead of any that has come since under its name."""
    folders = Folders(feed.path)
    target = folders.input / path.name
    # The claim consumed its marker.
    if not os.path.lexists(target) and (marker := marker_of(feed, target)):
        marker.touch()
    try:
        atomic.move_among_rivals(path, target)
    except FileExistsError:
        folders.returned.mkdir(exist_ok=True)
        atomic.move(path, folders.returned / path.name)


def _is_marker(feed: Feed, name: str) -> bool:
    return bool(feed.done_marker and name.casefold().endswith(feed.done_marker.casefold()))


def _is_unfinished(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower().endswith(_UNFINISHED)


def files_in(folder: Path) -> list[str]:
    """The names that could be deliveries."""
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in entries if entry.is_file(follow_symlinks=False)]
    except FileNotFoundError:
        return []
    return [name for name in names if not _is_unfinished(name)]


def order_key(feed: Feed, name: str) -> tuple[object, ...]:
    """A name that lacks its date or number comes first, so that it fails at once."""
    number = feed.number_of(name)
    return feed.date_of(name) or datetime.min, -1 if number is None else number, natural_key(name)


def list_input(feed: Feed) -> Listing:
    folders = Folders(feed.path)
    names = [name for name in files_in(folders.input) if not _is_marker(feed, name)]
    waiting = {name for name in names if name_matches(name, feed.pattern)}
    return Listing(
        feed,
        sorted([*files_in(folders.returned), *waiting], key=lambda name: order_key(feed, name)),
        sorted({*names} - waiting, key=natural_key),
    )


def check_deliverable(feed: Feed, source: Path) -> None:
    name = shown(source.name)
    if not source.is_file():
        raise ConfigError(f"There is no file {shown(str(source))}.")
    if _is_unfinished(source.name) or _is_marker(feed, source.name):
        raise ConfigError(f"{name} is named like a hidden, unfinished or marker file. Rename it.")
    if not name_matches(source.name, feed.pattern):
        raise ConfigError(
            f"{name} does not match {feed.name}'s pattern, {feed.pattern}, so it would never "
            "load. Rename it, or change the pattern."
        )


def deliver(feed: Feed, source: Path) -> Path:
    folders = Folders(feed.path)
    make_folders(feed)
    target = folders.input / source.name
    marker = marker_of(feed, target)
    try:
        atomic.copy(source, target)
    except FileExistsError:
        # An interrupted delivery may have left the file without its marker.
        if not marker or os.path.lexists(marker) or sha256(target) != sha256(source):
            raise Refused(
                f"{shown(source.name)} is already waiting in {folders.input}. "
                f"Load it first: incoming run {feed.name}"
            ) from None
    if marker:
        marker.touch()
    return target
