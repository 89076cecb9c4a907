"""A row's hidden cell: which record the workbook showed, and what stood under each header."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from incoming_pipeline.model.ledger import Entry
from incoming_pipeline.readers import header_key

_FORM = re.compile(r"#(\d+):(\d+):(\w{16}):((?:\w{16})*)")


def _digest(text: str, digits: int) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:digits]


def _of_header(header: str) -> str:
    return _digest(header_key(header), 8)


def _of_archive(entry: Entry) -> str:
    return _digest(entry.archive_name or "", 16)


@dataclass(frozen=True)
class Checksums:
    file_id: int
    line: int
    archive: str
    """Of the archive's name, which no other delivery has, and which `recover` keeps."""
    cells: Mapping[str, str]

    @classmethod
    def of(cls, entry: Entry, line: int, texts: Mapping[str, str]) -> Self:
        """`texts` are by their headers."""
        cells = {_of_header(header): _digest(text, 8) for header, text in texts.items()}
        return cls(entry.id, line, _of_archive(entry), cells)

    @classmethod
    def parse(cls, text: str) -> Self | None:
        if not (parts := _FORM.fullmatch(text)):
            return None
        cells = dict(re.findall("(.{8})(.{8})", parts[4]))
        return cls(int(parts[1]), int(parts[2]), parts[3], cells)

    def __str__(self) -> str:
        cells = "".join(header + text for header, text in self.cells.items())
        return f"#{self.file_id}:{self.line}:{self.archive}:{cells}"

    def are_of(self, entry: Entry) -> bool:
        return self.archive == _of_archive(entry)

    def differ(self, header: str, text: str) -> bool | None:
        """Whether the workbook showed another text there. None if it had no such header."""
        shown = self.cells.get(_of_header(header))
        return None if shown is None else shown != _digest(text, 8)
