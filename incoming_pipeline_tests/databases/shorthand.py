"""Short ways to say what these tests say again and again."""

from pathlib import Path

import polars as pl

from incoming_pipeline.config import Column, DatabaseUrl
from incoming_pipeline.databases import connect
from incoming_pipeline.model.ledger import Entry


def opened(url, **options):
    return connect(DatabaseUrl.parse("erp", url, Path("/")), **options)


def kind(url):
    return url.partition(":")[0].partition("+")[0]


def columns(**types):
    return [Column(name=name, type=type) for name, type in types.items()]


def frame(table, **values):
    """A validated frame for the table, whose first record is on line 2."""
    series = [pl.Series(name, v, table.column(name).type.dtype) for name, v in values.items()]
    return pl.DataFrame([*series, pl.Series("_line", range(2, 2 + len(series[0])), pl.Int64)])


def entry(id, status="loaded", **fields):
    return Entry(
        **{"feed": "f", "file_name": f"{id}.csv", "set_id": id, **fields}, id=id, status=status
    )


def select(db, sql):
    return db.run_sql(sql, {})
