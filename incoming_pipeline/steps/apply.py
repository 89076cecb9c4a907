"""What one file does to its table, inside an open transaction."""

from collections.abc import Collection

from incoming_pipeline.config import Feed
from incoming_pipeline.databases import Database
from incoming_pipeline.model.errors import Refused
from incoming_pipeline.model.ledger import Entry
from incoming_pipeline.model.table import FILE_ID, Table
from incoming_pipeline.steps.stage import target_of
from incoming_pipeline.validation import Staged


def ensure_table(database: Database, feed: Feed, staged: Staged) -> Table:
    """Called before the transaction, since some databases commit on DDL."""
    target = target_of(feed, database)
    if target.table.exists:
        return target.table
    return database.create(feed.table_name, (*target.columns, *staged.added_columns), feed.key)


def write_rows(database: Database, feed: Feed, table: Table, id: int, staged: Staged) -> str | None:
    """Returns a note for the ledger, if there is anything to add to the counts."""
    note = None
    if feed.mode == "replace":
        database.delete(table)
    if feed.mode == "upsert":
        inserted, updated = database.upsert(table, staged.rows(), id, feed.key)
        note = f"{inserted:,} inserted, {updated:,} updated"
    else:
        database.insert(table, staged.rows(), id)
    write_rejects(database, id, staged)
    return note


def write_rejects(database: Database, id: int, staged: Staged) -> None:
    if staged.counts.rejected:
        database.ledger.put_rejects(id, staged.rejects())


def require_file_ids(database: Database, table: Table) -> None:
    if table.column(FILE_ID) is None:
        raise Refused(
            f"{table.name} has no {FILE_ID} column, so one file's rows cannot be told from "
            f"another's. For files loaded from now on, add it: {database.add_file_id_sql(table)}"
        )


def remove_rows(database: Database, table: Table, entries: Collection[Entry]) -> int:
    """Delete these deliveries' rows, unless some may be among rows that carry no id."""
    require_file_ids(database, table)
    counts = database.count_rows(table)
    for entry in entries:
        if counts.get(None) and entry.rows_loaded and not counts.get(entry.id):
            raise Refused(
                f"{table.name} has rows with no {FILE_ID}, and none with that of "
                f"{entry.file_name}, "
                f"so its rows cannot be told from others. Set {FILE_ID} to {entry.id} on them."
            )
    return database.delete(table, [entry.id for entry in entries])
