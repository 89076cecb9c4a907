"""Finding the ledger, and creating it or bringing it to today's format."""

from dataclasses import replace

from incoming_pipeline.databases.backend import Backend, Relation
from incoming_pipeline.databases.ledger import Ledger
from incoming_pipeline.databases.ledger_tables import (
    FILES,
    FORMAT,
    REJECTS,
    STATE,
    WIDTHS,
    LedgerTable,
)
from incoming_pipeline.model.errors import ConfigError, DatabaseFault
from incoming_pipeline.model.types import ColumnType


def open_ledger(backend: Backend) -> Ledger:
    schema, version = _installed(backend)
    if version == FORMAT:
        return Ledger(backend, schema, FILES.types)
    if not backend.read_only:
        return Ledger(backend, _migrate(backend), FILES.types)
    stored = backend.tables_like(schema, FILES.name) if version else []
    return Ledger(backend, schema, stored[0].names if stored else ())


def _installed(backend: Backend) -> tuple[str, int]:
    """The ledger's schema and format version, which is 0 before there is a ledger."""
    if not (state := backend.find(STATE.name)):
        return backend.default_schema, 0
    [(version,)] = backend.query(f"SELECT MAX(format_version) FROM {backend.qualified(state)}")
    if version and version > FORMAT:
        raise ConfigError(
            f"database {backend.url.name} has a ledger of format {version}, and this version of "
            f"incoming knows formats up to {FORMAT}. Upgrade incoming"
        )
    return state.schema, version or 0


def _migrate(backend: Backend) -> str:
    """DDL commits on MySQL, so each step does only what is missing, and the version comes last."""
    with backend.changing_schema(STATE.name):
        schema, version = _installed(backend)
        if version == FORMAT:
            return schema
        try:
            for table in (FILES, REJECTS, STATE):
                ensure_table(backend, schema, table)
        except DatabaseFault as fault:
            task = f"migrated from format {version}" if version else "created"
            raise type(fault)(f"the ledger could not be {task}: {fault}") from None
        files, state = (backend.qualified(Relation(schema, one.name)) for one in (FILES, STATE))
        if not backend.change(f"UPDATE {state} SET format_version = {FORMAT}"):
            backend.change(
                f"INSERT INTO {state} (format_version, last_id) "
                f"SELECT {FORMAT}, COALESCE(MAX(id), 0) FROM {files}"
            )
    return schema


def ensure_table(backend: Backend, schema: str, table: LedgerTable) -> None:
    """Create the table, or give it the columns, key and indexes that it lacks."""
    columns = tuple(
        replace(
            backend.new_column(name, ColumnType.parse(type), WIDTHS.get(name)),
            nullable=name not in table.key,
        )
        for name, type in table.types.items()
    )
    wanted = Relation(schema, table.name, columns)
    indexes = table.indexes if backend.uses_indexes else ()
    if not (found := backend.tables_like(schema, table.name)):
        backend.create_table(wanted, table.key, indexes)
        return
    for column in columns:
        if column.name not in found[0].names:
            backend.add_column(wanted, column)
    if not backend.has_primary_key(wanted):
        backend.add_primary_key(wanted, table.key)
    existing = backend.indexes(wanted) if indexes else {}
    for name, indexed in existing.items():
        if indexed in table.former_indexes:
            backend.drop_index(wanted, name)
    for indexed in indexes:
        if indexed not in existing.values():
            backend.create_index(wanted, indexed)
