"""Deliveries on their way from Input to Archive, as a feed's folder records them."""

import os
from datetime import UTC, datetime
from enum import IntEnum
from typing import Literal, NamedTuple
from urllib.parse import quote, unquote_to_bytes

from pydantic import BaseModel

from incoming_pipeline.model.ledger import Counts, Entry, Status


class Step(IntEnum):
    NONE = 0
    CLAIM = 1
    VALIDATE = 2
    LOAD = 3
    ARCHIVE = 4


STEPS = (Step.CLAIM, Step.VALIDATE, Step.LOAD, Step.ARCHIVE)


class Fingerprint(NamedTuple):
    """What any write changes. `cp -p` restores mtime, but nothing restores ctime."""

    size: int
    mtime_ns: int
    ctime_ns: int


def printable(file_name: str) -> str:
    """A file's name as text: bytes that do not decode are spelled out."""
    return os.fsencode(file_name).decode(errors="backslashreplace")


def quote_name(file_name: str) -> str:
    return quote(os.fsencode(file_name), safe=" ")


class Delivery(BaseModel):
    id: int
    feed: str
    quoted_name: str
    """Percent-encoded, since a file's name need not be text."""
    archive_name: str
    file_time: datetime | None = None
    file_number: int | None = None
    sha256: str | None = None
    fingerprint: Fingerprint | None = None
    outcome: Status = "loaded"
    """What the ledger is to say. Only the ledger knows whether it does."""
    counts: Counts = Counts()
    note: str | None = None
    replaces: list[int] = []
    """Earlier deliveries whose rows make way for this one's."""
    restored: bool = False
    """A copy out of Archive, which completes a group's corrected set."""
    error_name: str | None = None
    """Its name in Error, recorded before it moves there."""
    rejects_name: str | None = None
    original: str | None = None
    """The name in Error of the file that `retry --with` replaced."""

    @property
    def disk_name(self) -> str:
        return os.fsdecode(unquote_to_bytes(self.quoted_name))

    @property
    def name(self) -> str:
        return printable(self.disk_name)

    @property
    def size(self) -> int:
        return self.fingerprint.size if self.fingerprint else 0


class Flight(BaseModel):
    """The deliveries that a lane has claimed: one, or a group's set."""

    format: Literal[1] = 1
    key: str
    """Its partition."""
    deliveries: list[Delivery]
    done: Step = Step.NONE
    hold: Literal["running", "parked", "failed"] = "running"
    """`running` with nobody holding the lock is an interruption. Anyone may take up `parked`."""
    run_id: str | None = None
    claimed_at: datetime
    forced: bool = False
    reason: str | None = None

    @property
    def names(self) -> str:
        first, *others = self.deliveries
        return f"{first.name} and {len(others)} more" if others else first.name

    def entry(self, delivery: Delivery, status: Status) -> Entry:
        counts, seen = delivery.counts, delivery.fingerprint
        corrected = delivery.original and f"corrected; the original is Error/{delivery.original}"
        archived = status != "failed" and not delivery.error_name
        return Entry(
            id=delivery.id,
            feed=delivery.feed,
            file_name=delivery.name,
            status=status,
            set_id=min(member.id for member in self.deliveries),
            partition_key=self.key,
            sha256=delivery.sha256,
            bytes=seen.size if seen else None,
            rows_read=counts.read,
            rows_loaded=counts.loaded,
            rows_rejected=counts.rejected,
            rows_skipped=counts.skipped,
            file_date=delivery.file_time.date() if delivery.file_time else None,
            file_time=delivery.file_time,
            file_number=delivery.file_number,
            modified_at=datetime.fromtimestamp(seen.mtime_ns / 1e9, UTC) if seen else None,
            loaded_at=datetime.now(UTC),
            archive_name=delivery.archive_name if archived else None,
            run_id=self.run_id,
            note="; ".join(filter(None, [delivery.note, corrected])) or None,
        )
