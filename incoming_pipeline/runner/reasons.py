"""Why a lane stopped, and what to type next."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from incoming_pipeline.model.delivery import Delivery, Flight, Step, printable
from incoming_pipeline.model.errors import CommittedMidway, FileFault, IncomingError, RuleStop

_DOING = ("claimed", "validated", "loaded", "archived")


def clock(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def retry(lane: str) -> str:
    return f"incoming retry {lane}"


def _or_skip(lane: str) -> str:
    return f'Or set it aside: incoming skip {lane} --reason "..."'


def cause(flight: Flight, error: BaseException) -> str:
    if isinstance(error, IncomingError):
        named = any(delivery.name in str(error) for delivery in flight.deliveries)
        return str(error) if named else f"{flight.names}: {error}"
    doing = _DOING[flight.done]
    if isinstance(error, OSError):
        return f"{flight.names} could not be {doing}: {error}"
    if isinstance(error, Exception):
        return f"{flight.names} could not be {doing}: {type(error).__name__}: {error}"
    return _cut_short(flight, "was interrupted")


def failed(lane: str, flight: Flight, error: BaseException, rejects: Sequence[Path]) -> str:
    lines = [f"{lane} is blocked: {cause(flight, error)}"]
    lines += [f"All the rejects are in {path}" for path in rejects]
    if flight.done >= Step.LOAD:
        lines += [f"It has committed. Fix the cause, then archive it: {retry(lane)}"]
    elif isinstance(error, CommittedMidway):
        lines += [_after_midway(lane)]
    elif isinstance(error, RuleStop):
        lines += [f"To load it all the same, run: {retry(lane)} --force", _or_skip(lane)]
    elif isinstance(error, FileFault):
        lines += [
            f"Nothing of it has loaded. Change the feed's settings, then run: {retry(lane)}",
            f"Or load a corrected file: {retry(lane)} --with FILE",
            _or_skip(lane),
        ]
    else:
        lines += [f"Fix the cause, then run: {retry(lane)}", _or_skip(lane)]
    return "\n".join(lines)


def midway(lane: str, flight: Flight) -> str:
    return (
        f"{lane} is blocked: SQL committed midway through the load of {flight.names}.\n"
        f"{_after_midway(lane)}"
    )


def _after_midway(lane: str) -> str:
    return (
        "Part of the load may be in the database. Take the COMMIT out of the SQL and check the "
        f"tables, then run: {retry(lane)} --force\n{_or_skip(lane)}"
    )


def _cut_short(flight: Flight, what_happened: str) -> str:
    return f"the load of {flight.names} {what_happened}."


def interrupted(lane: str, flight: Flight, what_happened: str) -> str:
    return (
        f"{lane} is blocked: {_cut_short(flight, what_happened)}\n"
        f"The ledger knows whether it committed. To finish it, once, run: {retry(lane)}"
    )


def strays(lane: str, paths: Sequence[Path]) -> str:
    return (
        f"{lane} is blocked: {printable(str(paths[0]))} was left there with no record of a claim.\n"
        f"To archive it if it has committed, and else put it back in Input, run: {retry(lane)}\n"
        f"{_or_skip(lane)}"
    )


def changed_after_commit(lane: str, delivery: Delivery, *, appends: bool) -> str:
    again = f"deliver the whole file, and run: {retry(lane)}"
    if delivery.outcome != "loaded":
        return (
            f"{lane} is blocked: {delivery.name} changed after it was recorded as "
            f"{delivery.outcome}. It is now Error/{delivery.error_name}.\nTo load it, {again}"
        )
    remove = f"undo {lane} {delivery.id}" if appends else f"replay {lane} --without {delivery.id}"
    return (
        f"{lane} is blocked: {delivery.name} changed after it had loaded, so the table holds only "
        f"what it had before. It is now Error/{delivery.error_name}.\n"
        f"To undo that load, run: incoming {remove}\n"
        f"Then {again}"
    )


def set_aside(lane: str, flight: Flight, error: FileFault, paths: Sequence[Path]) -> str:
    return "\n".join(
        [
            f"{lane} set a file aside: {cause(flight, error)}",
            *(f"See {path}" for path in paths),
            f"To load a corrected file, run: incoming deliver {lane} FILE",
        ]
    )
