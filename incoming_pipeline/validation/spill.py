"""Frames on disk, for work on more rows than memory should hold."""

import io
import shutil
from collections.abc import Iterable, Iterator, Sequence
from math import ceil
from pathlib import Path

import polars as pl

BUCKET_BYTES = 16 * 2**20


class Spill:
    """Numbered piles of frames, in a folder that is theirs alone."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.size = 0
        self.discard()

    def put(self, pile: int, frame: pl.DataFrame) -> None:
        buffer = io.BytesIO()
        frame.write_ipc_stream(buffer)
        data = buffer.getbuffer()
        self._folder.mkdir(exist_ok=True)
        with (self._folder / str(pile)).open("ab") as file:
            file.write(len(data).to_bytes(8))
            file.write(data)
        self.size += len(data)

    def deal(self, frame: pl.DataFrame, piles: pl.Series) -> None:
        """Puts each row on its own pile."""
        dealt = frame.with_columns(pile=piles).partition_by("pile", as_dict=True, include_key=False)
        for (pile,), rows in dealt.items():
            self.put(pile, rows)

    def frames(self, pile: int) -> Iterator[pl.DataFrame]:
        with (self._folder / str(pile)).open("rb") as file:
            while size := int.from_bytes(file.read(8)):
                yield pl.read_ipc_stream(file.read(size))

    def piles(self) -> Iterator[tuple[int, pl.DataFrame]]:
        for pile in sorted(int(path.name) for path in self._folder.glob("*")):
            yield pile, pl.concat(self.frames(pile))

    def discard(self) -> None:
        if self._folder.exists():
            shutil.rmtree(self._folder)


def by_key(
    frames: Iterable[pl.DataFrame], key: Sequence[str], size: int, folder: Path
) -> Iterator[pl.DataFrame]:
    """About `size` bytes of rows, regrouped into bounded frames that each have all of their keys.

    The rows of one key stay in order. They must be few, so give each frame's keys only once.
    """
    if size <= BUCKET_BYTES:
        if whole := list(frames):
            yield pl.concat(whole)
        return
    buckets = Spill(folder)
    for frame in frames:
        buckets.deal(frame, frame.select(key).hash_rows() % ceil(size / BUCKET_BYTES))
    for _, bucket in buckets.piles():
        yield bucket
    buckets.discard()
