"""The one owner of a feed's connection to its database."""

import threading
from contextlib import ExitStack

from incoming_pipeline.config import FeedGroup
from incoming_pipeline.databases import Database, DuckDBFactory, connect


class Connection:
    """Opens on demand, and stays open for as long as that holds nobody up."""

    def __init__(self, group: FeedGroup, duckdb_factory: DuckDBFactory | None = None) -> None:
        self._group, self._duckdb_factory = group, duckdb_factory
        self._stack = ExitStack()
        self._database: Database | None = None
        self.supplied = threading.Event()
        """Clear while a run that will supply the DuckDB connection is still starting."""
        self.supplied.set()

    def supply(self, duckdb_factory: DuckDBFactory) -> None:
        """From now on, open DuckDB through Dagster's resource."""
        self._duckdb_factory = duckdb_factory
        self.supplied.set()

    def open(self) -> Database:
        if self._database is None:
            opening = connect(self._group.database, duckdb_factory=self._duckdb_factory)
            self._database = self._stack.enter_context(opening)
        return self._database

    def release(self) -> None:
        """Close it: before anything slow, after a failure, and after users' code has had it."""
        self._database = None
        self._stack.close()

    def release_if_wanted(self) -> None:
        if self._database and self._database.wanted():
            self.release()
