"""A validated file, waiting on disk to be loaded."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO, Self

import polars as pl

from incoming_pipeline.config import Column
from incoming_pipeline.model.ledger import Counts
from incoming_pipeline.model.sections import Section, places
from incoming_pipeline.model.types import ColumnType
from incoming_pipeline.validation.parts import Parts, without_lines
from incoming_pipeline.validation.rejects import bounded, write_csv

SUMMARY = "staged.json"
_VERSION = 3
_REJECTS_AT_ONCE = 10_000
_REASON_BEFORE_PLACE = 780


@dataclass(frozen=True)
class Staged:
    folder: Path
    batches: int
    counts: Counts
    withheld: int = 0
    """Of `counts.rejected`, the records that are withheld for a group's key."""
    fault: str | None = None
    """Why the file must not load."""
    notes: tuple[str, ...] = ()
    added_columns: tuple[Column, ...] = ()
    """What a transform added, for a table that does not exist yet."""
    group_key: Column | None = None
    notices: tuple[str, ...] = ()
    """What a person should know about the file, with no value from it."""
    header: tuple[str, ...] | None = None
    """The header's names as written."""
    sections: tuple[Section, ...] = ()
    """Its members or sheets, by which `model.sections.place` finds a `_line`."""
    absent: tuple[str, ...] = ()
    """The table's columns that the file lacks. The rows have their `if_absent` there."""

    @classmethod
    def open(cls, folder: Path) -> Self | None:
        """None if validation did not finish, or was another version's."""
        try:
            saved = json.loads((folder / SUMMARY).read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        # Nothing here is synced, so a power cut can leave the summary without its data.
        if saved["version"] != _VERSION or saved["sizes"] != _sizes(folder):
            return None
        return cls(
            folder,
            saved["batches"],
            Counts(**saved["counts"]),
            saved["withheld"],
            saved["fault"],
            tuple(saved["notes"]),
            tuple(_column(*pair) for pair in saved["added_columns"]),
            saved["group_key"] and _column(*saved["group_key"]),
            tuple(saved["notices"]),
            saved["header"] and tuple(saved["header"]),
            tuple(Section(**section) for section in saved["sections"]),
            tuple(saved["absent"]),
        )

    def save(self) -> Self:
        summary = {
            "version": _VERSION,
            "sizes": _sizes(self.folder),
            "batches": self.batches,
            "counts": asdict(self.counts),
            "withheld": self.withheld,
            "fault": self.fault,
            "notes": self.notes,
            "notices": self.notices,
            "header": self.header,
            "absent": self.absent,
            "sections": [asdict(section) for section in self.sections],
            "added_columns": [(column.name, str(column.type)) for column in self.added_columns],
            "group_key": self.group_key and (self.group_key.name, str(self.group_key.type)),
        }
        (self.folder / SUMMARY).write_text(json.dumps(summary), encoding="utf-8")
        return self

    def rows(self) -> Iterator[pl.DataFrame]:
        """In file order, named and typed as the table's columns, with `_line`."""
        parts = Parts(self.folder)
        for part in range(self.batches):
            rows = parts.read("rows", part)
            if rows is not None and self.counts.rejected:
                rows = without_lines(rows, parts.lines(part, "rejects", "withheld"))
            if rows is not None and rows.height:
                yield rows

    def rejects(self) -> Iterator[pl.DataFrame]:
        """By line. Where that runs on, a reason ends with the member or sheet and its line."""
        rejects = self.plain_rejects()
        if not any(section.title for section in self.sections):
            return rejects
        where = places(pl.col("line"), self.sections)
        reason = pl.format("{} ({})", pl.col("reason").str.head(_REASON_BEFORE_PLACE), where)
        return (bounded(frame.with_columns(reason=reason)) for frame in rejects)

    def plain_rejects(self) -> Iterator[pl.DataFrame]:
        parts = Parts(self.folder)
        for part in range(self.batches):
            kinds = (parts.read("rejects", part), parts.read("withheld", part))
            if found := [frame for frame in kinds if frame is not None]:
                rejects = pl.concat(found).with_columns(pl.col("record").forward_fill())
                yield from rejects.sort("line", maintain_order=True).iter_slices(_REJECTS_AT_ONCE)

    def write_rejects_csv(self, file: BinaryIO) -> None:
        write_csv(self.rejects(), file)


def _column(name: str, type: str) -> Column:
    return Column(name=name, type=ColumnType.parse(type))


def _sizes(folder: Path) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in Parts(folder).folder.glob("*.arrow")}
