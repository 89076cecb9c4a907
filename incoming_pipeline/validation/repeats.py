"""Finding the values that a file has more than once: for `unique`, and for an upsert's `key`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from incoming_pipeline.model.sections import Section, places
from incoming_pipeline.model.table import LINE
from incoming_pipeline.validation.convert import as_text
from incoming_pipeline.validation.rejects import make_rejects
from incoming_pipeline.validation.spill import Spill, by_key

_LINE = pl.col("line")


class Repeats:
    def __init__(self, names: Sequence[str], folder: Path, *, is_key: bool) -> None:
        self._names, self._folder, self._is_key = names, folder, is_key
        self._key = [f"k{number}" for number in range(len(names))]
        self._seen = Spill(folder)

    def add(self, part: int, rows: pl.DataFrame) -> None:
        columns = {alias: rows[name] for alias, name in zip(self._key, self._names, strict=True)}
        self._seen.put(part, pl.DataFrame(columns | {"line": rows[LINE]}).drop_nulls())

    def rejects(self, sections: Sequence[Section]) -> Iterator[tuple[int, pl.DataFrame]]:
        """By part, and still lacking their records."""
        repeated = Spill(self._folder.with_suffix(".repeated"))
        buckets = self._folder.with_suffix(".buckets")
        for bucket in by_key(self._first_two(), self._key, self._seen.size, buckets):
            twice = bucket.filter(bucket.select(self._key).is_duplicated())
            found = twice.with_columns(
                first=_LINE.first().over(self._key),
                second=_LINE.slice(1, 1).first().over(self._key),
            ).unique([*self._key, "part"])
            repeated.deal(found.drop("line", "part"), found["part"])
        for part, found in repeated.piles():
            rows = pl.concat(self._seen.frames(part))
            rows = rows.join(found, on=self._key, maintain_order="left")
            yield part, self._as_rejects(rows, sections)
        repeated.discard()
        self._seen.discard()

    def _first_two(self) -> Iterator[pl.DataFrame]:
        """Two rows of a value prove it repeated, and no value can then overfill a bucket."""
        for part, rows in self._seen.piles():
            if rows.select(self._key).n_unique() < rows.height:
                rows = rows.filter(pl.int_range(pl.len()).over(self._key) < 2)
            yield rows.with_columns(part=pl.lit(part, pl.Int32))

    def _as_rejects(self, rows: pl.DataFrame, sections: Sequence[Section]) -> pl.DataFrame:
        original = (pl.col("first") == _LINE) & pl.struct(self._key).is_first_distinct()
        if self._is_key:
            other = places(pl.when(original).then("second").otherwise("first"), sections)
            cause = "repeated key"
            reason = pl.format("is also the key of {}, and either row could be meant", other)
        else:
            rows, cause = rows.filter(~original), "not unique"
            reason = pl.format(
                "is already on {}, and must be unique", places(pl.col("first"), sections)
            )
        texts = [as_text(rows[alias]) for alias in self._key]
        values = pl.select(pl.concat_str(texts, separator=", ")).to_series()
        reasons = rows.select(reason).to_series()
        return make_rejects(rows["line"], ", ".join(self._names), values, cause, reasons)
