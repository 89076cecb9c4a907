"""What a file does to the rows that its table has: one object for each `mode`."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from incoming_pipeline.config import Feed
from incoming_pipeline.databases import Database
from incoming_pipeline.model.errors import Refused
from incoming_pipeline.model.ledger import Entry
from incoming_pipeline.model.table import FILE_ID, Table

if TYPE_CHECKING:
    from incoming_pipeline.delivery.writer import Rows

RowCounts = Mapping[int | None, int]
"""A table's rows, by their `_file_id`."""


@dataclass(frozen=True)
class Changes:
    """What one file did to its table."""

    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    held: int = 0
    lost: int = 0
    """For `max_removed`: the rows that the table had, and how many of them it has lost."""
    note: str | None = None
    """For the ledger, where the counts of records do not say enough."""


class Mode(ABC):
    verb: str
    """Completes "The rows, ... the table"."""
    can_undo = False
    """Each file's rows stay its own. So order does not matter, and bytes seen before add nothing.

    Otherwise a file overwrites those before it, and an older one would roll the table back.
    """
    is_whole_table = False
    """A file is all that the table holds, so an empty one blocks and only the last one counts."""
    deletes = False
    updates = False
    """What it needs to be allowed, beside inserting."""

    @abstractmethod
    def write(
        self, database: Database, feed: Feed, table: Table, files: Mapping[int, "Rows"]
    ) -> dict[int, Changes]:
        """Write these deliveries' rows, in the open transaction."""

    @abstractmethod
    def clear(self, database: Database, table: Table, entries: Collection[Entry]) -> None:
        """Remove all that a feed with this ledger has written, for `replay`."""

    @abstractmethod
    def mismatches(
        self, feed: Feed, table: Table, entries: Sequence[Entry], counts: RowCounts
    ) -> Iterator[tuple[Entry, int]]:
        """The deliveries whose rows are not as the ledger counts them, with the number found."""


class Append(Mode):
    verb = "appended to"
    can_undo = True

    def write(
        self, database: Database, feed: Feed, table: Table, files: Mapping[int, "Rows"]
    ) -> dict[int, Changes]:
        database.insert_files(table, ((id, file.rows()) for id, file in files.items()))
        return {id: Changes(inserted=file.counts.loaded) for id, file in files.items()}

    def clear(self, database: Database, table: Table, entries: Collection[Entry]) -> None:
        remove_rows(database, table, [entry for entry in entries if entry.status == "loaded"])

    def mismatches(
        self, feed: Feed, table: Table, entries: Sequence[Entry], counts: RowCounts
    ) -> Iterator[tuple[Entry, int]]:
        for entry in entries if table.column(FILE_ID) else ():
            found = counts.get(entry.id, 0)
            before_ids = not found and counts.get(None)
            if found != (entry.rows_loaded if entry.status == "loaded" else 0) and not before_ids:
                yield entry, found


class Replace(Mode):
    verb = "replacing"
    is_whole_table = True
    deletes = True

    def write(
        self, database: Database, feed: Feed, table: Table, files: Mapping[int, "Rows"]
    ) -> dict[int, Changes]:
        [(id, file)] = files.items()
        deleted = database.delete(table)
        database.insert_files(table, [(id, file.rows())])
        loaded = file.counts.loaded
        return {id: Changes(loaded, deleted=deleted, held=deleted, lost=max(deleted - loaded, 0))}

    def clear(self, database: Database, table: Table, entries: Collection[Entry]) -> None:
        database.delete(table)

    def mismatches(
        self, feed: Feed, table: Table, entries: Sequence[Entry], counts: RowCounts
    ) -> Iterator[tuple[Entry, int]]:
        *_, latest = (entry for entry in entries if entry.status == "loaded")
        total = sum(counts.values())
        if total != latest.rows_loaded and (table.column(FILE_ID) or not feed.transform):
            yield latest, total


class Upsert(Mode):
    verb = "upserted into"
    updates = True

    def write(
        self, database: Database, feed: Feed, table: Table, files: Mapping[int, "Rows"]
    ) -> dict[int, Changes]:
        [(id, file)] = files.items()
        inserted, updated = database.upsert(table, file.rows(), id, feed.key, file.absent)
        return {id: Changes(inserted, updated, note=f"{inserted:,} inserted, {updated:,} updated")}

    def clear(self, database: Database, table: Table, entries: Collection[Entry]) -> None:
        database.delete(table, [entry.id for entry in entries])

    def mismatches(
        self, feed: Feed, table: Table, entries: Sequence[Entry], counts: RowCounts
    ) -> Iterator[tuple[Entry, int]]:
        # A row belongs to the file that last changed it, so only the total can be known.
        loaded = (entry for entry in entries if entry.status == "loaded")
        fullest, total = max(loaded, key=lambda entry: entry.rows_loaded), sum(counts.values())
        if total < fullest.rows_loaded:
            yield fullest, total


MODES: Mapping[str, Mode] = {"append": Append(), "replace": Replace(), "upsert": Upsert()}


def mode_of(feed: Feed) -> Mode:
    return MODES[feed.mode]


def require_file_ids(database: Database, table: Table) -> None:
    if table.column(FILE_ID) is None:
        raise Refused(
            f"{table.name} has no {FILE_ID} column, so one file's rows cannot be told from "
            f"another's. For files loaded from now on, add it: {database.add_file_id_sql(table)}"
        )


def require_own_rows(database: Database, table: Table, entries: Collection[Entry]) -> RowCounts:
    """Count the table's rows, unless some of these deliveries' may be among those with no id."""
    require_file_ids(database, table)
    counts = database.count_rows(table)
    for entry in entries:
        if counts.get(None) and entry.rows_loaded and not counts.get(entry.id):
            raise Refused(
                f"{table.name} has rows with no {FILE_ID}, and none with that of "
                f"{entry.label}, so its rows cannot be told from others. "
                f"Set {FILE_ID} to {entry.id} on them."
            )
    return counts


def remove_rows(database: Database, table: Table, entries: Collection[Entry]) -> int:
    require_own_rows(database, table, entries)
    return database.delete(table, [entry.id for entry in entries])
