"""Taking the files behind a run's own, since a run costs more than a small file does."""

import time
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import dagster as dg

from incoming_pipeline.model.delivery import STEPS, Step
from incoming_pipeline.model.errors import IncomingError, Refused
from incoming_pipeline.orchestration import checks, metadata
from incoming_pipeline.orchestration.event_log import keep_connections
from incoming_pipeline.orchestration.names import asset_key
from incoming_pipeline.orchestration.partitions import add_partition

if TYPE_CHECKING:
    from incoming_pipeline.runner.turn import Turn
    from incoming_pipeline.steps.work import Work

MOST_FOLLOWERS = 250
MOST_SECONDS = 60

Event = dg.AssetMaterialization | dg.AssetObservation | dg.AssetCheckEvaluation


def followers(instance: dg.DagsterInstance, turn: "Turn") -> Iterator[Event]:
    """A follower that fails validation is left to a run of its own, which takes the blame."""
    deadline = time.monotonic() + MOST_SECONDS
    for _ in range(MOST_FOLLOWERS):
        key = turn.next_key()
        if key is None or time.monotonic() > deadline:
            return
        keep_connections(instance)
        try:
            if not (yield from load_one(instance, turn, key, hand_back=True)):
                return
        except Refused:
            return


def load_one(
    instance: dg.DagsterInstance, turn: "Turn", key: str, *, hand_back: bool = False
) -> Generator[Event, None, bool]:
    """Take a delivery through the same four steps, and report them for its own partition."""
    add_partition(instance, turn.lane, key)
    try:
        work = turn.complete(key, hand_back=hand_back)
    except IncomingError as error:
        if turn.work and turn.work.flight.key == key:
            yield from _blame(turn.work, turn.project.redact(str(error)))
        raise
    if work is None:
        return False
    for step in STEPS:
        for delivery in work.flight.deliveries:
            facts = metadata.materialization(work, delivery, step)
            yield dg.AssetMaterialization(
                asset_key(delivery.feed, step), metadata=facts, partition=key
            )
    for delivery in work.flight.deliveries:
        # Only a check that says something new is worth an event.
        if delivery.counts.rejected or not hand_back:
            yield dg.AssetCheckEvaluation(**checks.valid(work, delivery))
    return True


def _blame(work: "Work", reason: str) -> Iterator[Event]:
    """The run that fails is another partition's, or none's, so say it on this one too."""
    step = Step(min(work.flight.done + 1, Step.ARCHIVE))
    for delivery in work.flight.deliveries:
        facts = {"file_name": delivery.name, "status": "failed", "reason": reason}
        yield dg.AssetObservation(
            asset_key(delivery.feed, step), partition=work.flight.key, metadata=facts
        )
        if step is Step.VALIDATE:
            yield dg.AssetCheckEvaluation(**checks.valid(work, delivery, reason))
