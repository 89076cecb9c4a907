"""An Arrow column as text, with nothing rounded."""

from uuid import UUID

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from incoming_pipeline.model.types import MAX_PRECISION, ColumnType
from incoming_pipeline.readers.rescue import json_strings

_JSON_SCALAR = r"^(?:-?[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?|true|false)$"


def column_type(type: pa.DataType) -> ColumnType:
    """The type that holds values of this one."""
    type = _plain(type)
    if types.is_uint64(type):
        return ColumnType("decimal", 20, 0)
    if types.is_decimal(type) and type.precision <= MAX_PRECISION:
        return ColumnType("decimal", type.precision, type.scale)
    if types.is_timestamp(type):
        return ColumnType("timestamptz" if type.tz else "timestamp")
    if types.is_integer(type):
        return ColumnType("integer")
    if types.is_floating(type):
        return ColumnType("float")
    if types.is_boolean(type):
        return ColumnType("boolean")
    return ColumnType("date" if types.is_date(type) else "text")


def is_typed(type: pa.DataType) -> bool:
    """Whether its values have one spelling, whatever the feed's settings."""
    return column_type(type).kind != "text" or types.is_decimal(_plain(type))


def _plain(type: pa.DataType) -> pa.DataType:
    return type.value_type if types.is_dictionary(type) else type


def as_series(values: pa.Array) -> pl.Series | None:
    """For the types that Polars and a column hold as Arrow does."""
    type = values.type
    if types.is_timestamp(type) and type.unit == "us":
        return pl.Series(values.cast(pa.timestamp("us", type.tz and "UTC")))
    is_decimal = types.is_decimal128(type) and type.scale >= 0
    is_same = types.is_integer(type) or types.is_date32(type) or is_decimal
    return pl.Series(values) if is_same else None


def as_text(values: pa.Array) -> pl.Series:
    """Null for a null, and for a value with bytes that are not text."""
    type = values.type
    if types.is_dictionary(type):
        return as_text(values.dictionary).gather(pl.Series(values.indices))
    if isinstance(type, pa.UuidType):
        found = values.storage.to_pylist()
        return pl.Series([each and str(UUID(bytes=each)) for each in found], dtype=pl.String)
    if isinstance(type, pa.BaseExtensionType):
        return as_text(values.storage)
    if types.is_nested(type):
        return _nested(values)
    if types.is_temporal(type):
        return _time(values)
    if types.is_float16(type):
        return as_text(values.cast(pa.float32()))
    if types.is_decimal(type) and not types.is_decimal128(type):
        if type.precision <= MAX_PRECISION:
            return as_text(values.cast(pa.decimal128(type.precision, type.scale)))
        found = values.to_pylist()
        return pl.Series([None if v is None else f"{v:f}" for v in found], dtype=pl.String)
    if is_typed(type) or types.is_null(type):
        return pl.Series(values).cast(pl.String)
    return _decoded(values.cast(pa.large_binary()))


def _decoded(values: pa.Array) -> pl.Series:
    """Arrow takes a file's word that its strings are UTF-8. This cast does not."""
    try:
        return pl.Series(values.cast(pa.large_string()))
    except pa.ArrowInvalid:
        return pl.Series(map(_text_or_none, values.to_pylist()), dtype=pl.String)


def _text_or_none(data: bytes | None) -> str | None:
    try:
        return None if data is None else data.decode()
    except UnicodeDecodeError:
        return None


def _time(values: pa.Array) -> pl.Series:
    """By Arrow, which writes a value past the calendar's end as such. Polars would panic."""
    type = values.type
    if types.is_duration(type):
        return pl.Series(values.cast(pa.int64())).cast(pl.String) + f" {type.unit}"
    zone = "+00:00" if types.is_timestamp(type) and type.tz else ""
    text = pl.Series((values.cast(pa.timestamp(type.unit)) if zone else values).cast(pa.string()))
    if getattr(type, "unit", "s") != "s":
        text = text.str.strip_chars_end("0").str.strip_suffix(".")
    return text + zone if zone else text


def _nested(values: pa.Array) -> pl.Series:
    if types.is_struct(values.type):
        keys = json_strings(pl.Series([field.name for field in values.type], dtype=pl.String))
        pairs = (f"{key}:" + _json(each) for key, each in zip(keys, values.flatten(), strict=True))
        text = "{" + pl.select(pl.concat_str(*pairs, separator=",")).to_series() + "}"
    elif types.is_map(values.type):
        entries = values.cast(pa.list_(values.type.field(0)))
        keys, items = entries.flatten().flatten()
        text = "{" + _joined(entries, json_strings(as_text(keys)) + ":" + _json(items)) + "}"
    else:
        text = "[" + _joined(values, _json(values.flatten())) + "]"
    return text.scatter(pl.Series(values.is_null()).arg_true(), None)


def _joined(lists: pa.Array, items: pl.Series) -> pl.Series:
    """Each list's items with commas between them, or null if one of them is."""
    lengths = pl.Series(pc.list_value_length(lists)).fill_null(0).cast(pl.Int64)
    offsets = pl.concat([pl.Series([0]), lengths.cum_sum()]).to_arrow()
    texts = pa.LargeListArray.from_arrays(offsets, items.to_arrow())
    return pl.Series(texts).list.join(",", ignore_nulls=False)


def _json(values: pa.Array) -> pl.Series:
    text = as_text(values)
    if not types.is_nested(_plain(values.type)):
        is_bare = text.str.contains(_JSON_SCALAR) & is_typed(values.type)
        text = text.zip_with(is_bare.fill_null(False), json_strings(text))
    return text.scatter(pl.Series(values.is_null()).arg_true(), "null")
