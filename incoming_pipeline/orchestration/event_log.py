"""Making Dagster's SQLite event log cheaper for a process that writes many events."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import dagster as dg
import sqlalchemy as sa
from dagster._core.storage.event_log.sqlite.sqlite_event_log import SqliteEventLogStorage

_SHARDS_KEPT_OPEN = 16


def keep_connections(instance: dg.DagsterInstance) -> None:
    """For each event, Dagster would connect, compile its SQL, sync the disk and checkpoint."""
    storage: Any = instance.event_log_storage
    if not isinstance(storage, SqliteEventLogStorage) or "_connect" in vars(storage):
        return
    connections: dict[str, sa.Connection] = {}

    def opened(shard: str) -> sa.Connection:
        options = {"timeout": 30, "check_same_thread": False}
        url = storage.conn_string_for_shard(shard)
        engine = sa.create_engine(url, poolclass=sa.NullPool, connect_args=options)
        # A power cut may lose the last events. No promise rests on them.
        sa.event.listen(engine, "connect", lambda db, _: db.execute("PRAGMA synchronous = NORMAL"))
        storage._initdb(engine)
        return engine.connect()

    @contextmanager
    def connect(shard: str) -> Iterator[sa.Connection]:
        with storage._db_lock:
            connections[shard] = connection = connections.pop(shard, None) or opened(shard)
            if len(connections) > _SHARDS_KEPT_OPEN:
                connections.pop(next(iter(connections))).close()
            with connection.begin():
                yield connection

    vars(storage).update(_connect=connect, has_table=cache(storage.has_table))
