"""One large file."""

from itertools import accumulate

from benchmarks import contenders as c
from benchmarks import files
from benchmarks.bench import ROWS, Bench, at_least, at_most, no_slower
from benchmarks.timing import Contender
from incoming_pipeline_tests.support.servers import MariaDBServer, PostgresServer

_STARTS = accumulate(files.WIDTHS.values(), initial=1)
_FIXED = [
    column | {"start": start, "width": width}
    for column, start, width in zip(files.COLUMNS, _STARTS, files.WIDTHS.values(), strict=False)
]
_RULED = [
    column | {"required": True} | ({"min": 0} if column["type"] not in ("date", "text") else {})
    for column in files.COLUMNS
]


def _against_peers(
    bench: Bench, name: str, database: c.NewDatabase, copy: Contender, limit: float
) -> None:
    """The file with 13 rules, as a project's first and as one that follows a file of one row."""
    sample, earlier = bench.sample(), [bench.sample(count=1, first=ROWS + 1)]
    found = bench.race(
        ours=c.incoming(database, sample, columns=_RULED),
        dlt=c.dlt(database, sample, bench.dlt_environment),
        copy=copy,
        ours_later=c.incoming(database, sample, earlier=earlier, columns=_RULED),
        dlt_later=c.dlt(database, sample, bench.dlt_environment, earlier),
    )
    runs = {"first run": "", "later run": "_later"}
    for run, ending in runs.items():
        ours, dlt = found[f"ours{ending}"], found[f"dlt{ending}"]
        figures = f"{ours} against {dlt}"
        at_least(f"{name}, {run}: speed against dlt", figures, dlt.seconds / ours.seconds, 1.4)
        no_slower(f"{name}, {run}: time against `COPY`", ours, found["copy"], limit)
    ours, dlt = (
        max(found[f"{loader}{ending}"].megabytes for ending in runs.values())
        for loader in ("ours", "dlt")
    )
    at_most(f"{name}: peak memory", f"dlt: {dlt:.0f} MB", ours, 600, " MB")


def _against_clean_csv(bench: Bench, name: str, database: c.NewDatabase) -> None:
    found = bench.race(
        clean=c.incoming(database, bench.sample()),
        fixed=c.incoming(database, bench.sample("fixed"), columns=_FIXED, format={"type": "fixed"}),
        european=c.incoming(
            database, bench.sample("european"), format={"date_order": "dmy", "decimal_mark": ","}
        ),
        damaged=c.incoming(database, bench.sample("damaged"), max_rejected="1%"),
    )
    clean = found["clean"]
    no_slower(f"{name}: fixed width against CSV", found["fixed"], clean, 1.5)
    no_slower(f"{name}: day-first dates, decimal commas", found["european"], clean, 1.5)
    no_slower(f"{name}: 1% rejects", found["damaged"], clean, 1.5)


def duckdb(bench: Bench) -> None:
    _against_peers(bench, "DuckDB", c.duckdb_file, c.duckdb_copy(bench.sample()), 2.3)


def postgres(bench: Bench) -> None:
    with PostgresServer(durable=True) as server:
        database = c.on_server(server)
        copy = c.postgres_copy(database, bench.sample())
        _against_peers(bench, "PostgreSQL", database, copy, 1.2)


def spellings(bench: Bench) -> None:
    _against_clean_csv(bench, "DuckDB", c.duckdb_file)
    with PostgresServer(durable=True) as server:
        _against_clean_csv(bench, "PostgreSQL", c.on_server(server))


def mariadb(bench: Bench) -> None:
    sample, earlier = bench.sample(), [bench.sample(count=1, first=ROWS + 1)]
    with MariaDBServer(durable=True) as server:
        found = bench.race(
            first=c.incoming(c.on_server(server), sample),
            load_data=c.mariadb_load_data(server, sample),
            later=c.incoming(c.on_server(server), sample, earlier=earlier),
        )
    for run in ("first", "later"):
        work = f"MariaDB, {run} run: time against `LOAD DATA`"
        no_slower(work, found[run], found["load_data"], 1.25)


def column_settings(bench: Bench) -> None:
    found = bench.race(
        clean=c.incoming(c.duckdb_file, bench.sample()),
        respelled=c.incoming(c.duckdb_file, bench.sample("respelled"), columns=files.RESPELLED),
    )
    no_slower(
        "DuckDB: `strip`, `map` and `round` against CSV", found["respelled"], found["clean"], 1.3
    )


def tenfold(bench: Bench) -> None:
    found = bench.race(
        once=c.incoming(c.duckdb_file, bench.sample()),
        tenfold=c.incoming(c.duckdb_file, bench.sample(count=10 * ROWS)),
    )
    large, small = found["tenfold"], found["once"]
    no_slower("Ten times the rows: time", large, small, 11)
    figures = f"{large.megabytes:.0f} MB against {small.megabytes:.0f} MB"
    at_most("Ten times the rows: peak memory", figures, large.megabytes / small.megabytes, 1.3)


def workbook(bench: Bench) -> None:
    """Start-up is what each takes for a workbook of one row."""
    large = files.workbook(bench.scratch / "large.xlsx", 200_000)
    tiny = files.workbook(bench.scratch / "tiny.xlsx", 1)
    found = bench.race(
        ours=c.incoming(c.duckdb_file, large, max_rejected="1%"),
        our_start=c.incoming(c.duckdb_file, tiny),
        openpyxl=c.openpyxl_alone(large),
        its_start=c.openpyxl_alone(tiny),
    )
    ours = found["ours"].seconds - found["our_start"].seconds
    theirs = found["openpyxl"].seconds - found["its_start"].seconds
    figures = f"{ours:.2f} s against {theirs:.2f} s"
    at_least("Workbook: speed against openpyxl, start-up aside", figures, theirs / ours, 3)
