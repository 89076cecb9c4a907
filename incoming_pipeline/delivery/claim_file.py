"""A claim as it is stored, in `.state/flight.json`."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from incoming_pipeline.delivery.states import Claim, State, Step
from incoming_pipeline.folders import atomic
from incoming_pipeline.folders.group import GroupFolders
from incoming_pipeline.folders.notes import Note
from incoming_pipeline.model.errors import FeedBlocked

_NAME = "flight.json"


class StoppedRuns(Note):
    """The runs that `serve` had when it was told to stop. Only they can write to their claims."""

    FILE_NAME = "stopped.json"

    run_ids: frozenset[str] = frozenset()


def read_claim(folders: GroupFolders) -> Claim | None:
    # A new member may have come first by name since the claim was recorded.
    for member in folders.of.values():
        with suppress(FileNotFoundError):
            return _stopped_if_noted(folders, _parse(folders, member.state / _NAME))
    return None


def save_claim(folders: GroupFolders, claim: Claim, *, new: bool = False) -> None:
    with atomic.writing(folders.state / _NAME, replace=not new) as file:
        file.write(claim.model_dump_json(indent=1).encode())


def delete_claim(folders: GroupFolders) -> None:
    for member in reversed(folders.of.values()):
        atomic.remove(member.state / _NAME)


def _stopped_if_noted(folders: GroupFolders, claim: Claim) -> Claim:
    stopped = StoppedRuns.read(folders.state) or StoppedRuns()
    if claim.run_id in stopped.run_ids and claim.state in (State.ACTIVE, State.PAUSED):
        claim.stop()
    return claim


def _parse(folders: GroupFolders, path: Path) -> Claim:
    name = folders.group.name
    try:
        stored = json.loads(path.read_bytes())
        claim = Claim.model_validate(_from_format_1(stored) if stored["format"] == 1 else stored)
    except (ValueError, LookupError, TypeError):
        raise FeedBlocked(
            f"{name} is blocked: {path} is damaged, or comes from a newer release.\n"
            f"Upgrade, or else delete that file and run: incoming retry {name}"
        ) from None
    renamed = {name: feed.name for feed in folders.group.feeds for name in feed.was}
    for delivery in claim.deliveries:
        delivery.feed = renamed.get(delivery.feed, delivery.feed)
    if unknown := sorted({delivery.feed for delivery in claim.deliveries} - {*folders.of}):
        raise FeedBlocked(
            f"{name} is blocked: {claim.names} was claimed for {', '.join(unknown)}, "
            "which feeds.yaml has since renamed or regrouped.\n"
            "If it was renamed, name it in the setting `was`. Or else put that back until the "
            "file is through. Then run: incoming status"
        )
    return claim


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    state = {"running": "active", "parked": "paused", "failed": "failed"}[stored["hold"]]
    committed = stored["done"] >= Step.LOAD
    deliveries = [
        delivery | {"key": stored["key"], "changed": committed and bool(delivery["error_name"])}
        for delivery in stored["deliveries"]
    ]
    has_failed = state == "failed" or any(delivery["original"] for delivery in deliveries)
    return stored | {
        "format": 2,
        "state": state,
        "has_failed": has_failed,
        "deliveries": deliveries,
    }
