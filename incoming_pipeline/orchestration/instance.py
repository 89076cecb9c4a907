"""The Dagster instance of `incoming run`, whose runs are threads of one process."""

import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import dagster as dg
import yaml

# Private: the defaults that an `instance_class` must give, and the only way to say which code
# location an in-process run belongs to.
from dagster._core.instance.ref import InstanceRef
from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteJobOrigin,
    RemoteRepositoryOrigin,
)

from incoming_pipeline.orchestration.event_log import QuickEventLog
from incoming_pipeline.orchestration.home import LOCATION

# Capturing a run's output would take the terminal, which the threads share.
_NO_CAPTURE = {
    "module": "dagster._core.storage.noop_compute_log_manager",
    "class": "NoOpComputeLogManager",
}


class CommandLineInstance(dg.DagsterInstance):
    """Dagster makes it, by the setting `instance_class`."""

    @classmethod
    def config_schema(cls) -> dict[str, Any]:
        return {}

    config_defaults = staticmethod(InstanceRef.config_defaults)

    def get_yaml_python_handlers(self) -> Sequence[logging.Handler]:
        # Each run would call dictConfig, which closes every handler and deadlocks with other runs.
        return self._handlers

    @cached_property
    def _handlers(self) -> Sequence[logging.Handler]:
        configured = self.get_python_log_dagster_handler_config()
        return super().get_yaml_python_handlers() if configured else []

    def create_run_for_job(self, job_def: dg.JobDefinition, **options: Any) -> dg.DagsterRun:  # type: ignore[override]
        """With the UI's code location, since it can re-execute no run that lacks one."""
        location = RegisteredCodeLocationOrigin(LOCATION)
        repository = RemoteRepositoryOrigin(location, "__repository__")
        options["remote_job_origin"] = RemoteJobOrigin(repository, job_def.name)
        options["asset_selection"] = options.get("asset_selection") or None
        return super().create_run_for_job(job_def, **options)


def open_instance(home: Path) -> dg.DagsterInstance:
    """As its dagster.yaml describes it, which is left as it is."""
    overrides = {"compute_logs": _NO_CAPTURE}
    if "instance_class" not in (yaml.safe_load((home / "dagster.yaml").read_bytes()) or {}):
        overrides["instance_class"] = {"module": __name__, "class": CommandLineInstance.__name__}
    instance = dg.DagsterInstance.local_temp(str(home), overrides)
    if isinstance(instance, CommandLineInstance):
        instance.get_yaml_python_handlers()
    if isinstance(instance.event_log_storage, QuickEventLog):
        instance.event_log_storage.keep_connections()
    return instance
