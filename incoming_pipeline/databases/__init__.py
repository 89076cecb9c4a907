"""The ledger and the load modes. Importing it loads no driver and no Polars."""

from incoming_pipeline.databases.connecting import DuckDBFactory, connect
from incoming_pipeline.databases.database import Database
from incoming_pipeline.databases.ledger import Ledger

__all__ = ["Database", "DuckDBFactory", "Ledger", "connect"]
