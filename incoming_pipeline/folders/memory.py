"""What sensors and `status` need from the ledger, cached in the feed's folder."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from incoming_pipeline.config import Feed
from incoming_pipeline.folders import atomic
from incoming_pipeline.model.keys import numbered_key, split_key
from incoming_pipeline.model.ledger import Entry


class Note(BaseModel):
    """A small file in .state, named for its class. A missing or spoiled one reads as None."""

    @classmethod
    def path(cls, state: Path) -> Path:
        return state / f"{cls.__name__.lower()}.json"

    @classmethod
    def read(cls, state: Path) -> Self | None:
        try:
            return cls.model_validate_json(cls.path(state).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    @classmethod
    def clear(cls, state: Path) -> None:
        cls.path(state).unlink(missing_ok=True)

    def write(self, state: Path) -> None:
        with atomic.writing(self.path(state), replace=True) as file:
            file.write(self.model_dump_json().encode())


class Memory(Note):
    last_number: int | None = None
    last_loaded_at: datetime | None = None
    excused_at: datetime | None = None
    """When a person last gave up on a missing file."""
    dates: set[datetime] = set()
    """For a group's member: the dates that have loaded."""

    def learn(self, entry: Entry, *, in_group: bool) -> None:
        if entry.file_number is not None:
            self.last_number = max(entry.file_number, self.last_number or 0)
        if entry.status in ("loaded", "undone"):
            self.last_loaded_at = entry.loaded_at
        elif entry.status == "skipped" and entry.partition_key is None:
            self.excused_at = entry.loaded_at
        if in_group and entry.file_time and entry.status == "loaded":
            self.dates.add(entry.file_time)


class Setback(Note):
    """Why the last run could not claim a file."""

    reason: str
    at: datetime


class Overdue(Note):
    """The missed deadline that the alerts have been told of."""

    deadline: datetime


class Due(Note):
    """A scheduled load has begun, and the sensor is to carry it on until Input is empty."""


class Rules(Note):
    """Where landed files stand with the `process` rules."""

    pending: list[str] = []
    failed: dict[str, str] = {}

    def any_due(self, feed: Feed) -> bool:
        held = [None, *(feed.rule_for(name) for name in self.failed)]
        return any(feed.rule_for(name) not in held for name in self.pending)


class Keys:
    """How many deliveries each name has had, in shards so that history does not slow a claim."""

    def __init__(self, state: Path) -> None:
        self._folder = state / "keys"

    def next(self, base: str) -> str:
        return numbered_key(base, self._read(self._shard(base)).get(base, 0) + 1)

    def is_finished(self, key: str) -> bool:
        base, number = split_key(key)
        return number <= self._read(self._shard(base)).get(base, 0)

    def finish(self, keys: Iterable[str]) -> None:
        shards = defaultdict(list)
        for base, number in map(split_key, keys):
            shards[self._shard(base)].append((base, number))
        self._folder.mkdir(exist_ok=True)
        for shard, finished in shards.items():
            counts = self._read(shard)
            for base, number in finished:
                counts[base] = max(number, counts.get(base, 0))
            with atomic.writing(shard, replace=True) as file:
                file.write(json.dumps(counts).encode())

    def _shard(self, base: str) -> Path:
        return self._folder / f"{zlib.crc32(base.encode(errors='replace')) % 256:02x}.json"

    @staticmethod
    def _read(shard: Path) -> dict[str, int]:
        try:
            return dict(json.loads(shard.read_bytes()))
        except (FileNotFoundError, ValueError):
            return {}
