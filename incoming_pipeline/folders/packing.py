"""Compressing a large file on the side, while it is being loaded."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from incoming_pipeline.folders import archives, atomic
from incoming_pipeline.model.delivery import Delivery


class Packing:
    """Only a head start: when it fails, the archive step does the work itself."""

    def __init__(self, path: Path, delivery: Delivery, folder: Path) -> None:
        self._temporary = atomic.temporary_in(folder)
        self._unwanted = threading.Event()
        self._thread = ThreadPoolExecutor(1, "packing")
        self._packed = self._thread.submit(self._pack, path, delivery)

    def archive(self) -> Path | None:
        """The whole archive, under a temporary name."""
        return None if self._packed.exception() else self._temporary

    def discard(self) -> None:
        self._unwanted.set()
        self._thread.shutdown()
        with suppress(OSError):
            self._temporary.unlink()

    def _chunks(self, path: Path) -> Iterator[memoryview]:
        for chunk in archives.chunks(path):
            if self._unwanted.is_set():
                raise CancelledError
            yield chunk

    def _pack(self, path: Path, delivery: Delivery) -> None:
        try:
            archives.pack(self._chunks(path), delivery.name, delivery.archive_name, self._temporary)
        except OSError:
            self._temporary.unlink(missing_ok=True)
            raise
