"""Finding the ledger, and creating it or bringing it to today's format."""

from incoming_pipeline.databases.backend import Backend, Relation
from incoming_pipeline.databases.ledger import Ledger
from incoming_pipeline.databases.ledger_tables import (
    FILES,
    FORMAT,
    REJECTS,
    STATE,
    ensure_table,
)
from incoming_pipeline.model.errors import ConfigError, DatabaseFault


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
