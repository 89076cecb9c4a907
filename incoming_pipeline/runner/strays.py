"""Files in Process with no record of their claim, as when .state has been deleted."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from incoming_pipeline.config import Feed
from incoming_pipeline.folders import atomic
from incoming_pipeline.folders.arrivals import Arrival, files_in, marker_of
from incoming_pipeline.folders.content import fingerprint, sha256
from incoming_pipeline.folders.lane import LaneFolders
from incoming_pipeline.folders.layout import Folders
from incoming_pipeline.model.delivery import Delivery, Flight, printable, quote_name
from incoming_pipeline.model.errors import Refused
from incoming_pipeline.model.ledger import Entry
from incoming_pipeline.steps.work import Link


def strays(folders: LaneFolders) -> list[Arrival]:
    found = []
    for feed in folders.lane.feeds:
        process = folders.of[feed.name].process
        paths = [process / name for name in sorted(files_in(process))]
        found += [Arrival(feed, path, fingerprint(path)) for path in paths]
    return found


def recall(folders: LaneFolders, link: Link) -> Flight | None:
    """The lost flight, if the ledger shows that it had committed, wholly or midway."""
    if not (found := strays(folders)):
        return None
    ledger = link.open().ledger
    latest = ledger.find(feed=tuple(folders.of), limit=1)
    members = ledger.find(set_id=latest[0].set_id) if latest else []
    entries = {entry.feed: entry for entry in members if entry.archive_name}
    if not all(_describes(entries.get(stray.feed.name), stray.feed, stray.path) for stray in found):
        return None
    names = {stray.feed.name: stray.path.name for stray in found}
    deliveries = [
        Delivery(
            id=entry.id,
            feed=entry.feed,
            quoted_name=quote_name(names.get(entry.feed, entry.file_name)),
            archive_name=str(entry.archive_name),
            file_time=entry.file_time,
            file_number=entry.file_number,
            sha256=entry.sha256,
        )
        for entry in reversed(entries.values())
    ]
    key = str(latest[0].partition_key)
    return Flight(key=key, deliveries=deliveries, hold="failed", claimed_at=datetime.now(UTC))


def _describes(entry: Entry | None, feed: Feed, path: Path) -> bool:
    if not entry or (entry.file_name, entry.sha256) != (printable(path.name), sha256(path)):
        return False
    if not (Folders(feed.path).archive / str(entry.archive_name)).exists():
        return True
    # It was archived and not yet deleted, unless this is the same file sent again.
    modified = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    return abs((entry.modified_at or modified) - modified) < timedelta(milliseconds=1)


def return_to_input(folders: LaneFolders) -> None:
    for stray in strays(folders):
        target = folders.of[stray.feed.name].input / stray.path.name
        if os.path.lexists(target):
            raise Refused(
                f"{stray.name} is in both Process and Input. To set the first aside, "
                f'run: incoming skip {folders.lane.name} --reason "..."'
            )
        # The claim consumed its marker.
        if marker := marker_of(stray.feed, target):
            marker.touch()
        atomic.move(stray.path, target)
