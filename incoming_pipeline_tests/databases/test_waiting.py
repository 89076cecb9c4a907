"""Statements and waits that do not end by themselves."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from incoming_pipeline.databases import cancel_statements
from incoming_pipeline.model.errors import DatabaseFault
from incoming_pipeline_tests.databases.shorthand import columns, entry, kind, opened, select
from incoming_pipeline_tests.databases.test_files import wait_until
from incoming_pipeline_tests.support.sql import plain_connection

ENDLESS = {
    "duckdb": "INSERT INTO t (a) SELECT max(hash(range)) % 2 FROM range(1000000000000000)",
    "sqlite": "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) "
    "INSERT INTO t (a) SELECT max(i) FROM n",
    "postgresql": "SELECT pg_sleep(9999)",
    "mysql": "SELECT SLEEP(9999)",
}


def cancelled(action):
    """The error of an action that is cancelled soon after it starts."""
    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(action)
        time.sleep(0.3)
        cancel_statements()
        return outcome.exception(30)


def test_a_cancelled_statement_ends_and_its_connection_only_rolls_back(database_url):
    with opened(database_url) as db:
        db.create("t", columns(a="integer"), [])

        def load():
            with db.transaction():
                db.ledger.begin(entry(1))
                with db.lend():
                    select(db, ENDLESS[kind(database_url)])

        assert repr(cancelled(load)) == "DatabaseFault('database erp: the statement was cancelled')"
        with pytest.raises(DatabaseFault, match="cancelled"):
            db.ledger.record(entry(2))
    with opened(database_url) as db:
        db.ledger.begin(entry(1))
        assert db.ledger.find() == [entry(1, "loading")]


def test_a_wait_in_a_files_queue_is_cancelled(file_url, tmp_path):
    with opened(file_url), ThreadPoolExecutor(1) as thread:
        second = thread.submit(lambda: opened(file_url).__enter__())
        wait_until(lambda: len(list(tmp_path.glob("*.lock/[0-9]*"))) == 2)
        cancel_statements()
        assert "cancelled" in str(second.exception(30))


def test_a_wait_for_another_program_to_leave_sqlite_is_cancelled(tmp_path):
    url = f"sqlite:///{tmp_path}/w.db"
    with opened(url) as db, closing(plain_connection(url)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert "cancelled" in str(cancelled(lambda: db.ledger.record(entry(1))))
