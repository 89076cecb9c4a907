"""MySQL and MariaDB, through PyMySQL and LOAD DATA LOCAL."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from incoming_pipeline.databases.alchemy import Alchemy
from incoming_pipeline.databases.backend import STAGE, Relation
from incoming_pipeline.databases.limits import decimal_column, integer_column
from incoming_pipeline.databases.session import ENDED_MIDWAY, Row
from incoming_pipeline.databases.statements import PARAM, Syntax
from incoming_pipeline.databases.watchdog import SECONDS_TO_CANCEL
from incoming_pipeline.model.errors import ConfigError, DatabaseFault
from incoming_pipeline.model.table import TableColumn
from incoming_pipeline.model.types import TEXT, ColumnType

if TYPE_CHECKING:
    import polars as pl

A_YEAR = 365 * 24 * 3600
BYTES_PER_INSERT = 1_000_000
SCHEMA_LOCK = "incoming.schema"
IN_UTC = "UTC"
"""The comment that marks a DATETIME as an instant. TIMESTAMP would end in 2038."""

NATIVE = {
    "text": "longtext",
    "integer": "bigint",
    "float": "double",
    "boolean": "tinyint(1)",
    "date": "date",
    "timestamp": "datetime(6)",
    "timestamptz": "datetime(6)",
}
BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
BYTES = {"tiny": 2**8 - 1, "": 2**16 - 1, "medium": 2**24 - 1, "long": None}


class MySQL(Alchemy):
    syntax = Syntax(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`""", line_comment=r"#|--(?=\s)")
    ended_midway = f"{ENDED_MIDWAY}, and any TRUNCATE, CREATE, ALTER or DROP, which commit too"
    several_results = True
    install = 'Run: pip install "incoming[mysql]"'
    key_characters = 768

    def _engine(self, url: sa.URL, file: Path | None) -> sa.Engine:
        from pymysql.constants import CLIENT

        if not url.database:
            raise ValueError("it names no database")
        self._database = url.database
        return sa.create_engine(
            url.set(drivername="mysql+pymysql"),
            poolclass=sa.NullPool,
            # The default level locks the gaps in the ledger, so that one feed would stall another.
            isolation_level="READ COMMITTED",
            connect_args={
                "charset": "utf8mb4",
                "local_infile": True,
                "client_flag": CLIENT.FOUND_ROWS | CLIENT.MULTI_STATEMENTS,
            },
        )

    def _set_up(self, driver_connection: Any) -> None:
        with driver_connection.cursor() as cursor:
            cursor.execute("SELECT @@sql_mode, @@local_infile, VERSION()")
            mode, self._local_infile, version = cursor.fetchone()
            # The default collations ignore case, and the older binary one ignores trailing spaces.
            self._collation = "utf8mb4_nopad_bin" if "MariaDB" in version else "utf8mb4_0900_bin"
            modes = filter(None, [mode, "STRICT_ALL_TABLES", "NO_AUTO_VALUE_ON_ZERO"])
            self._settings = (
                f"SET NAMES utf8mb4, sql_mode = '{','.join(modes)}', time_zone = '+00:00', "
                f"autocommit = 0, sql_notes = 1, innodb_lock_wait_timeout = {A_YEAR}"
            )
            cursor.execute(self._settings)

    def _interrupt(self) -> None:
        args, kwargs = self._address
        brief = dict.fromkeys(["connect_timeout", "read_timeout"], SECONDS_TO_CANCEL)
        with self.dialect.connect(*args, **kwargs | brief) as other:  # type: ignore[attr-defined]
            other.cursor().execute(f"KILL QUERY {self._driver_connection.thread_id():d}")

    def _restore_settings(self) -> None:
        self._query(self._settings)
        self._query(f"USE {self.quote(self._database)}")

    def _longest_name(self) -> int:
        return 64

    # The catalog

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def tables_like(self, schema: str | None, name: str) -> list[Relation]:
        select = (
            "SELECT table_schema, table_name, t.engine, e.transactions "
            "FROM information_schema.tables t "
            "LEFT JOIN information_schema.engines e ON e.engine = t.engine WHERE"
        )
        place = [schema or self.default_schema, name]
        # The second query opens every database on the server.
        rows = self.query(f"{select} table_schema = {PARAM} AND table_name = {PARAM}", place)
        rows = rows or self.query(
            f"{select} LOWER(table_schema) = LOWER({PARAM}) AND LOWER(table_name) = LOWER({PARAM})",
            place,
        )
        # The catalog's collation ignores accents too.
        alike = [row for row in rows if [n.lower() for n in row[:2]] == [n.lower() for n in place]]
        return [self._relation(*row) for row in alike]

    def _relation(self, schema: str, name: str, engine: str | None, transactions: str) -> Relation:
        table = Relation(schema, name)
        if transactions != "YES":
            remedy = f"Run: ALTER TABLE {self.qualified(table)} ENGINE = InnoDB"
            raise ConfigError(
                f"table {name} is {engine or 'a view'}, so a failed load might not roll back. "
                + (remedy if engine else "Set `table` to the table behind it")
            )
        rows = self.query(f"SHOW FULL COLUMNS FROM {self.qualified(table)}")
        return replace(table, columns=tuple(map(_described, rows)))

    def new_column(self, name: str, type: ColumnType, width: int | None = None) -> TableColumn:
        native = f"varchar({width})" if width and type == TEXT else NATIVE.get(type.kind, str(type))
        return _typed(name, native, IN_UTC if type.kind == "timestamptz" else "")

    @contextmanager
    def changing_schema(self, name: str) -> Iterator[None]:
        self.query(f"SELECT GET_LOCK('{SCHEMA_LOCK}', {A_YEAR})")
        try:
            with self.transaction():
                yield
        finally:
            with suppress(DatabaseFault):
                self.query(f"SELECT RELEASE_LOCK('{SCHEMA_LOCK}')")

    def create_table(
        self, table: Relation, key: Sequence[str] = (), indexes: Sequence[Sequence[str]] = ()
    ) -> None:
        """In one statement, as each would commit."""
        parts = [self.definitions(table, key), *(f"KEY ({self.quote_all(i)})" for i in indexes)]
        self.query(
            f"CREATE TABLE {self.qualified(table)} ({', '.join(parts)}) "
            f"ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE {self._collation}"
        )

    def drop_index(self, table: Relation, name: str) -> None:
        self.query(f"DROP INDEX {self.quote(name)} ON {self.qualified(table)}")

    def declaration(self, column: TableColumn) -> str:
        return column.native + (f" COMMENT '{IN_UTC}'" if column.type.kind == "timestamptz" else "")

    # Rows

    def copy(self, table: Relation, frames: Iterable["pl.DataFrame"]) -> None:
        # LOAD DATA would take a BIT's digits for its bytes.
        if not self._local_infile or any(c.native.startswith("bit") for c in table.columns):
            super().copy(table, frames)
            return
        for frame in frames:
            with TemporaryFile() as file:
                file.write(_csv(frame))
                file.seek(0)
                with self.statement(), self._cursor() as cursor:
                    cursor.execute(
                        f"LOAD DATA LOCAL INFILE '/dev/fd/{file.fileno()}' "
                        f"INTO TABLE {self.qualified(table)} CHARACTER SET utf8mb4 "
                        "FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"' ESCAPED BY '' "
                        f"LINES TERMINATED BY X'0A' ({self.quote_all(table.names)})"
                    )
                    self._refuse_warnings(cursor)

    def _insert_many(self, sql: str, rows: list[Row]) -> None:
        """`executemany` would hide the warnings of all but the last of its statements."""
        head, _, marks = sql.rpartition(" VALUES ")
        with self._cursor() as cursor:
            values, size = [], 0
            for number, row in enumerate(rows, 1):
                values.append(cursor.mogrify(marks, row))
                size += len(values[-1])
                if size > BYTES_PER_INSERT or number == len(rows):
                    cursor.execute(f"{head % ()} VALUES {','.join(values)}")
                    self._refuse_warnings(cursor)
                    values, size = [], 0

    def _refuse_warnings(self, cursor: Any) -> None:
        """A warning means that a value was cut or replaced, or that a row was dropped."""
        if cursor.warning_count:
            warnings = "; ".join(row[2] for row in self._query("SHOW WARNINGS LIMIT 3"))
            raise self._fault(Warning(f"it would not store the rows as they are: {warnings}"))

    # Upserts

    def create_stage(self, table: Relation, key: Sequence[str]) -> Relation:
        """With an index, as there are no hash joins in an UPDATE and the table may have none."""
        stage = replace(table, schema=self.default_schema, name=STAGE)
        width = self.key_characters // len(key)
        index = ", ".join(
            self.quote(column.name) + _prefix(column, width)
            for column in table.columns
            if column.name in key
        )
        self.drop_stage(stage)  # A rollback leaves it behind.
        self.query(
            f"CREATE TEMPORARY TABLE {self.qualified(stage)} (KEY ({index})) {self.no_rows(table)}"
        )
        return stage

    def drop_stage(self, stage: Relation) -> None:
        self.query(f"DROP TEMPORARY TABLE IF EXISTS {self.qualified(stage)}")

    def exact_text(self, expression: str) -> str:
        return f"CAST({expression} AS BINARY)"

    def update_from(self, table: Relation, stage: Relation, names: Sequence[str], on: str) -> int:
        target, source = self.qualified(table), self.qualified(stage)
        values = ", ".join(f"{target}.{name} = {source}.{name}" for name in map(self.quote, names))
        return self.change(f"UPDATE {target} JOIN {source} ON {on} SET {values}")

    def insert_unmatched(self, table: Relation, stage: Relation, on: str) -> int:
        """NOT EXISTS would scan a table with no index once for each staged row."""
        target, source = self.qualified(table), self.qualified(stage)
        names = self.quote_all(table.names)
        self.change(f"DELETE {source} FROM {source} JOIN {target} ON {on}")
        return self.change(f"INSERT INTO {target} ({names}) SELECT {names} FROM {source}")


