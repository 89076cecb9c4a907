"""The one factory that every feed passes through."""

import gc
import logging
import warnings
from pathlib import Path
from typing import Any

import dagster as dg

from incoming_pipeline.config import Lane, Project, find_config, load_project
from incoming_pipeline.orchestration import jobs
from incoming_pipeline.orchestration.assets import lane_assets
from incoming_pipeline.orchestration.checks import on_time_check
from incoming_pipeline.orchestration.guards import guard_sensors
from incoming_pipeline.orchestration.names import RESOURCE
from incoming_pipeline.orchestration.resources import turns_resource
from incoming_pipeline.orchestration.sensors import (
    lane_schedule,
    lane_sensor,
    needs_watcher,
    watcher,
)
from incoming_pipeline.runner import logs


def build_definitions(config: str | Path | None = None) -> dg.Definitions:
    """The assets, jobs, sensors and schedules of a feeds.yaml, to merge with your own."""
    project = load_project(find_config(Path(config) if config else None))
    logs.configure(project, logging.INFO)
    # Dagster warns of its own call, as it binds resources to a sensor's jobs.
    warnings.filterwarnings("ignore", "Parameter `owners` of initializer `SensorDefinition")
    parts = {name: loading_definitions(lane) for name, lane in project.lanes.items()}
    sensors = guard_sensors(project)
    if needs_watcher(project):
        sensors.append(watcher(project, [job for part in parts.values() for job in part["jobs"]]))
    return dg.Definitions.merge(
        *(_lane_definitions(project, lane, parts[name]) for name, lane in project.lanes.items()),
        dg.Definitions(sensors=sensors, resources={RESOURCE: turns_resource(project)}),
    )


def standalone_definitions(config: Path) -> dg.Definitions:
    # Every run builds these first and keeps them, and the collector would take a third of the time.
    gc.disable()
    try:
        feeds = build_definitions(config)
    finally:
        gc.freeze()
        gc.enable()
    return dg.Definitions.merge(feeds, dg.Definitions(executor=dg.in_process_executor))


def loading_definitions(lane: Lane) -> dict[str, Any]:
    """What it takes to run a lane's files, from the daemon or from `incoming run`."""
    return {
        "assets": lane_assets(lane),
        "asset_checks": [on_time_check(lane, feed) for feed in lane.feeds if feed.expect],
        "jobs": [jobs.load_job(lane), *([jobs.process_job(lane)] if lane.feeds[0].process else [])],
    }


def _lane_definitions(project: Project, lane: Lane, parts: dict[str, Any]) -> dg.Definitions:
    sensed = parts.pop("jobs")
    return dg.Definitions(
        **parts,
        jobs=[*sensed, jobs.retry_job(lane), jobs.skip_job(lane)],
        sensors=[lane_sensor(project, lane, sensed)],
        schedules=[lane_schedule(project, lane, sensed[0])] if lane.schedule else [],
    )
