"""Copying versions from an origin: synced, then recorded in the ledger, then moved to Input."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

from incoming_pipeline.config import Feed
from incoming_pipeline.databases import Ledger
from incoming_pipeline.delivery.fetching.listing import version_id
from incoming_pipeline.delivery.fetching.readiness import Wanted
from incoming_pipeline.folders import checksums
from incoming_pipeline.folders.fetched import Batch, Receipt
from incoming_pipeline.model.ledger import Fetched
from incoming_pipeline.model.names import shown
from incoming_pipeline.origins import Changed, File, Origin, OriginFault

_BATCH_FILES = 1000
_BATCH_BYTES = 64 << 20

Progress = Callable[[float], None]
Failure = tuple[Wanted, Changed | OriginFault]


def in_batches(ready: Sequence[Wanted]) -> Iterator[list[Wanted]]:
    """Small files share one round of syncs and one transaction."""
    batch: list[Wanted] = []
    size = 0
    for wanted in ready:
        own = _BATCH_BYTES if wanted.file.size is None else wanted.file.size
        if batch and (len(batch) == _BATCH_FILES or size + own > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(wanted)
        size += own
    if batch:
        yield batch


def as_fetched(origin: Origin, file: File, at: datetime, batch: str) -> Fetched:
    url = shown(origin.address.url_of(file.name))
    return Fetched(version_id(file), url, shown(file.version), at, batch)


class Copying:
    """One batch, from its first byte until it is sealed."""

    def __init__(
        self, origin: Origin, batch: Batch, wanted: Sequence[Wanted], progress: Progress
    ) -> None:
        self._origin, self._batch, self._wanted, self._progress = origin, batch, wanted, progress
        self._started = datetime.now(UTC)
        self._copy_names = {each.file: str(index) for index, each in enumerate(wanted)}
        self._digests: dict[File, str] = {}
        self._checksums = {each.checksum: bytearray() for each in wanted if each.checksum}
        self._bytes, self._all_bytes = 0, sum(each.file.size or 0 for each in wanted)

    def run(self) -> Failure | None:
        """Seals the copies that come before the first failure, and gives that failure."""
        try:
            self._batch.begin()
            files = [*self._checksums, *self._copy_names]
            outcomes = dict(zip(files, self._origin.copy(files, self._sink), strict=True))
            receipts, failure = [], None
            for wanted in self._wanted:
                why = outcomes[wanted.file] or (wanted.checksum and outcomes[wanted.checksum])
                failure = failure or ((wanted, why) if why else None)
                if failure:
                    (self._batch.unfinished / self._copy_names[wanted.file]).unlink(missing_ok=True)
                else:
                    receipts.append(self._receipt(wanted))
            if receipts:
                self._batch.seal(receipts)
            return failure
        finally:
            self._batch.discard()

    @contextmanager
    def _sink(self, file: File) -> Iterator[Callable[[bytes], object]]:
        if (text := self._checksums.get(file)) is not None:
            yield lambda chunk: text.extend(chunk[: checksums.MOST_BYTES - len(text)])
            return
        digest = hashlib.sha256()
        with (self._batch.unfinished / self._copy_names[file]).open("xb") as copy:

            def write(chunk: bytes) -> None:
                copy.write(chunk)
                digest.update(chunk)
                self._bytes += len(chunk)
                self._progress(min(1, self._bytes / self._all_bytes) if self._all_bytes else 0)

            yield write
        self._digests[file] = digest.hexdigest()

    def _receipt(self, wanted: Wanted) -> Receipt:
        file, copy_name = wanted.file, self._copy_names[wanted.file]
        copy = self._batch.unfinished / copy_name
        if file.modified_ns is not None:
            os.utime(copy, ns=(file.modified_ns, file.modified_ns))
        found = copy.stat()
        text = self._checksums[wanted.checksum] if wanted.checksum else None
        return Receipt(
            name=wanted.name,
            versions=[
                as_fetched(self._origin, each, self._started, self._batch.name)
                for each in wanted.files
            ],
            sha256=self._digests[file],
            size=found.st_size,
            modified_ns=found.st_mtime_ns,
            checksum=None if text is None else checksums.checksum_text(bytes(text)),
            again=wanted.again,
            copy_name=copy_name,
        )


def record(feed: Feed, batch: Batch, receipts: Sequence[Receipt], ledger: Ledger) -> list[Receipt]:
    """Gives those that are to move to Input. The copies that a rival recorded first are deleted."""
    versions = {version.id: version for receipt in receipts for version in receipt.versions}
    owners = ledger.fetches.record(feed.name, [*versions.values()])
    ours = []
    for receipt in receipts:
        if receipt.again or owners[receipt.version.id] == batch.name:
            ours.append(receipt)
        else:
            batch.drop(receipt)
    return ours
