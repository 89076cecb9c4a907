from datetime import UTC, datetime

from incoming_pipeline.commands.check import check_file
from incoming_pipeline.commands.replay import replay

K, V = {"name": "k", "type": "integer"}, {"name": "v", "type": "integer"}
DAY = {"name": "day", "type": "date", "from": "file_date"}
DATED = {"date_in_name": "%Y%m%d"}
UPSERT = {"mode": "upsert", "key": ["k"], "columns": [K, V]}
SNAPSHOT = UPSERT | {"mode": "snapshot"}
CHANGES = UPSERT | {
    "mode": "changes",
    "columns": [{"name": "op"}, K, V],
    "operation": {"column": "op", "upsert": ["I", "U"], "delete": ["D"]},
}
REPLACE_BY = {"mode": "replace", "replace_by": ["k"], "columns": [K, V]}
HISTORY = {"history": True, **DATED}


def lines(text):
    return "\n".join(text.split()) + "\n"


def rows(site, table="f", columns="k, v"):
    return sorted(site.query(f"SELECT {columns} FROM {table}"), key=str)


def instant(stored):
    moment = datetime.fromisoformat(stored) if isinstance(stored, str) else stored
    return moment and (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(UTC)


def periods(site, table="f", columns="k, v"):
    """Each row, with the days of the month on which it opened and closed."""
    found = site.query(f"SELECT {columns}, _valid_from, _valid_to FROM {table}")
    days = [(*row, instant(start).day, end and instant(end).day) for *row, start, end in found]
    return sorted(days, key=lambda row: (row[0], row[-2]))


def changed(site):
    return site.ledger("rows_inserted, rows_updated, rows_deleted")


def counts(site):
    return site.ledger("rows_loaded, rows_rejected, rows_skipped")


def replayed(site, name="f", **options):
    replay(site.project, name, lambda plan: None, **options)
    return site


def diff(site, name, text, feed="f"):
    (site.root / name).write_text(lines(text))
    return [
        line.strip() for line in check_file(site.project, feed, site.root / name, diff=True)[1:]
    ]
