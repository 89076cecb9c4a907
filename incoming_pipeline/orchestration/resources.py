"""What a run holds from its first step to its last."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dagster as dg

from incoming_pipeline.config import Lane, Project
from incoming_pipeline.model.errors import FeedBlocked, IncomingError
from incoming_pipeline.runner import logs

if TYPE_CHECKING:
    from incoming_pipeline.runner.turn import Observer, Turn


@contextmanager
def duckdb_connection(path: Path, config: dict[str, Any]) -> Iterator[Any]:
    from dagster_duckdb import DuckDBResource

    resource = DuckDBResource(database=str(path), connection_config=config)
    with resource.get_connection() as connection:
        try:
            yield connection
        finally:
            # The resource leaves it open when the body raises.
            connection.close()


class Turns:
    """Keeps a lane's lock between steps, so that a kill between two is seen as an interruption."""

    def __init__(
        self, project: Project, held: "Turn | None" = None, observer: "Observer | None" = None
    ) -> None:
        self.project, self.observer = project, observer
        self._turns = {held.lane.name: held} if held else {}
        self._stack = ExitStack()

    def of(self, lane: Lane, run_id: str) -> "Turn":
        from incoming_pipeline.runner.turn import take_turn

        if lane.name not in self._turns:
            self._turns[lane.name] = self._stack.enter_context(take_turn(self.project, lane))
        turn = self._turns[lane.name]
        turn.run_id, turn.link.duckdb_factory = run_id, duckdb_connection
        return turn

    def close(self) -> None:
        self._stack.close()


def turns_resource(project: Project) -> dg.ResourceDefinition:
    @dg.resource(description="The feed's lock and its database connection.")
    def turns() -> Iterator[Turns]:
        logs.configure(project, logging.INFO)
        held = Turns(project)
        try:
            yield held
        finally:
            held.close()

    return turns


def ways_out(lane: Lane) -> str:
    return (
        f"In the UI, re-executing does not unblock: launch the job {lane.name}_retry, "
        f"or {lane.name}_skip."
    )


@contextmanager
def as_failure(project: Project, lane: Lane) -> Iterator[None]:
    """Gives Dagster the message and no chain of causes, which may quote a password."""
    try:
        yield
        return
    except FeedBlocked as error:
        description = f"{error}\n{ways_out(lane)}"
    except IncomingError as error:
        description = str(error)
    except Exception as error:
        description = "".join(traceback.format_exception(error))
        if project.redact(description) == description:
            raise
    raise dg.Failure(description=project.redact(description), allow_retries=False) from None
