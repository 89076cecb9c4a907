"""The feeds as a component of a `dg` project."""

import dagster as dg
from pydantic import Field

from incoming_pipeline.config.loader import CONFIG_NAME
from incoming_pipeline.orchestration.build import build_definitions


class IncomingComponent(dg.Component, dg.Model, dg.Resolvable):
    """The assets, jobs, sensors and schedules of a feeds.yaml."""

    config: str = Field(
        default=CONFIG_NAME,
        description="The path of feeds.yaml, from the component's folder or the project's root.",
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        beside = context.path / self.config
        return build_definitions(beside if beside.exists() else context.project_root / self.config)
