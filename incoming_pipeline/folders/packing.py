"""Hashing and compressing a large file on the side, before a step has to wait for either."""

import hashlib
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from incoming_pipeline.folders import archives, atomic
from incoming_pipeline.folders.content import fingerprint


class Packing:
    """Only a head start: when it fails or comes to nothing, the steps do the work themselves."""

    def __init__(self, path: Path, file_name: str, archive_name: str, folder: Path) -> None:
        # Looked at first, so that a file swapped in between cannot pass for the one that is open.
        self.seen = fingerprint(path)
        self._file = path.open("rb")
        # A fixed name, so that what a kill leaves before the claim is gone at the next file.
        self._temporary = atomic.temporary_in(folder, "packing")
        self._unwanted = threading.Event()
        self._thread = ThreadPoolExecutor(1, "packing")
        self._hashed = self._thread.submit(self._hash)
        self._packed = self._thread.submit(self._pack, file_name, archive_name)

    def sha256(self) -> str:
        return self._hashed.result()

    def archive(self) -> Path | None:
        """The whole archive, under a temporary name."""
        return None if self._packed.exception() else self._temporary

    def discard(self) -> None:
        self._unwanted.set()
        self._thread.shutdown()
        self._file.close()
        with suppress(OSError):
            self._temporary.unlink()

    def _chunks(self) -> Iterator[bytes]:
        self._file.seek(0)
        for chunk in archives.chunks(self._file):
            if self._unwanted.is_set():
                raise CancelledError
            yield chunk

    def _hash(self) -> str:
        digest = hashlib.sha256()
        for chunk in self._chunks():
            digest.update(chunk)
        return digest.hexdigest()

    def _pack(self, file_name: str, archive_name: str) -> None:
        self._temporary.unlink(missing_ok=True)
        try:
            archives.pack(self._chunks(), file_name, archive_name, self._temporary)
        except OSError:
            self._temporary.unlink(missing_ok=True)
            raise
