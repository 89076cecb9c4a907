"""How many deliveries each name has had, which gives the next its partition's key."""

import json
import zlib
from collections.abc import Iterable
from pathlib import Path

from incoming_pipeline.folders import atomic
from incoming_pipeline.model import disk
from incoming_pipeline.model.keys import numbered_key, split_key


class Keys:
    """A cache of the ledger, in shards so that history does not slow a claim."""

    def __init__(self, state: Path) -> None:
        self._folder = state / "keys"

    def next(self, base: str) -> str:
        return numbered_key(base, self._read(self._shard(base)).get(base, 0) + 1)

    def is_finished(self, key: str) -> bool:
        base, number = split_key(key)
        return number <= self._read(self._shard(base)).get(base, 0)

    def finish(self, keys: Iterable[str]) -> None:
        shards: dict[Path, dict[str, int]] = {}
        for base, number in map(split_key, keys):
            if (shard := self._shard(base)) not in shards:
                shards[shard] = self._read(shard)
            shards[shard][base] = max(number, shards[shard].get(base, 0))
        disk.make_folders(self._folder)
        atomic.replace_all({shard: json.dumps(counts).encode() for shard, counts in shards.items()})

    def _shard(self, base: str) -> Path:
        return self._folder / f"{zlib.crc32(base.encode(errors='replace')) % 256:02x}.json"

    @staticmethod
    def _read(shard: Path) -> dict[str, int]:
        try:
            return dict(json.loads(shard.read_bytes()))
        except (FileNotFoundError, ValueError):
            return {}
