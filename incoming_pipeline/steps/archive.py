"""Process to Archive, or to Error."""

from pathlib import Path

from incoming_pipeline.folders import archives, atomic
from incoming_pipeline.folders.content import is_unchanged
from incoming_pipeline.folders.names import split_ending
from incoming_pipeline.folders.packing import Packing
from incoming_pipeline.model.delivery import Delivery
from incoming_pipeline.steps.work import Work


def archive(work: Work) -> list[Delivery]:
    """Empty Process. Returns the deliveries that changed after their commit, which stay."""
    work.folders.clear_work()
    changed = []
    for feed, delivery, path in work.members():
        folders = work.folders.of[feed.name]
        if not path.exists():
            continue
        if delivery.error_name:
            atomic.move(path, folders.error / delivery.error_name)
        elif _keep(delivery, path, folders.archive, work.packing):
            atomic.remove(path)
        else:
            changed.append(delivery)
    return changed


def _keep(delivery: Delivery, path: Path, folder: Path, packing: Packing | None) -> bool:
    if not (folder / delivery.archive_name).exists():
        packed = packing.archive() if packing else None
        temporary = packed or atomic.temporary_in(folder)
        try:
            if not packed:
                archives.pack(
                    archives.chunks(path), delivery.name, delivery.archive_name, temporary
                )
            if not is_unchanged(path, delivery):
                return False
            atomic.move(temporary, folder / delivery.archive_name)
        finally:
            temporary.unlink(missing_ok=True)
    return is_unchanged(path, delivery)


def name_in_error(work: Work, delivery: Delivery) -> str:
    return atomic.free_name(work.folders.of[delivery.feed].error, *split_ending(delivery.name))


def mark_for_error(work: Work, deliveries: list[Delivery]) -> None:
    """Record where the files are going, so that an interrupted move can be finished."""
    for delivery in deliveries:
        delivery.error_name = name_in_error(work, delivery)
    work.save()
