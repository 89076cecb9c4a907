"""From the first release's ledger to today's."""

import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple
from datetime import UTC, date, datetime
from itertools import count

import pytest

from incoming_pipeline.ledger.tables import FILES, REJECTS, STATE
from incoming_pipeline.model.errors import ConfigError
from incoming_pipeline.sql.session import Session
from incoming_pipeline_tests.databases import format_1
from incoming_pipeline_tests.databases.shorthand import entry, opened
from incoming_pipeline_tests.support.forks import LIBRARIES
from incoming_pipeline_tests.support.sql import query

STORED = [
    entry(2, "failed"),
    entry(
        1,
        file_name="a.csv",
        partition_key="a.csv",
        sha256="abc",
        bytes=30,
        rows_read=3,
        rows_loaded=2,
        rows_rejected=1,
        file_date=date(2026, 1, 31),
        file_time=datetime(2026, 1, 31, 9, 30),
        file_number=7,
        modified_at=datetime(2026, 2, 1, 1, tzinfo=UTC),
        loaded_at=datetime(2026, 2, 1, 2, 0, 0, 5, UTC),
        archive_name="_a.csv.gz",
        run_id="run",
        note="a note",
    ),
]


@pytest.fixture
def old_url(database_url):
    format_1.make(database_url)
    return database_url


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    kinds = ("duckdb", "sqlite", "postgresql", "mysql")
    backends = (f"incoming_pipeline.sql.{kind}.backend" for kind in kinds)
    context.set_forkserver_preload([__name__, *backends, *LIBRARIES])
    return context


def assert_holds_what_was_stored(db):
    assert db.ledger.latest_entries("f", limit=None) == STORED
    find, absent = db.ledger._files.select, {"is_correction": False, "table_name": None}
    assert find(absent, order_by="valid_from", newest_first=True) == STORED
    assert find({"table_name": "t"}) == find({"is_correction": True}) == []
    [reject] = db.ledger.rejects_of(1)
    assert astuple(reject)[:5] == (3, "n", "x", "is no number", "b,x")


def shape(db):
    backend, tables = db._backend, [FILES, REJECTS, STATE]
    found = [backend.find(table.name) for table in tables]
    return [
        (
            [(column.name, column.type, column.nullable) for column in table.columns],
            backend.has_primary_key(table),
            sorted(backend.indexes(table).values()),
        )
        for table in found
    ]


def assert_is_like_a_new_ledger(url):
    with opened(url) as db:
        assert_holds_what_was_stored(db)
        assert db.ledger.record(entry(2, table_name="t", rows_inserted=4))
        assert db.ledger.get(2) == entry(2, table_name="t", rows_inserted=4)
        migrated = shape(db)
    assert [has_key for _, has_key, _ in migrated] == [True, True, True]
    for table in (FILES, REJECTS, STATE):
        query(url, f"DROP TABLE {table.name}")
    with opened(url) as db:
        assert migrated == shape(db)


def test_reading_an_old_ledger_does_not_migrate_it(old_url):
    with opened(old_url, read_only=True) as db:
        assert_holds_what_was_stored(db)
        assert len(db.destination.describe("_incoming_files").columns) == 22
    assert query(old_url, "SELECT * FROM _incoming_ledger") == [(1, 5)]


def test_writing_migrates_it_and_its_ids_go_on(old_url):
    query(old_url, "CREATE VIEW mine AS SELECT id, last_id FROM _incoming_files, _incoming_ledger")
    assert allocate(old_url) == 6
    assert query(old_url, "SELECT * FROM mine ORDER BY id") == [(1, 6), (2, 6)]
    query(old_url, "DROP VIEW mine")
    assert_is_like_a_new_ledger(old_url)


def test_a_newer_ledger_is_refused(old_url):
    query(old_url, "UPDATE _incoming_ledger SET format_version = 4")
    for read_only in (True, False):
        with (
            pytest.raises(ConfigError, match=r"format 4.*Upgrade"),
            opened(old_url, read_only=read_only),
        ):
            pass


def allocate(url):
    with opened(url) as db:
        return db.ledger.allocate(1)


def migrate_and_die(url, changes):
    """Die after so many changes, or else after the commit and before the database is closed."""
    numbers = count(1)

    def dying(run):
        def call(session, sql, *params):
            result = run(session, sql, *params)
            changed = sql.startswith(("ALTER", "CREATE", "DROP", "INSERT", "UPDATE"))
            if changed and next(numbers) == changes:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return call

    Session.query, Session.change = dying(Session.query), dying(Session.change)
    with opened(url):
        os._exit(0)


@pytest.mark.slow
def test_a_migration_that_is_killed_again_and_again_is_finished(old_url, processes):
    for changes in count(1, 3):
        process = processes.Process(target=migrate_and_die, args=(old_url, changes))
        process.start()
        process.join()
        with opened(old_url, read_only=True) as db:
            assert_holds_what_was_stored(db)
        if process.exitcode != -signal.SIGKILL:
            break
    assert (process.exitcode, changes > 9) == (0, True)
    assert query(old_url, "SELECT * FROM _incoming_ledger") == [(3, 5)]
    assert_is_like_a_new_ledger(old_url)


def allocate_with_the_others(url, barrier):
    barrier.wait()
    return allocate(url)


@pytest.mark.slow
def test_processes_that_migrate_at_once_do_it_once(old_url, processes):
    with processes.Manager() as manager, ProcessPoolExecutor(3, processes) as pool:
        ids = pool.map(allocate_with_the_others, [old_url] * 3, [manager.Barrier(3)] * 3)
        assert sorted(ids) == [6, 7, 8]
    assert_is_like_a_new_ledger(old_url)
