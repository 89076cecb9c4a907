"""Writing and reading Archive."""

import gzip
import hashlib
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from io import BufferedIOBase
from pathlib import Path
from typing import IO, BinaryIO

from isal import igzip

from incoming_pipeline.config import Feed
from incoming_pipeline.config.file_types import is_packed
from incoming_pipeline.folders import atomic
from incoming_pipeline.folders.layout import Folders
from incoming_pipeline.folders.names import split_ending
from incoming_pipeline.model.errors import Refused
from incoming_pipeline.model.ledger import Entry

_NAME = re.compile(r"_(.*)_(\d{4}-\d\d-\d\dT\d{6}\.\d{3})Z(.*)", re.DOTALL)


def _compression(file_name: str, archive_name: str) -> str | None:
    """By the two names that were recorded, since which formats are kept as they are may change."""
    parts = _NAME.fullmatch(archive_name)
    is_as_it_came = file_name.endswith(parts[3]) if parts else is_packed(file_name)
    return None if is_as_it_came else archive_name.rpartition(".")[2]


def new_archive_name(feed: Feed, file_name: str, moment: datetime | None = None) -> str:
    stem, ending = split_ending(file_name)
    if not is_packed(file_name):
        ending += ".gz" if feed.archive.compression == "gzip" else ".zip"
    moment = moment or datetime.now(UTC)
    while True:
        stamp = f"{moment:%Y-%m-%dT%H%M%S}.{moment.microsecond // 1000:03}Z"
        name = atomic.fit_name(f"_{stem}", f"_{stamp}{ending}")
        if not os.path.lexists(Folders(feed.path).archive / name):
            return name
        moment += timedelta(milliseconds=1)


def chunks(path: Path) -> Iterator[memoryview]:
    """Each is valid only until the next."""
    with path.open("rb") as file:
        buffer = memoryview(bytearray(min(4 * atomic.CHUNK, path.stat().st_size + 1)))
        while size := file.readinto(buffer):
            yield buffer[:size]


def pack(
    original: Iterable[memoryview], file_name: str, archive_name: str, temporary: Path
) -> None:
    """Write the archive under a temporary name. It is a copy, which no writer has open."""
    with (
        atomic.synced(temporary) as file,
        _compressing(file, file_name, _compression(file_name, archive_name)) as sink,
    ):
        for chunk in original:
            sink.write(chunk)


@contextmanager
def _compressing(
    file: BinaryIO, file_name: str, compression: str | None
) -> Iterator[IO[bytes] | BufferedIOBase]:
    if compression == "gz":
        with igzip.IGzipFile("", "wb", 1, file) as sink:  # type: ignore[no-untyped-call]
            yield sink
    elif compression == "zip":
        with (
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
            archive.open(file_name, "w", force_zip64=True) as member,
        ):
            yield member
    else:
        yield file


@contextmanager
def _original(path: Path, compression: str | None) -> Iterator[IO[bytes] | BufferedIOBase]:
    if compression == "zip":
        with zipfile.ZipFile(path) as archive, archive.open(archive.namelist()[0]) as member:
            yield member
    else:
        with gzip.open(path) if compression else path.open("rb") as file:
            yield file


def unpack(feed: Feed, entry: Entry, sink: BinaryIO | None = None) -> None:
    """Read a delivery's bytes back, and refuse them unless they have the ledger's hash."""
    path = Folders(feed.path).archive / (entry.archive_name or "")
    subject = f"the archive of {entry.file_name} (id {entry.id})"
    if not path.is_file():
        raise Refused(f"{subject} is missing: {path if entry.archive_name else entry.note}")
    digest = hashlib.sha256()
    try:
        with _original(path, _compression(entry.file_name, path.name)) as file:
            while chunk := file.read(atomic.CHUNK):
                digest.update(chunk)
                if sink:
                    sink.write(chunk)
        whole = digest.hexdigest() == entry.sha256
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError, IndexError):
        whole = False
    if not whole:
        raise Refused(f"{subject} is damaged, and fails its hash: {path}")
