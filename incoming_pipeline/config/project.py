"""A checked feeds.yaml."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from incoming_pipeline.config.feed import Feed
from incoming_pipeline.config.urls import DatabaseUrl
from incoming_pipeline.model.errors import ConfigError


@dataclass(frozen=True)
class FeedGroup:
    """The feeds that load together. A feed that is in no group is a group of one."""

    name: str
    feeds: tuple[Feed, ...]
    database: DatabaseUrl
    is_declared: bool = False
    """Whether it stands under `groups`."""
    keys: Mapping[str, str] = field(default_factory=dict)
    """Each member's column for withholding."""
    after_sql: tuple[str, ...] = ()

    def feed(self, name: str) -> Feed:
        return next(feed for feed in self.feeds if feed.name == name)

    @property
    def after(self) -> list[str]:
        return sorted({name for feed in self.feeds for name in feed.after})

    @property
    def runs_user_sql(self) -> bool:
        """Whether users' SQL, or a handler, is lent the load's transaction."""
        return bool(self.after_sql) or any(
            feed.before_sql or feed.after_sql or feed.handler for feed in self.feeds
        )

    @property
    def timeout(self) -> float | None:
        return min((feed.timeout for feed in self.feeds if feed.timeout is not None), default=None)

    @property
    def schedule(self) -> str | None:
        return self.feeds[0].schedule


@dataclass(frozen=True)
class Project:
    path: Path
    feeds: Mapping[str, Feed]
    groups: Mapping[str, FeedGroup]
    """In an order where each comes after those that it waits for."""
    max_parallel_feeds: int
    alerts: tuple[SecretStr, ...]
    logging: Mapping[str, Any]
    retain_runs: float

    @property
    def root(self) -> Path:
        return self.path.parent

    def group_of(self, name: str) -> FeedGroup:
        """The group of this name, or that of this feed."""
        if name in self.groups:
            return self.groups[name]
        for group in self.groups.values():
            if any(feed.name == name for feed in group.feeds):
                return group
        raise ConfigError(
            f"{self.path} has no feed {name}. {nearest(name, [*self.feeds, *self.groups])}"
        )

    def feed(self, name: str) -> Feed:
        if name not in self.feeds:
            members = ", ".join(feed.name for feed in self.group_of(name).feeds)
            raise ConfigError(f"{name} is a group. Name one of its feeds: {members}")
        return self.feeds[name]

    def feeds_on(self, database: DatabaseUrl) -> list[Feed]:
        """Those of this database, by whichever name `databases` has for it."""
        place = database.file or database.secret
        groups = (
            g for g in self.groups.values() if (g.database.file or g.database.secret) == place
        )
        return [feed for group in groups for feed in group.feeds]

    def rivals_of(self, feed: Feed) -> list[Feed]:
        """The other feeds of its table, but for those that only append beside it."""
        return [
            other
            for other in self.feeds_on(self.group_of(feed.name).database)
            if other.name != feed.name
            and other.has_table(feed.table_name)
            and {other.mode, feed.mode} != {"append"}
        ]

    def folders_without_a_feed(self) -> list[Path]:
        """Under feeds/, where a feed's folder is by default."""
        with suppress(OSError):
            names = {*os.listdir(self.root / "feeds")} - self._default_folders  # noqa: PTH208
            return [self.root / "feeds" / name for name in sorted(names)]
        return []

    @cached_property
    def _default_folders(self) -> set[str]:
        top, paths = (self.root / "feeds").resolve(), [feed.path for feed in self.feeds.values()]
        places = [*paths, *(path.resolve() for path in paths)]
        return {place.name for place in places if place.parent in (top, self.root / "feeds")}


def nearest(word: str, known: list[str]) -> str:
    """A sentence that offers the known word most like this one, or else all of them."""
    if close := get_close_matches(word.lower(), known, n=1):
        return f"Did you mean {close[0]}?"
    return f"Use one of: {', '.join(dict.fromkeys(known))}." if known else "None is defined."
