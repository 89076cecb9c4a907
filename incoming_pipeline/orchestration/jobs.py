"""A lane's jobs: load, retry, skip and, for raw landing, process."""

from collections.abc import Callable, Iterator
from typing import Any

import dagster as dg

from incoming_pipeline.config import Lane
from incoming_pipeline.model.delivery import STEPS
from incoming_pipeline.model.errors import ConfigError, FeedBlocked
from incoming_pipeline.orchestration.followers import followers, load_one
from incoming_pipeline.orchestration.names import RESOURCE, asset_key, run_tags
from incoming_pipeline.orchestration.resources import Turns, as_failure, duckdb_connection

Action = Callable[[dg.OpExecutionContext, Turns, Lane], Iterator[Any]]


def load_job(lane: Lane) -> Any:
    return dg.define_asset_job(
        f"{lane.name}_job",
        selection=[asset_key(feed.name, step) for feed in lane.feeds for step in STEPS],
        description="Claim, validate, load and archive one delivery.",
        executor_def=dg.in_process_executor,
        run_tags=run_tags(lane.name),
    )


def retry_job(lane: Lane) -> dg.JobDefinition:
    about = "Load a file that a seen-before or order rule stopped."
    settings = {"force": dg.Field(bool, default_value=False, description=about)}
    return _job(lane, "retry", "Unblock the feed and go on loading.", _retry, settings)


def skip_job(lane: Lane) -> dg.JobDefinition:
    instead = {"missing": "Instead, give up on this date or number, whose file will never come."}
    if lane.feeds[0].process:
        instead["file"] = "Instead, run no process rule on this landed file."
    settings = {"reason": dg.Field(str, description="Why, for the ledger.")} | {
        name: dg.Field(str, is_required=False, description=about) for name, about in instead.items()
    }
    return _job(lane, "skip", "Set the blocking file aside and unblock the feed.", _skip, settings)


def process_job(lane: Lane) -> dg.JobDefinition:
    return _job(lane, "process", "Run the process rules on the landed files.", _process, {})


def _job(
    lane: Lane, verb: str, about: str, action: Action, settings: dict[str, Any]
) -> dg.JobDefinition:
    @dg.op(
        name=f"{lane.name}__{verb}",
        config_schema=settings,
        required_resource_keys={RESOURCE},
        out={},
    )
    def op(context: dg.OpExecutionContext) -> Iterator[Any]:
        turns = getattr(context.resources, RESOURCE)
        with as_failure(turns.project, lane):
            yield from action(context, turns, lane)

    return dg.GraphDefinition(f"{lane.name}_{verb}", node_defs=[op]).to_job(
        description=about, executor_def=dg.in_process_executor, run_tags=run_tags(lane.name)
    )


def _retry(context: dg.OpExecutionContext, turns: Turns, lane: Lane) -> Iterator[Any]:
    from incoming_pipeline.runner.recovery import retry

    retry(turns.project, lane.name, force=context.op_config["force"])
    turn = turns.of(lane, context.run_id)
    if key := turn.next_key():
        yield from load_one(context.instance, turn, key)
        yield from followers(context.instance, turn)


def _skip(context: dg.OpExecutionContext, turns: Turns, lane: Lane) -> Iterator[Any]:
    from incoming_pipeline.runner.missing import skip_missing
    from incoming_pipeline.runner.recovery import skip
    from incoming_pipeline.runner.rules import skip_rule

    reason, missing, file = map(context.op_config.get, ("reason", "missing", "file"))
    if missing and file:
        raise ConfigError("Give missing or file, not both.")
    if file:
        lines = [skip_rule(lane, file, reason)]
    elif missing:
        lines = skip_missing(turns.project, lane.name, missing, reason)
    else:
        lines = skip(turns.project, lane.name, reason)
    for line in lines:
        context.log.info(line)
    yield from ()


def _process(context: dg.OpExecutionContext, turns: Turns, lane: Lane) -> Iterator[Any]:
    from incoming_pipeline.runner.rules import run_rules

    done, left = run_rules(turns.project, lane, context.run_id, duckdb_connection)
    for name in done:
        context.log.info(f"{name}: processed")
        if turns.observer:
            turns.observer.processed(lane, name)
    if left.failed:
        raise FeedBlocked("\n".join(left.failed.values()))
    yield from ()
