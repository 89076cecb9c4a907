"""A Parquet file's columns by their paths, in batches of a bounded size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.readers import limits, unpack

BATCH_BYTES = 32 << 20
BATCH_ROWS = 200_000

_VALUE_BYTES = 16
_SHORT_BYTES = 256
_PROBE_ROWS = 1_000
_BUFFER_BYTES = 1 << 20


@dataclass(frozen=True)
class Field:
    steps: tuple[str, ...]
    """Its name, after those of the structs that it is in."""
    type: pa.DataType

    @property
    def path(self) -> str:
        return ".".join(self.steps)

    def of(self, batch: pa.RecordBatch) -> pa.Array:
        values = batch[self.steps[0]]
        for step in self.steps[1:]:
            values = pc.struct_field(values, [step])
        return values


class ParquetFile:
    def __init__(self, file: BinaryIO) -> None:
        _check_marks(file)
        self._file = file
        opened = pq.ParquetFile(file)
        self._metadata, self._schema = opened.metadata, opened.schema_arrow
        self._leaves = list(opened.schema)
        self.rows: int = self._metadata.num_rows
        if len(self._leaves) > limits.COLUMNS:
            raise limits.too_many_columns("line 1")
        self._groups = [*map(self._metadata.row_group, range(self._metadata.num_row_groups))]
        limits.check_growth(unpack.size_of(file), sum(g.total_byte_size for g in self._groups))

    def fields(self, opens: Callable[[str], object]) -> list[Field]:
        """`opens` says whether to go into the struct at a path."""
        return list(_fields(self._schema, (), opens))

    def batches(self, fields: Sequence[Field]) -> Iterator[pa.RecordBatch]:
        """With the columns that hold these fields."""
        names = list(dict.fromkeys(field.steps[0] for field in fields))
        starts = tuple(f"{name}." for name in names)
        leaves = [n for n, leaf in enumerate(self._leaves) if f"{leaf.path}.".startswith(starts)]
        old = [n for n in self._paths(leaves, "INT96") if n in names]
        for number, group in enumerate(self._groups):
            if group.num_rows:
                rows, shared = self._plan(number, names, leaves)
                reader = self._reader(read_dictionary=shared, coerce_int96_timestamp_unit="us")
                batches = reader.iter_batches(rows, [number], names, use_threads=False)
                if old:
                    finer = self._reader().iter_batches(rows, [number], old, use_threads=False)
                    batches = map(_with_nanoseconds, batches, finer)
                yield from batches

    def _plan(self, number: int, names: list[str], leaves: list[int]) -> tuple[int, list[str]]:
        """For a row group: the rows in a batch, and the columns to read as dictionaries.

        A long string that many rows share is not copied for each. A short one is, as that's faster.
        """
        group, strings = self._groups[number], self._paths(leaves, "BYTE_ARRAY")
        few = min(_PROBE_ROWS, _rows_in_a_batch(group.num_rows, group.total_byte_size))
        probe = self._reader(read_dictionary=strings).iter_batches(
            few, [number], names, use_threads=False
        )
        # Reading comes first: `group.column` ends the process on damage that this raises for.
        if (first := next(probe, None)) is None:
            raise pa.ArrowInvalid("a row group has no rows")
        longest = {
            name: pc.max(pc.binary_length(values.dictionary)).as_py()
            for name, values in zip(first.schema.names, first, strict=True)
            if name in strings and pa.types.is_dictionary(values.type)
        }
        short = {name: n for name, n in longest.items() if n is not None and n <= _SHORT_BYTES}
        size = sum(
            chunk.total_uncompressed_size
            + chunk.num_values * (_VALUE_BYTES + short.get(chunk.path_in_schema, 0))
            for chunk in map(group.column, leaves)
        )
        return _rows_in_a_batch(group.num_rows, size), [n for n in strings if n not in short]

    def _paths(self, leaves: list[int], type: str) -> list[str]:
        return [self._leaves[n].path for n in leaves if self._leaves[n].physical_type == type]

    def _reader(self, **options: object) -> pq.ParquetFile:
        return pq.ParquetFile(
            self._file,
            metadata=self._metadata,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
            **options,
        )


def _rows_in_a_batch(rows: int, size: int) -> int:
    return max(1, min(BATCH_ROWS, BATCH_BYTES * rows // max(1, size)))


def _check_marks(file: BinaryIO) -> None:
    start = file.read(4)
    if start == b"PARE":
        raise FileFault("the Parquet file is encrypted. Ask for it without encryption")
    if not start:
        raise FileFault("the file is empty (0 bytes), not Parquet. Ask for it again")
    if start != b"PAR1":
        raise FileFault("the file is not Parquet. Ask for it again, or set format.type")


def _fields(
    inner: Sequence[pa.Field], steps: tuple[str, ...], opens: Callable[[str], object]
) -> Iterator[Field]:
    for each in inner:
        yield (field := Field((*steps, each.name), each.type))
        if pa.types.is_struct(each.type) and opens(field.path):
            yield from _fields(each.type, field.steps, opens)


def _with_nanoseconds(batch: pa.RecordBatch, finer: pa.RecordBatch) -> pa.RecordBatch:
    """For the 96-bit timestamps of Spark and Hive, which no Arrow type holds.

    In microseconds they lose digits, and in nanoseconds they wrap round after the year 2262.
    """
    for name in finer.schema.names:
        micros, nanos = (each[name].cast(pa.int64()) for each in (batch, finer))
        rest = pl.Series(pc.subtract(nanos, pc.multiply(micros, 1000)))
        if (rest != 0).any():
            digits = rest.cast(pl.String).str.zfill(3)
            text = pl.Series(batch[name].cast(pa.string())) + digits
            text = text.str.strip_chars_end("0").str.strip_suffix(".")
            batch = batch.set_column(batch.schema.get_field_index(name), name, text.to_arrow())
    return batch
