"""Making rejects, and writing them for a person."""

from collections.abc import Iterable
from typing import BinaryIO

import polars as pl

from incoming_pipeline.model.batch import REJECT_SCHEMA

_MOST_CHARACTERS = {"value": 1_000, "reason": 1_000, "record": 10_000}

# A spreadsheet that splits on semicolons or tabs ignores these quotes, and starts cells within.
_FORMULA_AT_START = r"^(\s*[-=+@]|[\t\r])"
_FORMULA_WITHIN = r'([;\t\r\n][" ]*)([=@]|[-+][0-9.,]*[^0-9.,;\t\r\n"])'


def make_rejects(
    lines: pl.Series,
    column: str | None,
    values: pl.Series | None,
    cause: str | pl.Series,
    reason: str | pl.Series,
) -> pl.DataFrame:
    """Rejects that still lack their records."""
    given = {"column_name": column, "value": values, "reason": reason, "record": None}
    return lines.to_frame("line").with_columns(
        pl.lit(value, pl.String).alias(name) for name, value in (given | {"cause": cause}).items()
    )


def bounded(name: str) -> pl.Expr:
    """A column of rejects, as any database can store it."""
    text, most = pl.col(name), _MOST_CHARACTERS[name]
    cut = pl.when(text.str.len_chars() > most).then(text.str.head(most - 1) + "…").otherwise(text)
    return cut.str.replace_all("\0", "␀", literal=True).alias(name)


def write_csv(rejects: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    """An apostrophe keeps what looks like a formula as text."""
    names = [name for name in REJECT_SCHEMA if name != "cause"]
    file.write(f"{','.join(names)}\r\n".encode("utf-8-sig"))
    inert = pl.col(names[1:]).str.replace_all(_FORMULA_WITHIN, "${1}'${2}")
    for frame in rejects:
        safe = frame.select("line", inert.str.replace(_FORMULA_AT_START, "'${1}"))
        file.write(safe.write_csv(include_header=False, line_terminator="\r\n").encode())
