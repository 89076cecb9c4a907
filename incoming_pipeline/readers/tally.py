"""Which records are left out, and whether the rest are what the trailer says."""

import re

import polars as pl

from incoming_pipeline.config import Format
from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.model.patterns import matching
from incoming_pipeline.readers.request import shown

BLANK = r"\s\x1a\x{feff}"
"""The characters of a blank, for a character class."""


def filtered_out(lines: pl.Series, format: Format) -> pl.Series:
    out = pl.repeat(bool(format.keep_lines), len(lines), eager=True)
    for pattern in format.keep_lines:
        out &= ~matching(lines, pattern)
    for pattern in format.skip_lines:
        out |= matching(lines, pattern)
    return out


class Tally:
    def __init__(self, format: Format) -> None:
        self._format = format
        self.kept = 0
        self.filtered = 0
        self.all_null = 0
        """Records of nothing but delimiters, which a sender may or may not count."""

    def close(self, line: int, last_line: str | None) -> dict[str, str]:
        """Checks the file as a whole, and gives the trailer's sums."""
        if self.filtered and not self.kept:
            raise FileFault(
                f"skip_lines or keep_lines filtered out every record ({self.filtered:,}), "
                "so the file may be an error page"
            )
        if self._format.trailer is None:
            return {}
        match = None if last_line is None else re.search(self._format.trailer, last_line)
        if match is None:
            found = (
                "the file has no trailer"
                if last_line is None
                else f"line {line}: the last line, {shown(last_line)}, is not the trailer"
            )
            raise FileFault(f"{found}. It may be cut short; if not, correct format.trailer")
        groups = {name: text for name, text in match.groupdict().items() if text is not None}
        if "rows" in groups:
            self._check_count(line, groups.pop("rows").strip())
        return groups

    def _check_count(self, line: int, written: str) -> None:
        if not re.fullmatch(r"\d{1,30}|\d{1,3}([,. ']\d{3}){1,9}", written):
            raise FileFault(f"line {line}: the trailer's count, {shown(written)}, is not a number")
        count = int(re.sub(r"\D", "", written))
        if count not in (self.kept, self.kept + self.all_null):
            raise FileFault(
                f"line {line}: the trailer counts {count} records, and the file has {self.kept}"
            )
