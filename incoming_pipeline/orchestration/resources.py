"""What a run holds from its first step to its last."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import dagster as dg

from incoming_pipeline.commands.load import Loader, loading
from incoming_pipeline.config import FeedGroup, Project
from incoming_pipeline.config.secrets import redact
from incoming_pipeline.delivery.driver import Observer
from incoming_pipeline.model.errors import FeedBlocked, IncomingError
from incoming_pipeline.orchestration.duckdb import duckdb_connection
from incoming_pipeline.orchestration.wording import ways_out
from incoming_pipeline.reporting import logs
from incoming_pipeline.status.bursts import send_raised_alerts

_FROM_THE_DAEMON = ("dagster/sensor_name", "dagster/schedule_name")


class Loaders:
    """Keeps a feed's lock between steps, so that a kill between two is seen as an interruption."""

    def __init__(
        self, project: Project, held: Loader | None = None, observer: Observer | None = None
    ) -> None:
        self.project, self.observer = project, observer
        self._loaders = {held.group.name: held} if held else {}
        self._stack = ExitStack()

    def of(self, group: FeedGroup, run_id: str) -> Loader:
        if group.name not in self._loaders:
            self._loaders[group.name] = self._stack.enter_context(loading(self.project, group))
        loader = self._loaders[group.name]
        loader.run_id = run_id
        loader.locked.connection.supply(duckdb_connection)
        return loader

    def held(self, group: FeedGroup) -> Loader | None:
        return self._loaders.get(group.name)

    def close(self) -> None:
        self._stack.close()


def loaders_resource(project: Project) -> dg.ResourceDefinition:
    @dg.resource(description="The feed's lock and its database connection.")
    def loaders(context: dg.InitResourceContext) -> Iterator[Loaders]:
        logs.configure(project, logging.INFO)
        held = Loaders(project)
        try:
            yield held
        finally:
            held.close()
            # Where the daemon is at work, its sensor sends the alerts of many runs together.
            if not (context.run and context.run.tags.keys() & _FROM_THE_DAEMON):
                send_raised_alerts(project)

    return loaders


@contextmanager
def as_failure(group: FeedGroup) -> Iterator[None]:
    """Gives Dagster the message and no chain of causes, which may quote a password."""
    try:
        yield
        return
    except FeedBlocked as error:
        description = f"{error}\n{ways_out(group)}"
    except IncomingError as error:
        description = str(error)
    except Exception as error:
        trace = "".join(traceback.format_exception(error))
        if (description := redact(trace)) == trace:
            raise
    raise dg.Failure(description=description, allow_retries=False) from None
