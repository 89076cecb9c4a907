"""Telling from its first bytes that a file is not of the kind that its name or its feed says."""

import re
from dataclasses import dataclass

from incoming_pipeline.config.file_types import FORMATS, WRAPPINGS, FileType
from incoming_pipeline.model.errors import FileFault


@dataclass(frozen=True)
class _Kind:
    start: bytes
    """A regular expression."""
    what: str
    suffixes: tuple[str, ...] = ()
    """A format or wrapping that has one of these reads it."""
    advice: str = ""


_KINDS = (
    _Kind(
        rb"PK\x03\x04",
        "a workbook or zip file",
        (".xlsx", ".xls", ".zip"),
        "Name it .xlsx or .zip, or set format.type",
    ),
    # The reader of .xlsx knows these apart: a workbook with a password is one too.
    _Kind(
        rb"\xd0\xcf\x11\xe0",
        "an old Office file",
        (".xls", ".xlsx"),
        "If it is a workbook, name it .xls",
    ),
    _Kind(rb"PAR1\x15", "Parquet", (".parquet",), "Name it .parquet, or set format.type: parquet"),
    _Kind(
        rb"-----BEGIN PGP (SIGNED )?MESSAGE-----|(\x84.|\x85..|\xc1[^\xc0-\xff]|\xc1[\xc0-\xdf].)"
        rb"\x03.{8}[\x01\x02\x10\x12\x19]|[\x8c\xc3][\x04-\x4f]\x04[\x01-\x0d][\x00\x01\x03]",
        "OpenPGP",
        (".pgp",),
        "Set the feed's decrypt",
    ),
    _Kind(rb"\x1f\x8b\x08", "compressed with gzip", (".gz",), "Name it .gz"),
    _Kind(rb"BZh[1-9]1AY&SY", "compressed with bzip2", (".bz2",), "Name it .bz2"),
    _Kind(rb"\xfd7zXZ\x00", "compressed with xz", (".xz",), "Name it .xz"),
    _Kind(rb"\x28\xb5\x2f\xfd", "compressed with Zstandard", (".zst",), "Name it .zst"),
    _Kind(rb"[^\x00].{256}ustar(\x0000|  \x00)", "a tar archive", (".tar",), "Name it .tar"),
    _Kind(rb"\x04\x22\x4d\x18", "compressed with LZ4"),
    _Kind(rb"7z\xbc\xaf\x27\x1c", "a 7-Zip archive"),
    _Kind(rb"Rar!\x1a\x07", "a RAR archive"),
    _Kind(rb"%PDF-\d\.\d", "a PDF document"),
    _Kind(rb"SQLite format 3\x00", "a SQLite database"),
    _Kind(rb"Obj\x01", "Avro"),
    _Kind(rb"\x89PNG\r\n|\xff\xd8\xff[\xe0\xe1\xdb]\x00", "a picture"),
)


def refuse_another_kind(start: bytes, expected: FileType) -> None:
    kind = _kind_of(start)
    if kind is None or _reads(expected, kind):
        return
    is_readable = any(_reads(type, kind) for type in (*FORMATS.values(), *WRAPPINGS))
    advice = kind.advice if is_readable else "Ask for it in another format, or set a handler"
    raise FileFault(f"the file is {kind.what}. {advice}")


def is_openpgp(start: bytes) -> bool:
    kind = _kind_of(start)
    return kind is not None and ".pgp" in kind.suffixes


def _kind_of(start: bytes) -> _Kind | None:
    return next((kind for kind in _KINDS if re.match(kind.start, start, re.DOTALL)), None)


def _reads(type: FileType, kind: _Kind) -> bool:
    return not {*type.suffixes}.isdisjoint(kind.suffixes)
