"""What wrappings and workbooks share: opening a zip, and telling damage from a failing disk."""

import errno
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from isal import isal_zlib

from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.readers import limits

CHUNK_BYTES = 4 << 20

_DAMAGE: tuple[Any, ...] = (
    EOFError,
    NotImplementedError,
    UnicodeDecodeError,
    isal_zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
)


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
