"""The ledger's tables, and the steps from each version of their format to the next."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from incoming_pipeline.databases.backend import Backend, Relation
from incoming_pipeline.databases.ledger import FILES, REJECTS, STATE, Ledger
from incoming_pipeline.model.errors import ConfigError
from incoming_pipeline.model.types import ColumnType

_FILE_COLUMNS = {
    "id": "integer",
    "feed": "text",
    "file_name": "text",
    "status": "text",
    "set_id": "integer",
    "partition_key": "text",
    "sha256": "text",
    "bytes": "integer",
    "rows_read": "integer",
    "rows_loaded": "integer",
    "rows_rejected": "integer",
    "rows_skipped": "integer",
    "file_date": "date",
    "file_time": "timestamp",
    "file_number": "integer",
    "modified_at": "timestamptz",
    "loaded_at": "timestamptz",
    "archive_name": "text",
    "run_id": "text",
    "note": "text",
    "rule_status": "text",
    "rule_note": "text",
}
_FILE_INDEXES = (
    ("set_id",),
    ("feed", "id"),
    ("feed", "status", "id"),
    ("feed", "rule_status", "status", "id"),
    ("feed", "partition_key", "id"),
    ("feed", "file_name", "status", "id"),
    ("feed", "sha256", "status", "id"),
    ("feed", "status", "file_date", "id"),
    ("feed", "status", "file_time", "id"),
    ("feed", "status", "file_number", "id"),
    ("feed", "status", "loaded_at", "id"),
)
_WIDTHS = {
    "feed": 200,
    "file_name": 500,
    "partition_key": 500,
    "sha256": 64,
    "status": 20,
    "rule_status": 20,
}
_REJECT_COLUMNS = {
    "file_id": "integer",
    "ordinal": "integer",
    "line": "integer",
    "column_name": "text",
    "value": "text",
    "reason": "text",
    "record": "text",
    "cause": "text",
}


def _create_tables(backend: Backend, schema: str) -> None:
    def create(
        name: str, types: dict[str, str], key: Sequence[str], indexes: Sequence[Sequence[str]] = ()
    ) -> None:
        columns = tuple(
            replace(
                backend.new_column(column, ColumnType.parse(type), _WIDTHS.get(column)),
                nullable=column not in key,
            )
            for column, type in types.items()
        )
        if not backend.tables_like(schema, name):
            backend.create_table(Relation(schema, name, columns), key, indexes)

    create(FILES, _FILE_COLUMNS, ["id"], _FILE_INDEXES)
    create(REJECTS, _REJECT_COLUMNS, ["file_id", "ordinal"])
    create(STATE, {"format_version": "integer", "last_id": "integer"}, [])
    files, state = (backend.qualified(Relation(schema, name)) for name in (FILES, STATE))
    backend.change(f"INSERT INTO {state} SELECT 0, COALESCE(MAX(id), 0) FROM {files}")


MIGRATIONS: tuple[Callable[[Backend, str], None], ...] = (_create_tables,)
"""Step n makes format n of format n - 1. DDL commits on MySQL, so each must bear repeating."""


def open_ledger(backend: Backend) -> Ledger:
    schema, version = _installed(backend)
    if version == len(MIGRATIONS):
        return Ledger(backend, schema)
    if not backend.read_only:
        return Ledger(backend, _migrate(backend))
    if version:
        raise ConfigError(
            f"database {backend.url.name} has a ledger of the older format {version}. "
            "It is migrated when a file next loads"
        )
    return Ledger(backend, schema, exists=False)


def _migrate(backend: Backend) -> str:
    with backend.changing_schema(STATE):
        schema, version = _installed(backend)
        state = backend.qualified(Relation(schema, STATE))
        for number, step in enumerate(MIGRATIONS[version:], version + 1):
            step(backend, schema)
            backend.change(f"UPDATE {state} SET format_version = {number}")
    return schema


def _installed(backend: Backend) -> tuple[str, int]:
    """The ledger's schema and format version, which is 0 before there is a ledger."""
    if not (state := backend.find(STATE)):
        return backend.default_schema, 0
    [(version,)] = backend.query(f"SELECT MAX(format_version) FROM {backend.qualified(state)}")
    if version and version > len(MIGRATIONS):
        raise ConfigError(
            f"database {backend.url.name} has a ledger of format {version}, and this version of "
            f"incoming knows formats up to {len(MIGRATIONS)}. Upgrade incoming"
        )
    return state.schema, version or 0
