"""A feed's or group's jobs: load, retry, skip and, for raw landing, process."""

from collections.abc import Callable, Iterator
from typing import Any

import dagster as dg

from incoming_pipeline.commands.process import run_rules, skip_rule
from incoming_pipeline.commands.retry import retry
from incoming_pipeline.commands.skip import skip
from incoming_pipeline.commands.skip_missing import skip_missing
from incoming_pipeline.config import FeedGroup
from incoming_pipeline.delivery.states import STEPS
from incoming_pipeline.model.errors import ConfigError, FeedBlocked
from incoming_pipeline.orchestration.backlog import load_waiting
from incoming_pipeline.orchestration.names import RESOURCE, asset_key, run_tags
from incoming_pipeline.orchestration.resources import Loaders, as_failure, duckdb_connection

Action = Callable[[dg.OpExecutionContext, Loaders, FeedGroup], Iterator[Any]]


def load_job(group: FeedGroup) -> Any:
    return dg.define_asset_job(
        f"{group.name}_job",
        selection=[asset_key(feed.name, step) for feed in group.feeds for step in STEPS],
        description="Claim, validate, load and archive one delivery.",
        executor_def=dg.in_process_executor,
        run_tags=run_tags(group.name),
    )


def retry_job(group: FeedGroup) -> dg.JobDefinition:
    about = "Load a file that a seen-before or order rule stopped."
    settings = {"force": dg.Field(bool, default_value=False, description=about)}
    return _job(group, "retry", "Unblock the feed and go on loading.", _retry, settings)


def skip_job(group: FeedGroup) -> dg.JobDefinition:
    instead = {"missing": "Instead, give up on this date or number, whose file will never come."}
    if group.feeds[0].process:
        instead["file"] = "Instead, run no process rule on this landed file."
    settings = {"reason": dg.Field(str, description="Why, for the ledger.")} | {
        name: dg.Field(str, is_required=False, description=about) for name, about in instead.items()
    }
    return _job(group, "skip", "Set the blocking file aside and unblock the feed.", _skip, settings)


def process_job(group: FeedGroup) -> dg.JobDefinition:
    return _job(group, "process", "Run the process rules on the landed files.", _process, {})


def _job(
    group: FeedGroup, verb: str, about: str, action: Action, settings: dict[str, Any]
) -> dg.JobDefinition:
    @dg.op(
        name=f"{group.name}__{verb}",
        config_schema=settings,
        required_resource_keys={RESOURCE},
        out={},
    )
    def op(context: dg.OpExecutionContext) -> Iterator[Any]:
        loaders = getattr(context.resources, RESOURCE)
        with as_failure(loaders.project, group):
            yield from action(context, loaders, group)

    return dg.GraphDefinition(f"{group.name}_{verb}", node_defs=[op]).to_job(
        description=about, executor_def=dg.in_process_executor, run_tags=run_tags(group.name)
    )


def _retry(context: dg.OpExecutionContext, loaders: Loaders, group: FeedGroup) -> Iterator[Any]:
    force = context.op_config["force"]
    retry(loaders.project, group.name, force=force, duckdb_factory=duckdb_connection)
    yield from load_waiting(context.instance, loaders.of(group, context.run_id))


def _skip(context: dg.OpExecutionContext, loaders: Loaders, group: FeedGroup) -> Iterator[Any]:
    reason, missing, file = map(context.op_config.get, ("reason", "missing", "file"))
    if missing and file:
        raise ConfigError("Give missing or file, not both.")
    if file:
        lines = [skip_rule(group, file, reason, duckdb_connection)]
    elif missing:
        lines = skip_missing(
            loaders.project, group.name, missing, reason, duckdb_factory=duckdb_connection
        )
    else:
        lines = skip(loaders.project, group.name, reason, duckdb_factory=duckdb_connection)
    for line in lines:
        context.log.info(line)
    yield from ()


def _process(context: dg.OpExecutionContext, loaders: Loaders, group: FeedGroup) -> Iterator[Any]:
    done, left = run_rules(loaders.project, group, context.run_id, duckdb_connection)
    for name in done:
        context.log.info(f"{name}: processed")
        if loaders.observer:
            loaders.observer.processed(group, name)
    if left.failed:
        raise FeedBlocked("\n".join(left.failed.values()))
    yield from ()
