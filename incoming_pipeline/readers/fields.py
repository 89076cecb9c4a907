"""Splitting records into fields: quickly where they are regular, else by the whole grammar."""

import polars as pl

from incoming_pipeline.model.table import LINE
from incoming_pipeline.readers import limits
from incoming_pipeline.readers.dialect import Dialect
from incoming_pipeline.readers.text import TEXT, Block

FIELDS = "fields"
COUNT = "count"

# Past this many fields the pattern for a regular record outgrows the regex engine's fast mode.
_WIDEST_PATTERN = 250


def split_any(records: pl.DataFrame, dialect: Dialect) -> pl.DataFrame:
    """Adds each record's list of `fields` and their `count`: null where its quotes are wrong."""
    check_columns(records, dialect)
    fields = dialect.split(pl.col(TEXT))
    if dialect.quote and records[TEXT].str.contains(dialect.quote, literal=True).any():
        fields = pl.when(pl.col(TEXT).str.contains(dialect.well_formed)).then(fields)
    elif not dialect.escape:
        fields = Dialect(dialect.delimiter).split(pl.col(TEXT))
    split = records.select(fields).to_series()
    return records.hstack([split.alias(FIELDS), split.list.len().alias(COUNT)])


def check_columns(records: pl.DataFrame, dialect: Dialect) -> None:
    is_long = records[TEXT].str.len_bytes() >= limits.COLUMNS
    if is_long.any():
        wide = records.filter(is_long).filter(dialect.count(pl.col(TEXT)) > limits.COLUMNS)
        for line in wide[LINE]:
            raise limits.too_many_columns(f"line {line}")


def split_regular(
    block: Block, dialect: Dialect, width: int, wanted: list[int]
) -> tuple[pl.DataFrame, pl.Series]:
    """A row of the wanted fields for each record, or no rows; and which rows can be trusted.

    Polars' CSV reader pads short records, cuts long ones and loses its place after a stray quote,
    so what it gives is trusted only for records that are shown to have `width` regular fields.
    """
    texts = block.records[TEXT]
    lengths = texts.str.len_bytes()
    marks = f"{dialect.delimiter}{dialect.quote or ''}"
    # Padding a multitude of short records would take any amount of memory.
    dense = 0 < len(texts) * width <= 2 * (int(lengths.sum()) + len(texts))
    if dialect.delimiter and marks.isascii() and dense:
        data = block.source or _joined(texts)
        if not dialect.has_marks(data):
            table = _parse(data, dialect, width, list(range(width)))
            total = pl.sum_horizontal(pl.all().str.len_bytes()) + (width - 1)
            return table.hstack([block.records[LINE]]).select(*map(str, wanted), LINE), (
                table.select(total).to_series() == lengths
            )
        if width <= _WIDEST_PATTERN:
            regular = texts.str.contains(dialect.regular(width))
            if not regular.all():
                data = _joined(
                    pl.select(pl.when(regular).then(texts).otherwise(pl.lit("-"))).to_series()
                )
            return _parse(data, dialect, width, wanted).hstack([block.records[LINE]]), regular
    schema = dict.fromkeys(map(str, wanted), pl.String()) | {LINE: pl.Int64()}
    return pl.DataFrame(schema=schema), pl.repeat(False, len(texts), eager=True)


def _joined(texts: pl.Series) -> bytes:
    data: bytes = texts.str.join("\n").cast(pl.Binary).item()
    return data + b"\n"


def _parse(data: bytes, dialect: Dialect, width: int, wanted: list[int]) -> pl.DataFrame:
    # A first record of the right width keeps Polars from judging the data by its start.
    first = str(dialect.delimiter).join(["\x7f"] * width) + "\n"
    return pl.read_csv(
        first.encode() + data,
        has_header=False,
        schema=dict.fromkeys(map(str, range(width)), pl.String),
        separator=str(dialect.delimiter),
        quote_char=dialect.quote,
        truncate_ragged_lines=True,
    )[1:, wanted]
