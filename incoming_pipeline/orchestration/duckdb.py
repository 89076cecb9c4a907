"""Opening DuckDB through Dagster's resource."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def resource_class() -> Any:
    """The first call imports Dagster."""
    from dagster_duckdb import DuckDBResource

    return DuckDBResource


@contextmanager
def duckdb_connection(path: Path, config: dict[str, Any]) -> Iterator[Any]:
    resource = resource_class()(database=str(path), connection_config=config)
    with resource.get_connection() as connection:
        try:
            yield connection
        finally:
            # The resource leaves it open when the body raises.
            connection.close()
