"""Input to Process."""

from collections.abc import Sequence
from datetime import UTC, datetime

from incoming_pipeline.config import Feed
from incoming_pipeline.databases import Database
from incoming_pipeline.folders import atomic
from incoming_pipeline.folders.archives import new_archive_name
from incoming_pipeline.folders.arrivals import Arrival, marker_of
from incoming_pipeline.folders.content import fingerprint, sha256
from incoming_pipeline.folders.packing import Packing
from incoming_pipeline.model.delivery import Delivery, Flight, printable, quote_name
from incoming_pipeline.model.errors import IncomingError
from incoming_pipeline.steps.work import Work, still_written


def new_delivery(feed: Feed, disk_name: str, id: int) -> Delivery:
    return Delivery(
        id=id,
        feed=feed.name,
        quoted_name=quote_name(disk_name),
        archive_name=new_archive_name(feed, printable(disk_name)),
        file_time=feed.date_of(disk_name),
        file_number=feed.number_of(disk_name),
    )


def new_flight(key: str, arrivals: Sequence[Arrival], database: Database) -> Flight:
    """Fixes each delivery's id and archive name, which makes every later step repeatable."""
    first_id = database.ledger.allocate(len(arrivals))
    deliveries = [
        new_delivery(arrival.feed, arrival.path.name, first_id + index).model_copy(
            update={"fingerprint": arrival.seen}
        )
        for index, arrival in enumerate(arrivals)
    ]
    return Flight(key=key, deliveries=deliveries, claimed_at=datetime.now(UTC))


def take_from_input(work: Work) -> None:
    """Move the files that a claim has not moved yet."""
    for feed, delivery, path in work.members():
        waiting = work.folders.of[feed.name].input / delivery.disk_name
        # With a hash it has been in Process, and this is a later file of the same name.
        if delivery.sha256 is None and not path.exists() and waiting.is_file():
            if marker := marker_of(feed, waiting):
                marker.unlink(missing_ok=True)
            atomic.move(waiting, path)


def claim(work: Work) -> None:
    take_from_input(work)
    for feed, delivery, path in work.members():
        if not path.exists():
            raise IncomingError(
                f"{delivery.name} is no longer in {path.parent}. To load a copy of it, "
                f"run: incoming retry {feed.name} --with FILE"
            )
        # The rename moved ctime, and a writer may still have the file open: take a new baseline.
        settled, delivery.fingerprint = delivery.fingerprint, fingerprint(path)
        if work.is_large and not work.lane.is_group:
            work.packing = Packing(path, delivery, work.folders.of[feed.name].archive)
        delivery.sha256 = sha256(path)
        if settled and settled[:2] != delivery.fingerprint[:2]:
            raise still_written(delivery)
    work.save()
