"""Runs from the command line, through the same jobs and into the same history as the daemon's."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING

import dagster as dg
from dagster._core.instance.ref import InstanceRef

from incoming_pipeline.config import Lane, Project
from incoming_pipeline.folders import lock
from incoming_pipeline.folders.lane import LaneFolders
from incoming_pipeline.folders.memory import Rules
from incoming_pipeline.model.errors import FeedBlocked, IncomingError
from incoming_pipeline.orchestration.build import loading_definitions
from incoming_pipeline.orchestration.event_log import keep_connections
from incoming_pipeline.orchestration.home import dagster_home
from incoming_pipeline.orchestration.names import FOLLOWERS_TAG, RESOURCE
from incoming_pipeline.orchestration.partitions import add_partition
from incoming_pipeline.orchestration.resources import Turns
from incoming_pipeline.orchestration.runs import free_dead_runs, place_runs

if TYPE_CHECKING:
    from incoming_pipeline.runner.turn import Observer, Turn

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def _instance_for_threads(home: Path) -> dg.DagsterInstance:
    """An instance whose runs leave alone what threads share: logging's set-up and the terminal."""
    no_capture = {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    }
    reference = InstanceRef.from_dir(str(home), overrides={"compute_logs": no_capture})
    instance = dg.DagsterInstance.from_ref(reference)
    # Each run would call dictConfig, which closes every handler and deadlocks with other runs.
    configured = instance.get_python_log_dagster_handler_config()
    handlers = instance.get_yaml_python_handlers() if configured else []
    instance.get_yaml_python_handlers = lambda: handlers  # type: ignore[method-assign]
    place_runs(instance)
    keep_connections(instance)
    return instance


class DagsterLauncher:
    def __init__(self, project: Project, observer: "Observer | None" = None) -> None:
        self._project, self._observer = project, observer
        self._building = threading.Lock()
        home = dagster_home(project)
        # Two processes that create Dagster's tables at once can both fail.
        with lock.hold(home / "instance.lock"):
            self._instance = _instance_for_threads(home)
            free_dead_runs(self._instance, project)

    def load(self, turn: "Turn", key: str) -> None:
        add_partition(self._instance, turn.lane, key)
        problem = self._execute(turn.lane, "job", Turns(self._project, turn), key, turn.run_id)
        turn.catch_up()
        if problem and not turn.error:
            turn.error = IncomingError(f"{turn.lane.name}: {problem}")
            turn.abandon(turn.error)

    def process(self, lane: Lane) -> None:
        if problem := self._execute(lane, "process", Turns(self._project, observer=self._observer)):
            failed = Rules.read(LaneFolders(lane).state) or Rules()
            raise (FeedBlocked if failed.failed else IncomingError)(problem)

    def _execute(
        self, lane: Lane, verb: str, turns: Turns, key: str | None = None, run_id: str | None = None
    ) -> str | None:
        """What went wrong, if anything did."""
        with self._building:
            resources = {RESOURCE: dg.ResourceDefinition.hardcoded_resource(turns)}
            definitions = dg.Definitions(**loading_definitions(lane), resources=resources)
            job = definitions.resolve_job_def(f"{lane.name}_{verb}")
        result = job.execute_in_process(
            run_config=_QUIET,
            instance=self._instance,
            partition_key=key,
            run_id=run_id,
            tags={FOLLOWERS_TAG: "true"},
            raise_on_error=False,
        )
        for event in result.get_step_failure_events():
            data = event.step_failure_data
            if data.user_failure_data:
                return data.user_failure_data.description
            return self._project.redact(
                data.error.to_string() if data.error else str(event.message)
            )
        return None if result.success else f"run {result.run_id} failed"
