"""Upserts: stage the rows, update those that differ, insert those that are new."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from incoming_pipeline.databases.backend import Backend, Relation
from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.model.table import FILE_ID, LINE, TableColumn

if TYPE_CHECKING:
    import polars as pl


def upsert(
    backend: Backend,
    table: Relation,
    frames: Iterable["pl.DataFrame"],
    key: Sequence[TableColumn],
    absent: Sequence[str] = (),
) -> tuple[int, int]:
    with_nulls: set[str] = set()

    def noting_nulls() -> Iterator["pl.DataFrame"]:
        for frame in frames:
            with_nulls.update(column.name for column in key if frame[column.name].has_nulls())
            yield frame

    stage = backend.create_stage(table, [column.name for column in key])
    backend.copy(stage, noting_nulls())
    _refuse_repeated_keys(backend, stage, key)
    compare = _Comparison(backend, table, stage)
    # A null-safe join can use neither an index nor a hash, so it is kept for keys that need it.
    match = " AND ".join(
        compare.same(column) if column.name in with_nulls else compare.joins(column)
        for column in key
    )
    values = [column for column in table.columns if column not in key]
    if kept := [column.name for column in values if column.name in absent]:
        # The file lacks these columns, so a stored row keeps its own values in them.
        backend.update_from(stage, table, kept, match)
    compared = [column for column in values if column.name.casefold() not in (FILE_ID, LINE)]
    updated = 0
    if compared:
        changed = _any([compare.differs(column) for column in compared])
        names = [column.name for column in values]
        updated = backend.update_from(table, stage, names, f"{match} AND {changed}")
    inserted = backend.insert_unmatched(table, stage, match)
    backend.drop_stage(stage)
    return inserted, updated


def _any(conditions: Sequence[str]) -> str:
    """Joined as a balanced tree, since databases limit an expression's depth."""
    if len(conditions) == 1:
        return conditions[0]
    half = len(conditions) // 2
    return f"({_any(conditions[:half])} OR {_any(conditions[half:])})"


def _exact(backend: Backend, table: Relation, column: TableColumn) -> str:
    name = f"{backend.quote(table.name)}.{backend.quote(column.name)}"
    return backend.exact_text(name) if column.type.kind == "text" else name


def _refuse_repeated_keys(backend: Backend, stage: Relation, key: Sequence[TableColumn]) -> None:
    """Two spellings may be one key to the database, as with a uuid in either letter case."""
    exact = ", ".join(_exact(backend, stage, column) for column in key)
    [(repeated,)] = backend.query(
        f"SELECT COUNT(*) FROM (SELECT 1 AS one FROM {backend.qualified(stage)} "
        f"GROUP BY {exact} HAVING COUNT(*) > 1) repeated"
    )
    if repeated:
        names = ", ".join(column.name for column in key)
        raise FileFault(
            f"{repeated:,} of the values of the key ({names}) stand more than once, as the "
            "database reads them. Correct the file, or add a column to `key`"
        )


class _Comparison:
    """Conditions between a column of the table and the same column of the stage."""

    def __init__(self, backend: Backend, table: Relation, stage: Relation) -> None:
        self._backend = backend
        self._sides = (table, stage)

    def joins(self, column: TableColumn) -> str:
        # The plain comparison lets an index work, and the exact one tells `a` from `A`.
        forms = dict.fromkeys([self._plain(column), self._exact(column)])
        return " AND ".join(f"{old} = {new}" for old, new in forms)

    def same(self, column: TableColumn) -> str:
        old, new = self._plain(column)
        return f"({self.joins(column)} OR {old} IS NULL AND {new} IS NULL)"

    def differs(self, column: TableColumn) -> str:
        old, new = self._plain(column)
        return (
            f"({' <> '.join(self._exact(column))} OR {old} IS NULL AND {new} IS NOT NULL "
            f"OR {old} IS NOT NULL AND {new} IS NULL)"
        )

    def _plain(self, column: TableColumn) -> tuple[str, ...]:
        quote = self._backend.quote
        return tuple(f"{quote(side.name)}.{quote(column.name)}" for side in self._sides)

    def _exact(self, column: TableColumn) -> tuple[str, ...]:
        return tuple(_exact(self._backend, side, column) for side in self._sides)
