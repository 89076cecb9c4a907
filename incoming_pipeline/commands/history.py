"""Reading the ledger."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from incoming_pipeline.config import DatabaseUrl, FeedGroup, Project
from incoming_pipeline.databases import connect
from incoming_pipeline.model.errors import Refused
from incoming_pipeline.model.ledger import Entry

Reject = tuple[int, str | None, str | None, str, str | None]


def history(project: Project, name: str | None, **filters: object) -> list[Entry]:
    """Newest first, across all the databases that the feeds use."""
    feeds: dict[DatabaseUrl, list[str]] = defaultdict(list)
    for group in [project.group_of(name)] if name else project.groups.values():
        feeds[group.database] += [f.name for f in group.feeds if name in (None, f.name, group.name)]
    entries = []
    for url, names in feeds.items():
        with connect(url, read_only=True) as database:
            entries += database.ledger.find(feed=tuple(names), **filters)  # type: ignore[arg-type]
    if len(feeds) > 1:
        entries.sort(key=lambda entry: entry.loaded_at or datetime.now(UTC), reverse=True)
    return entries


def pick(entries: Sequence[Entry], file: str, absent: str) -> Entry:
    """The one delivery that has this name, or else this id."""
    found = [entry for entry in entries if entry.file_name == file]
    found = found or [entry for entry in entries if str(entry.id) == file]
    if not found:
        raise Refused(f"{absent} with the name or id {file}. See: incoming history")
    if len(found) > 1:
        choices = ", ".join(f"{entry.id} ({entry.feed}, {entry.status})" for entry in found[:10])
        raise Refused(f"{len(found)} deliveries are {file}. Name the feed and one id: {choices}")
    return found[0]


def rejects_of(group: FeedGroup, entry: Entry) -> Iterator[Reject]:
    with connect(group.database, read_only=True) as database:
        yield from database.ledger.rejects(entry.id)