def _csv(frame: "pl.DataFrame") -> bytes:
    import polars as pl

    text = io.BytesIO()
    pl.DataFrame(
        [series.cast(pl.Int8) if series.dtype == pl.Boolean else series for series in frame]
    ).write_csv(
        text,
        include_header=False,
        quote_style="non_numeric",
        null_value="NULL",
        datetime_format="%Y-%m-%d %H:%M:%S%.6f",
    )
    return text.getvalue()


def _prefix(column: TableColumn, width: int) -> str:
    if re.match(r"\w*(text|blob|char|binary)", column.native):
        return f"({min(width, column.max_characters or (column.max_bytes or 2**32) // 4 or 1)})"
    return ""


def _described(row: Row) -> TableColumn:
    name, native, _, null, _, default, extra, _, comment = row
    generated = bool(re.search(r"(VIRTUAL|STORED|PERSISTENT) GENERATED", extra))
    return replace(
        _typed(name, re.sub(r"^bigint\(20\)$", "bigint", native), comment),
        nullable=null == "YES",
        has_default=generated or default is not None or "auto_increment" in extra,
        generated=generated,
    )


def _typed(name: str, native: str, comment: str) -> TableColumn:
    word = re.split(r"\W", native)[0]
    sizes = [int(size) for size in re.findall(r"(?<=[(,])\d+", native)]
    column = TableColumn(name, TEXT, native)
    if native in ("tinyint(1)", "bit(1)"):
        return replace(column, type=ColumnType("boolean"))
    if number := _number(name, native, word, sizes):
        return number
    if sized := re.fullmatch(r"(\w*)(?:text|blob)", word):
        return replace(column, max_bytes=BYTES[sized[1]])
    moment = replace(column, second_digits=sizes[0] if sizes else 0)
    match word:
        case "char" | "varchar":
            return replace(column, max_characters=sizes[0])
        case "binary" | "varbinary":
            return replace(column, max_bytes=sizes[0])
        case "date":
            return replace(column, type=ColumnType("date"))
        case "datetime":
            zoned = comment == IN_UTC
            return replace(moment, type=ColumnType("timestamptz" if zoned else "timestamp"))
        case "timestamp":
            first, last = "1970-01-01 00:00:01+00:00", "2038-01-19 03:14:07+00:00"
            return replace(moment, type=ColumnType("timestamptz"), minimum=first, maximum=last)
    return column


def _number(name: str, native: str, word: str, sizes: Sequence[int]) -> TableColumn | None:
    signed = "unsigned" not in native
    match word, sizes:
        case _ if word in BITS:
            return integer_column(name, native, BITS[word], signed=signed)
        case "bit", [bits]:
            return integer_column(name, native, bits, signed=False)
        case "year", _:
            return replace(integer_column(name, native, 16), minimum="1901", maximum="2155")
        case "decimal" | "float" | "double", [precision, scale]:
            digits = {"decimal": 38, "float": 6, "double": 15}[word]
            column = decimal_column(name, native, precision, scale, digits)
        case "float" | "double", _:
            column = TableColumn(
                name,
                ColumnType("float"),
                native,
                single_precision=word == "float",
                finite_only=True,
            )
        case _:
            return None
    return column if signed else replace(column, minimum="0")
