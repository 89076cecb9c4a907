"""Random tables, exported by real databases and by Python's csv module, give the same rows."""

import csv
import io
import uuid
from datetime import datetime
from decimal import Decimal

import pytest
import sqlalchemy
from hypothesis import given, settings
from hypothesis import strategies as st

from incoming_pipeline_tests.readers.reading import in_chunks_of
from incoming_pipeline_tests.reading.staging import rows_of, stage_file
from incoming_pipeline_tests.support.feeds import make_feed

TYPES = {
    "k": "integer",
    "note": "text",
    "amount": "decimal(20,4)",
    "ratio": "float",
    "day": "date",
    "moment": "timestamp",
    "yes": "boolean",
    "last": "text",
}
PIECES = [*"aNnt0 ,;|\t\"'\\\n\r\b\x1aé€🙂", "\\N", "NULL", "\r\n", "\\.", "\\\n"]
# A carriage return at the end of a dump's line cannot be told from half of a CRLF.
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join)
TIMES = st.datetimes(datetime(1000, 1, 1), datetime(9999, 1, 1))
VALUES = [
    TEXTS,
    st.integers(1 - 10**20, 10**20 - 1).map(lambda n: Decimal(n).scaleb(-4)),
    st.floats(allow_nan=False, allow_infinity=False),
    TIMES.map(datetime.date),
    TIMES,
    st.booleans(),
    TEXTS.filter(lambda text: not text.endswith("\r")),
]
TABLES = st.lists(st.tuples(*(st.none() | each for each in VALUES)), min_size=1, max_size=8).map(
    lambda rows: [(number, *row) for number, row in enumerate(rows)]
)
CSV = {"delimiter": ",", "quote": '"'}
DUMP = {"delimiter": "\t", "quote": None, "escape": "\\", "null_values": ["\\N"]}
examples = settings(max_examples=25, derandomize=True, deadline=None)


def read_back(folder, content, format):
    columns = [{"name": name, "type": type} for name, type in TYPES.items()]
    feed = make_feed(folder, columns=columns, format={"header": False, "trim": False} | format)
    (folder / "f.txt").write_bytes(content)
    with in_chunks_of(len(content) // 3 + 1):
        return rows_of(stage_file(folder / "f.txt", feed))


def connected(url, float_type, time_type):
    engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    types = TYPES | {"ratio": float_type, "moment": time_type}
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE TABLE t ({', '.join(map(' '.join, types.items()))})")
        yield connection.connection.cursor()
    engine.dispose()


def fill(cursor, rows):
    cursor.execute("DELETE FROM t")
    cursor.executemany(f"INSERT INTO t VALUES ({', '.join(['%s'] * len(TYPES))})", rows)


@pytest.fixture(scope="module")
def postgres(postgres_server):
    postgres_server.start()
    yield from connected(postgres_server.new_database(), "float8", "timestamp")


@pytest.fixture(scope="module")
def mariadb(mariadb_server):
    mariadb_server.start()
    yield from connected(mariadb_server.new_database(), "double", "datetime(6)")


@pytest.mark.parametrize(
    ("options", "format"),
    [
        ({}, CSV),
        (
            {"quoting": csv.QUOTE_NONE, "escapechar": "\\", "quotechar": None},
            DUMP | CSV | {"quote": None, "null_values": [""]},
        ),
    ],
    ids=["quoted", "escaped"],
)
@examples
@given(rows=TABLES)
def test_a_table_comes_back_from_pythons_csv(tmp_path_factory, options, format, rows):
    out = io.StringIO()
    csv.writer(out, **options).writerows(rows)
    assert read_back(tmp_path_factory.mktemp("csv"), out.getvalue().encode(), format) == rows


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "format"),
    [
        ("FORMAT csv, HEADER", {"header": True, "quote": '"'}),
        (
            "FORMAT csv, FORCE_QUOTE *, DELIMITER ';', ESCAPE '\\'",
            CSV | {"delimiter": ";", "escape": "\\"},
        ),
        ("FORMAT text", DUMP | {"escape_sequences": True}),
    ],
    ids=["csv", "csv with escapes", "text"],
)
@examples
@given(rows=TABLES)
def test_a_table_comes_back_from_postgresql(tmp_path_factory, postgres, options, format, rows):
    fill(postgres, rows)
    with postgres.copy(f"COPY (SELECT * FROM t ORDER BY k) TO STDOUT ({options})") as copy:
        content = b"".join(map(bytes, copy))
    assert read_back(tmp_path_factory.mktemp("postgres"), content, format) == rows


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "format"),
    [
        ("", DUMP),
        ("", DUMP | {"escape_sequences": True}),
        ("FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"'", DUMP | CSV),
        ("FIELDS TERMINATED BY '|@|' ENCLOSED BY '\"'", DUMP | CSV | {"delimiter": "|@|"}),
    ],
    ids=["plain", "with sequences", "enclosed", "long delimiter"],
)
@examples
@given(rows=TABLES)
def test_a_table_comes_back_from_mariadb(
    tmp_path_factory, mariadb_server, mariadb, options, format, rows
):
    fill(mariadb, rows)
    path = mariadb_server.folder / f"{uuid.uuid4()}.txt"
    mariadb.execute(f"SELECT * FROM t ORDER BY k INTO OUTFILE '{path}' CHARSET utf8mb4 {options}")
    assert read_back(tmp_path_factory.mktemp("mariadb"), path.read_bytes(), format) == rows
