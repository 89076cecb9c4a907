"""The ledger and the load modes. Importing it loads no driver and no Polars."""

from incoming_pipeline.databases.connecting import DuckDBFactory, connect
from incoming_pipeline.databases.database import Database
from incoming_pipeline.databases.diff import Diff, Example
from incoming_pipeline.databases.ledger import Ledger
from incoming_pipeline.databases.upsert import UpsertOptions
from incoming_pipeline.databases.watchdog import OnWait, cancel_statements

__all__ = [
    "Database",
    "Diff",
    "DuckDBFactory",
    "Example",
    "Ledger",
    "OnWait",
    "UpsertOptions",
    "cancel_statements",
    "connect",
]
