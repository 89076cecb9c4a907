"""The list of a feed's pruned archives, which is what a restored ledger cannot know."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel, ValidationError

from incoming_pipeline.config import Feed
from incoming_pipeline.folders.layout import Folders
from incoming_pipeline.model import disk
from incoming_pipeline.model.ledger import Entry


class Pruned(BaseModel):
    """One line of the list. It is written before the archive is deleted."""

    archive_name: str
    file_name: str
    id: int
    sha256: str | None
    was_loaded: bool
    at: datetime


def listed(feed: Feed) -> Mapping[str, Pruned]:
    """By the archives' names."""
    path = Folders(feed.path).pruned
    try:
        stat = path.stat()
    except FileNotFoundError:
        return {}
    return _read(path, stat.st_size, stat.st_mtime_ns)


@lru_cache(maxsize=16)
def _read(path: Path, size: int, modified_ns: int) -> Mapping[str, Pruned]:
    found = {}
    for line in path.read_bytes().splitlines():
        # A line that a crash has cut short is of an archive that is still there.
        with suppress(ValidationError):
            pruned = Pruned.model_validate_json(line)
            found[pruned.archive_name] = pruned
    return found


def remember(feed: Feed, entries: Sequence[Entry], at: datetime) -> None:
    """Add these deliveries to the list, which is on the disk once this returns."""
    known, path = listed(feed), Folders(feed.path).pruned
    lines = [
        Pruned(**vars(entry), was_loaded=entry.status == "loaded", at=at).model_dump_json()
        for entry in entries
        if entry.archive_name not in known
    ]
    with path.open("ab") as file:
        file.write("".join(f"\n{line}" for line in lines).encode())
        file.flush()
        os.fsync(file.fileno())
    disk.sync(path.parent)


def is_in_archive(feed: Feed, entry: Entry) -> bool:
    return (Folders(feed.path).archive / (entry.archive_name or "/")).is_file()


def pruned_at(feed: Feed, entry: Entry) -> datetime | None:
    """When a delivery's archive was pruned. None if it was not, or has been put back."""
    line = listed(feed).get(entry.archive_name or "")
    at = entry.archive_pruned_at or (line.at if line else None)
    # Without its closed rejects, an archive no longer gives all the delivery's rows.
    return at if at and (entry.pruned_corrections or not is_in_archive(feed, entry)) else None
