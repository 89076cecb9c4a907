"""Why a feed stopped, and what to type next."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from incoming_pipeline.config import FeedGroup
from incoming_pipeline.delivery.modes import mode_of
from incoming_pipeline.delivery.states import Claim, Delivery, Step
from incoming_pipeline.model.errors import CommittedMidway, FileFault, IncomingError, RuleStop
from incoming_pipeline.model.names import printable

_DOING = ("claimed", "validated", "loaded", "archived")


def clock(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def retry(name: str) -> str:
    return f"incoming retry {name}"


def _or_skip(name: str) -> str:
    return f'Or set it aside: incoming skip {name} --reason "..."'


def cause(claim: Claim, error: BaseException) -> str:
    if isinstance(error, IncomingError):
        named = any(delivery.name in str(error) for delivery in claim.deliveries)
        return str(error) if named else f"{claim.names}: {error}"
    doing = _DOING[claim.done]
    if isinstance(error, OSError):
        return f"{claim.names} could not be {doing}: {error}"
    if isinstance(error, Exception):
        return f"{claim.names} could not be {doing}: {type(error).__name__}: {error}"
    return _cut_short(claim, "was interrupted")


def failed(name: str, claim: Claim, error: BaseException, rejects: Sequence[Path]) -> str:
    lines = [f"{name} is blocked: {cause(claim, error)}"]
    lines += [f"All the rejects are in {path}" for path in rejects]
    if claim.done >= Step.LOAD:
        lines += [f"It has committed. Fix the cause, then archive it: {retry(name)}"]
    elif isinstance(error, CommittedMidway):
        lines += [_after_midway(name)]
    elif isinstance(error, RuleStop):
        lines += [f"To load it all the same, run: {retry(name)} --force", _or_skip(name)]
    elif isinstance(error, FileFault):
        lines += [
            f"Nothing of it has loaded. Change the feed's settings, then run: {retry(name)}",
            f"Or load a corrected file: {retry(name)} --with FILE",
            _or_skip(name),
        ]
    else:
        lines += [f"Fix the cause, then run: {retry(name)}", _or_skip(name)]
    return "\n".join(lines)


def midway(name: str, claim: Claim) -> str:
    return (
        f"{name} is blocked: SQL committed midway through the load of {claim.names}.\n"
        f"{_after_midway(name)}"
    )


def _after_midway(name: str) -> str:
    return (
        "Part of the load may be in the database. Take the COMMIT out of the SQL and check the "
        f"tables, then run: {retry(name)} --force\n{_or_skip(name)}"
    )


def _cut_short(claim: Claim, what_happened: str) -> str:
    return f"the load of {claim.names} {what_happened}."


def interrupted(name: str, claim: Claim, what_happened: str) -> str:
    return (
        f"{name} is blocked: {_cut_short(claim, what_happened)}\n"
        f"The ledger knows whether it committed. To finish it, once, run: {retry(name)}"
    )


def unclaimed(name: str, paths: Sequence[Path]) -> str:
    return (
        f"{name} is blocked: {printable(str(paths[0]))} was left there with no record of a claim.\n"
        f"To archive it if it has committed, and else put it back in Input, run: {retry(name)}\n"
        f"{_or_skip(name)}"
    )


def changed_after_commit(group: FeedGroup, changed: Sequence[Delivery]) -> str:
    # Undoing one member of a set undoes them all.
    shown = changed[:1] if group.is_declared else changed
    return "\n".join(_changed_after_commit(group, delivery) for delivery in shown)


def _changed_after_commit(group: FeedGroup, delivery: Delivery) -> str:
    name, again = group.name, f"deliver the whole file, and run: {retry(group.name)}"
    if delivery.outcome != "loaded":
        return (
            f"{name} is blocked: {delivery.name} changed after it was recorded as "
            f"{delivery.outcome}. It is now Error/{delivery.error_name}.\nTo load it, {again}"
        )
    can_undo = all(mode_of(feed).can_undo for feed in group.feeds)
    remove = f"undo {name} {delivery.id}" if can_undo else f"replay {name} --without {delivery.id}"
    return (
        f"{name} is blocked: {delivery.name} changed after it had loaded, so the table holds only "
        f"what it had before. It is now Error/{delivery.error_name}.\n"
        f"To undo that load, run: incoming {remove}\n"
        f"Then {again}"
    )


def set_aside(name: str, claim: Claim, error: FileFault, paths: Sequence[Path]) -> str:
    return "\n".join(
        [
            f"{name} set a file aside: {cause(claim, error)}",
            *(f"See {path}" for path in paths),
            f"To load a corrected file, run: incoming deliver {name} FILE",
        ]
    )
