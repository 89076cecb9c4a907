"""`prune`, on some later day."""

from datetime import UTC, datetime, timedelta

from incoming_pipeline.commands import prune

RETAIN = {"archives": "400d", "rejects": "90d"}


def prune_after(site, name="f", days=401):
    project, now = site.project, datetime.now(UTC) + timedelta(days=days)
    planned = prune.plan(project, project.group_of(name), now)
    return [prune.prune(project, due, now) for due in planned]


def archived(site, feed="f"):
    """The stems of the files that Archive holds."""
    return sorted(name.split("_", 1)[1].rsplit("_", 1)[0] for name in site.names("Archive", feed))


def marks(site):
    """Each file's name, and whether the ledger has its archive and its rejects as pruned."""
    rows = site.ledger("file_name, archive_pruned_at, rejects_pruned_at")
    return [(name, bool(archive), bool(rejects)) for name, archive, rejects in rows]
