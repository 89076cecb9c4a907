"""Looking at a database through its plain driver, apart from the product's code."""

import sqlite3
from contextlib import closing
from urllib.parse import unquote, urlsplit


def plain_connection(url):
    """A connection in autocommit."""
    scheme, _, path = url.partition("?")[0].partition(":///")
    if scheme == "duckdb":
        import duckdb

        connection = duckdb.connect(path)
        connection.execute("SET TimeZone = 'UTC'")
        return connection
    if scheme == "sqlite":
        return sqlite3.connect(path, isolation_level=None, timeout=60)
    if url.startswith("postgres"):
        import psycopg

        return psycopg.connect("postgresql://" + url.partition("://")[2], autocommit=True)
    import pymysql

    parts = urlsplit(url)
    return pymysql.connect(
        host=parts.hostname,
        port=parts.port,
        user=parts.username,
        password=unquote(parts.password),
        database=parts.path[1:] or None,
        autocommit=True,
        init_command="SET sql_mode = CONCAT(@@sql_mode, ',ANSI_QUOTES')",
    )


def query(url, sql):
    """Run one statement and commit. Names may be in double quotes on every database."""
    with closing(plain_connection(url)) as connection:
        cursor = connection if url.startswith("duckdb") else connection.cursor()
        cursor.execute(sql)
        return [tuple(row) for row in cursor.fetchall()] if cursor.description else []
