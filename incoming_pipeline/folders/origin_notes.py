"""What a feed's `.state` caches about its origin, for `status` and the sensor."""

from datetime import datetime
from pathlib import Path
from typing import Self

from pydantic import Field

from incoming_pipeline.config import Feed
from incoming_pipeline.folders.layout import Folders
from incoming_pipeline.folders.notes import Note


def fetch_lock(feed: Feed) -> Path:
    """Apart from the feed's own lock, so that fetching and loading do not wait for each other."""
    return Folders(feed.path).state / "fetch.lock"


class _FeedNote(Note):
    @classmethod
    def of(cls, feed: Feed) -> Self:
        return (feed.fetch and cls.read(Folders(feed.path).state)) or cls()


class OriginState(_FeedNote):
    """As the last listing found it."""

    FILE_NAME = "origin.json"

    waiting: int = 0
    """The versions that have not been fetched."""
    first: str | None = None
    waits_for: str | None = None
    """What the first of them waits for, and `since` when."""
    since: datetime | None = None
    copying: str | None = None
    """How far the holder of the lock has come."""
    notices: dict[str, str] = Field(default_factory=dict)
    unmatched: list[str] = Field(default_factory=list)
    """The first names there that match no feed's pattern."""
    needs_run: bool = False
    """There is something to copy or to remove, or a listing did not end."""
    list_at: float = 0
    """When the sensor is to list it next."""


class OriginVersions(_FeedNote):
    """Ids of the versions that were there at the last listing."""

    FILE_NAME = "versions.json"

    fetched: set[str] = Field(default_factory=set)
    """The ledger is asked about any other."""
    left: set[str] = Field(default_factory=set)
    """`after_load` has looked at these, and found that it has to leave them."""
    first_seen: dict[str, float] = Field(default_factory=dict)
