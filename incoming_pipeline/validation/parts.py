"""The Arrow files of a validated file: up to one of each kind for each batch."""

import shutil
from pathlib import Path
from typing import Literal

import polars as pl

from incoming_pipeline.model.batch import no_rejects
from incoming_pipeline.model.table import LINE
from incoming_pipeline.validation.rejects import bounded

Kind = Literal["rows", "rejects", "withheld", "records", "keys"]
"""`rows` is never rewritten: whoever reads it leaves out the lines in `rejects` and `withheld`.

`records` has the text of each line, and `keys` its group key, for rejects that are found later.
"""


class Parts:
    def __init__(self, folder: Path) -> None:
        self.folder = folder / "parts"

    def start(self) -> None:
        if self.folder.exists():
            shutil.rmtree(self.folder)
        self.folder.mkdir(parents=True)

    def path(self, kind: Kind, part: int) -> Path:
        return self.folder / f"{kind}-{part}.arrow"

    def write(self, kind: Kind, part: int, frame: pl.DataFrame) -> None:
        with self.path(kind, part).open("wb") as file:
            # Rejects repeat their reasons, and could otherwise be a hundred times the file's size.
            frame.write_ipc(file, compression="lz4" if kind == "rejects" else "uncompressed")

    def read(self, kind: Kind, part: int, columns: list[str] | None = None) -> pl.DataFrame | None:
        path = self.path(kind, part)
        if not path.exists():
            return None
        with path.open("rb") as file:  # by name, Polars would take the folder's for a glob
            return pl.read_ipc(file, columns=columns)

    def lines(self, part: int, *kinds: Kind) -> pl.Series:
        """The lines that have rejects of these kinds."""
        found = (self.read(kind, part, ["line"]) for kind in kinds)
        return pl.concat([no_rejects()["line"], *(f["line"] for f in found if f is not None)])

    def add_rejects(self, kind: Kind, part: int, late: pl.DataFrame) -> None:
        """Joins rejects that lack their records to those that the part has."""
        records, earlier = self.read("records", part), self.read(kind, part)
        assert records is not None
        late = bounded(
            late.drop("record").join(records, left_on="line", right_on=LINE, maintain_order="left")
        )
        both = pl.concat([no_rejects() if earlier is None else earlier, late], how="diagonal")
        self.write(kind, part, both.sort("line", maintain_order=True))


def without_lines(rows: pl.DataFrame, lines: pl.Series) -> pl.DataFrame:
    return rows.filter(~rows[LINE].is_in(lines.implode())) if len(lines) else rows
