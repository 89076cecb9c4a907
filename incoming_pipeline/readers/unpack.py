"""A file's bytes as a stream, whether plain, .gz or .zip."""

import errno
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, Any, BinaryIO

from isal import igzip, isal_zlib

from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.readers import limits
from incoming_pipeline.readers.request import listed, shown

CHUNK_BYTES = 8 << 20

_DEFLATE_MOST_TIMES = 1032
_READ_AHEAD_BYTES = 1 << 20
_DAMAGE: tuple[Any, ...] = (
    EOFError,
    NotImplementedError,
    UnicodeDecodeError,
    isal_zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
)


def chunks(file: BinaryIO, file_name: str) -> Iterator[bytes]:
    name = file_name.lower()
    if name.endswith(".gz"):
        return _gunzip(file)
    if name.endswith(".zip"):
        return _unzip(file)
    return iter(lambda: file.read(CHUNK_BYTES), b"")


def size_of(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


@contextmanager
def damage_is_a_fault(what: str, *more: type[Exception]) -> Iterator[None]:
    signs = (OSError, *_DAMAGE, *more)
    try:
        yield
    except signs as error:
        # gzip and bz2 report bad data as an OSError with no number, and a zip's bad offset is
        # a refused seek. Any other comes from the disk, and says nothing about the file.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise FileFault(f"the {what} is damaged or cut short ({error}). Ask for it again") from None


def open_zip(file: BinaryIO) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(file)
    # The declared sizes can be trusted, as zipfile reads no further and then checks the CRC.
    limits.check_growth(size_of(file), sum(member.file_size for member in archive.infolist()))
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise FileFault("the file is protected by a password. Ask for it without one")
    return archive


def _gunzip(file: BinaryIO) -> Iterator[bytes]:
    if not size_of(file):
        raise FileFault("the .gz file is cut short: it has no bytes. Ask for it again")
    with damage_is_a_fault(".gz file"):
        _check_growth(file)
        with _open_gzip(file) as stream:
            yield from iter(lambda: stream.read(CHUNK_BYTES), b"")


def _open_gzip(file: BinaryIO) -> IO[bytes]:
    stream: IO[bytes] = igzip.open(file)  # type: ignore[no-untyped-call]
    return stream


def _check_growth(file: BinaryIO) -> None:
    """Unpacks ahead of the reader, which would take minutes to parse its way to the limit.

    It stops once the rest could not get there: a few percent into an ordinary file.
    """
    size, unpacked = size_of(file), 0
    with _open_gzip(file) as stream:
        while chunk := stream.read(1 << 20):
            unpacked += len(chunk)
            limits.check_growth(size, unpacked)
            rest = min(size, size - file.tell() + _READ_AHEAD_BYTES)
            if not limits.grows_too_much(size, unpacked + rest * _DEFLATE_MOST_TIMES):
                break
    file.seek(0)


def _unzip(file: BinaryIO) -> Iterator[bytes]:
    with damage_is_a_fault(".zip file"), open_zip(file) as archive:
        members = [member for member in archive.infolist() if _is_content(member.filename)]
        if len(members) != 1:
            names = listed([shown(member.filename) for member in members]) or "none"
            raise FileFault(f"a .zip must hold exactly one file, and this holds {names}")
        with archive.open(members[0]) as stream:
            yield from iter(lambda: stream.read(CHUNK_BYTES), b"")


def _is_content(name: str) -> bool:
    path = PurePosixPath(name)
    from_finder = "__MACOSX" in path.parts or path.name == ".DS_Store"
    return not name.endswith("/") and not from_finder
