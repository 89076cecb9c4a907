"""Keeping a file's undeclared columns, as a JSON object for each record."""

import json
from collections.abc import Iterable

import polars as pl

from incoming_pipeline.model.table import LINE, RESCUED

_ESCAPES = {each: json.dumps(each)[1:-1] for each in (*map(chr, range(32)), '"', "\\")}
_CELLS = pl.Schema({LINE: pl.Int64(), "name": pl.String(), "text": pl.String()})
_NAME, _TEXT = pl.col("name"), pl.col("text")

Undeclared = tuple[str, pl.Series, pl.Series]
"""A column's name, some lines, and its text on each of them."""


def with_rescued(values: pl.DataFrame, columns: Iterable[Undeclared]) -> pl.DataFrame:
    """Blanks are left out and names are sorted, so that equal records give equal objects."""
    parts = (
        pl.DataFrame({LINE: lines, "text": texts}).with_columns(name=pl.lit(name.strip()))
        for name, lines, texts in sorted(columns, key=lambda column: column[0].strip())
    )
    cells = pl.concat([_CELLS.to_frame(), *(part.select(*_CELLS).cast(_CELLS) for part in parts)])
    if cells.select(LINE, "name").is_duplicated().any():
        count = _NAME.cum_count().over(LINE, "name")
        numbered = pl.when(count > 1).then(pl.format("{} ({})", _NAME, count)).otherwise(_NAME)
        cells = cells.with_columns(name=numbered)
    cells = cells.filter(_TEXT.str.strip_chars() != "")
    pairs = cells.select(LINE, text=json_strings(cells["name"]) + ":" + json_strings(cells["text"]))
    objects = pairs.group_by(LINE).agg(("{" + _TEXT.str.join(",") + "}").alias(RESCUED))
    return values.join(objects, on=LINE, how="left", maintain_order="left")


def json_strings(text: pl.Series) -> pl.Series:
    return '"' + text.str.replace_many(_ESCAPES) + '"'
