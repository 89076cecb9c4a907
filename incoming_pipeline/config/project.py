"""A checked feeds.yaml."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from incoming_pipeline.config.feed import Feed
from incoming_pipeline.config.urls import DatabaseUrl
from incoming_pipeline.model.errors import ConfigError


@dataclass(frozen=True)
class Lane:
    """What moves as one: a group, or a feed that is in none."""

    name: str
    feeds: tuple[Feed, ...]
    database: DatabaseUrl
    is_group: bool = False
    keys: Mapping[str, str] = field(default_factory=dict)
    """Each member's column for withholding."""
    after_sql: tuple[str, ...] = ()

    def feed(self, name: str) -> Feed:
        return next(feed for feed in self.feeds if feed.name == name)

    @property
    def after(self) -> list[str]:
        return sorted({name for feed in self.feeds for name in feed.after})

    @property
    def schedule(self) -> str | None:
        return self.feeds[0].schedule


@dataclass(frozen=True)
class Project:
    path: Path
    feeds: Mapping[str, Feed]
    lanes: Mapping[str, Lane]
    """In an order where each comes after those that it waits for."""
    max_parallel_feeds: int
    alerts: tuple[SecretStr, ...]
    logging: Mapping[str, Any]

    @property
    def root(self) -> Path:
        return self.path.parent

    def lane(self, name: str) -> Lane:
        """The lane of this feed or group."""
        if name in self.lanes:
            return self.lanes[name]
        for lane in self.lanes.values():
            if any(feed.name == name for feed in lane.feeds):
                return lane
        raise ConfigError(
            f"{self.path} has no feed {name}. {nearest(name, [*self.feeds, *self.lanes])}"
        )

    def feed(self, name: str) -> Feed:
        if name not in self.feeds:
            members = ", ".join(feed.name for feed in self.lane(name).feeds)
            raise ConfigError(f"{name} is a group. Name one of its feeds: {members}")
        return self.feeds[name]

    def redact(self, text: str) -> str:
        for database in {lane.database for lane in self.lanes.values()}:
            text = database.redact(text)
        return text


def nearest(word: str, known: list[str]) -> str:
    """A sentence that offers the known word most like this one, or else all of them."""
    if close := get_close_matches(word.lower(), known, n=1):
        return f"Did you mean {close[0]}?"
    return f"Use one of: {', '.join(dict.fromkeys(known))}." if known else "None is defined."
