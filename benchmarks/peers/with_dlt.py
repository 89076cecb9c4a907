"""with_dlt.py FILE URL: typed Arrow batches, through Parquet, and into PostgreSQL by ADBC."""

import os
import sys
from collections.abc import Iterator

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
os.environ["DATA_WRITER__DISABLE_COMPRESSION"] = "true"
# Several files, which dlt loads side by side.
os.environ["DATA_WRITER__FILE_MAX_ITEMS"] = "1000000"

import dlt
import pyarrow as pa
from pyarrow import csv, json

path, url = sys.argv[1:]


@dlt.resource
def orders() -> Iterator[pa.RecordBatch]:
    types = {"ordered_on": pa.date32(), "amount": pa.decimal128(10, 2)}
    if path.endswith(".jsonl"):
        # Arrow reads a JSON string as a timestamp, but not as a date.
        given = pa.schema(types | {"ordered_on": pa.timestamp("s")})
        options = json.ReadOptions(block_size=16 << 20), json.ParseOptions(explicit_schema=given)
        for batch in json.open_json(path, *options):
            yield batch.set_column(0, "ordered_on", batch["ordered_on"].cast(pa.date32()))
        return
    yield from csv.open_csv(
        path, csv.ReadOptions(block_size=16 << 20), None, csv.ConvertOptions(column_types=types)
    )


if url.startswith("duckdb"):
    destination = dlt.destinations.duckdb(url.partition(":///")[2])
else:
    destination = dlt.destinations.postgres(url)
pipeline = dlt.pipeline("bench", "dlt", destination=destination, dataset_name="loaded")
pipeline.run(orders(), loader_file_format="parquet")
