"""SQL Server, where it departs from the standard. It has not been run against a server."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy.dialects import mssql

from incoming_pipeline.databases.alchemy import Alchemy
from incoming_pipeline.databases.backend import STAGE, Relation
from incoming_pipeline.databases.limits import decimal_column, integer_column
from incoming_pipeline.databases.statements import PARAM, STANDARD_QUOTING, Syntax
from incoming_pipeline.model.table import TableColumn
from incoming_pipeline.model.types import ColumnType


class SQLServer(Alchemy):
    syntax = Syntax(rf"{STANDARD_QUOTING}|\[(?:[^\]]|\]\])*\]", nested_comments=True)
    add_column_words = "ADD"
    several_results = True
    values_per_statement = 2000
    install = "Install the driver that its URL names, such as pymssql"

    def _transaction_id(self) -> int:
        return int(self._query("SELECT CURRENT_TRANSACTION_ID()")[0][0])

    def _mark(self) -> None:
        """A savepoint cannot be released here, so it cannot be tested without losing the work."""
        self._lent_id = self._transaction_id()

    def _unmark(self) -> bool:
        return self._transaction_id() == self._lent_id

    def _roll_back_lent(self) -> bool:
        ended = not self._unmark()
        self._rollback()
        return ended

    def _restore_settings(self) -> None:
        # With NOCOUNT on, no statement would tell how many rows it changed.
        self._query("SET NOCOUNT OFF")
        if database := self.connection.engine.url.database:
            self._query(f"USE {self.quote(database)}")

    def new_column(self, name: str, type: ColumnType, width: int | None = None) -> TableColumn:
        if type.kind == "text":
            return self._column(name, mssql.NVARCHAR(width, "Latin1_General_100_BIN2"))
        if type.kind == "timestamp":
            return self._column(name, mssql.DATETIME2())  # type: ignore[no-untyped-call]
        return super().new_column(name, type, width)

    def _column(self, name: str, type: Any) -> TableColumn:
        column = super()._column(name, type)
        match column.native:
            case "TINYINT":
                return integer_column(name, column.native, 8, signed=False)
            case "MONEY" | "SMALLMONEY":
                return decimal_column(name, column.native, 18 if column.native == "MONEY" else 9, 4)
            case "DATETIME":
                return replace(column, second_digits=2, minimum="1753-01-01 00:00:00")
            case "DATETIMEOFFSET":
                return replace(column, type=ColumnType("timestamptz"))
        return column

    def hold_lock(self, subject: str) -> None:
        self.query("SELECT COUNT(*) FROM sys.schemas")  # The lock needs a begun transaction.
        self.query(
            f"DECLARE @result int; EXEC @result = sp_getapplock {PARAM}, 'Exclusive'; "
            "IF @result < 0 THROW 50000, 'a lock was not granted', 1",
            [f"incoming: {subject}"],
        )

    def add_primary_key(self, table: Relation, key: Sequence[str]) -> None:
        for column in table.columns:
            if column.name in key:
                definition = self.definitions(replace(table, columns=(column,)), ())
                self.query(f"ALTER TABLE {self.qualified(table)} ALTER COLUMN {definition}")
        super().add_primary_key(table, key)

    def drop_index(self, table: Relation, name: str) -> None:
        self.query(f"DROP INDEX {self.quote(name)} ON {self.qualified(table)}")

    def limit(self, count: int) -> str:
        return f"OFFSET 0 ROWS FETCH NEXT {count} ROWS ONLY"

    def create_stage(self, table: Relation, key: Sequence[str]) -> Relation:
        stage = replace(table, schema="", name=f"#{STAGE}")
        # The union keeps the copy from inheriting an IDENTITY.
        self.query(
            f"SELECT * INTO {self.qualified(stage)} "
            f"FROM ({self.no_rows(table)} UNION ALL {self.no_rows(table)}) shape"
        )
        return stage

    def exact_text(self, expression: str) -> str:
        return f"CAST({expression} AS VARBINARY(MAX))"
