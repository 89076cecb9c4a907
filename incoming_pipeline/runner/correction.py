"""`retry --with`: putting a corrected file in the place of one that failed."""

import shutil
from pathlib import Path

from incoming_pipeline.config.feed import name_matches
from incoming_pipeline.folders import atomic
from incoming_pipeline.folders.archives import new_archive_name
from incoming_pipeline.folders.content import sha256
from incoming_pipeline.folders.names import is_packed, split_ending
from incoming_pipeline.model.delivery import Delivery, printable, quote_name
from incoming_pipeline.model.errors import ConfigError
from incoming_pipeline.steps.archive import name_in_error
from incoming_pipeline.steps.claim import take_from_input
from incoming_pipeline.steps.work import Work


def member_for(work: Work, name: str, corrected: Path) -> Delivery:
    members = [member for member in work.members() if not member[1].restored]
    named = [d for feed, d, _ in members if feed.name == name]
    matching = [d for feed, d, _ in members if name_matches(corrected.name, feed.pattern)]
    if len(named or matching) != 1:
        names = ", ".join(feed.name for feed, _, _ in members)
        raise ConfigError(
            f"Whose file is it? Run: incoming retry FEED --with FILE, for one of: {names}"
        )
    return (named or matching)[0]


def correct(work: Work, delivery: Delivery, corrected: Path) -> None:
    """The corrected file takes the original's name, which may hold its date or number."""
    folders, path = work.folders.of[delivery.feed], work.folders.path_of(delivery)
    take_from_input(work)
    digest = sha256(corrected)
    if delivery.original and path.exists() and sha256(path) == digest:
        return
    temporary = atomic.temporary_in(folders.process)
    try:
        with corrected.open("rb") as source, atomic.synced(temporary) as file:
            shutil.copyfileobj(source, file)
        # A hash keeps the claim from taking a later file of this name.
        delivery.sha256 = delivery.sha256 or digest
        if path.exists():
            delivery.original = name_in_error(work, delivery)
            work.save()
            atomic.move(path, folders.error / delivery.original)
        _rename(work, delivery, corrected)
        work.save()
        atomic.move(temporary, work.folders.path_of(delivery))
    finally:
        temporary.unlink(missing_ok=True)


def _rename(work: Work, delivery: Delivery, corrected: Path) -> None:
    stem, ending = split_ending(delivery.disk_name)
    # An extension that says how to read the file goes with the bytes.
    if is_packed(delivery.disk_name) or is_packed(corrected.name):
        ending = split_ending(corrected.name)[1]
    name = stem + ending
    delivery.quoted_name = quote_name(name)
    delivery.archive_name = new_archive_name(work.lane.feed(delivery.feed), printable(name))
