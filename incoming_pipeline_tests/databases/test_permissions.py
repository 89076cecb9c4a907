"""What a role is allowed to do."""

import pytest

from incoming_pipeline_tests.databases.shorthand import columns, frame, opened


@pytest.mark.parametrize("read_only", [False, True])
def test_trying_to_write_changes_nothing(database_url, read_only):
    def try_all():
        with opened(database_url, read_only=read_only) as db:
            for name in ("t", "u", "sales.u"):
                table = db.plan(name, columns(a="integer"), [])
                db.try_writing(table, deletes=True, updates=True)
            assert (db.describe("u"), db.describe("sales.u"), db.ledger.find()) == (None, None, [])
            return db.describe("_incoming_files")

    assert (try_all() is None) == read_only
    with opened(database_url) as db:
        table = db.create("t", columns(a="integer"), [])
        db.insert(table, [frame(table, a=[1])], 1)
    try_all()
    with opened(database_url) as db:
        assert (db.count_rows(table), db.ledger.allocate(1)) == ({1: 1}, 1)
