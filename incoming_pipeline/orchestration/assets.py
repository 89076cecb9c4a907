"""A lane's four steps, as four assets for each of its feeds."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import dagster as dg

from incoming_pipeline.config import Feed, Lane
from incoming_pipeline.folders.memory import Due
from incoming_pipeline.model.delivery import STEPS, Step
from incoming_pipeline.model.errors import IncomingError, Refused
from incoming_pipeline.orchestration import checks, metadata
from incoming_pipeline.orchestration.followers import followers
from incoming_pipeline.orchestration.names import FEED_TAG, FOLLOWERS_TAG, RESOURCE, asset_key
from incoming_pipeline.orchestration.partitions import (
    add_partition,
    partitions_of,
    prune_partitions,
)
from incoming_pipeline.orchestration.resources import as_failure
from incoming_pipeline.runner.backlog import upcoming

if TYPE_CHECKING:
    from incoming_pipeline.runner.turn import Turn


def lane_assets(lane: Lane) -> list[dg.AssetsDefinition]:
    partitions = partitions_of(lane)
    return [_step_asset(lane, step, partitions) for step in STEPS]


def _op_name(lane: Lane, step: Step) -> str:
    return f"{lane.name}__{step.name.lower()}"


def _spec(lane: Lane, feed: Feed, step: Step) -> dg.AssetSpec:
    # No member's table loads until all of the group has been validated.
    sources = lane.feeds if step is Step.LOAD else () if step is Step.CLAIM else (feed,)
    kind = {
        Step.CLAIM: "excel" if feed.format.type_of(feed.pattern) == "xlsx" else "file",
        Step.VALIDATE: "pandera",
        Step.LOAD: lane.database.backend.replace("postgresql", "postgres"),
        Step.ARCHIVE: "file",
    }[step]
    table = {"dagster/table_name": feed.table_name} if step is Step.LOAD else {}
    return dg.AssetSpec(
        asset_key(feed.name, step),
        deps=[asset_key(source.name, Step(step - 1)) for source in sources],
        description=metadata.description(feed, step),
        group_name=feed.name,
        kinds={kind},
        metadata=metadata.column_schema(feed.columns, step) | table,
        skippable=True,
    )


def _step_asset(
    lane: Lane, step: Step, partitions: dg.PartitionsDefinition[str]
) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=_op_name(lane, step),
        specs=[_spec(lane, feed, step) for feed in lane.feeds],
        check_specs=[checks.valid_spec(feed) for feed in lane.feeds if step is Step.VALIDATE],
        partitions_def=partitions,
        required_resource_keys={RESOURCE},
        can_subset=True,
    )
    def asset(context: dg.AssetExecutionContext) -> Iterator[Any]:
        turns = getattr(context.resources, RESOURCE)
        with as_failure(turns.project, lane):
            if not context.has_partition_key:
                raise Refused(
                    f"{lane.name} takes one delivery at a time, and checks it as it loads. "
                    "Materialize a partition, or try a file with: incoming check FEED FILE"
                )
            turn = turns.of(lane, context.run.run_id)
            turn.takes_every_step = _reaches_load(context.run, lane)
            yield from _materialize(context, turn, step)
            if FEED_TAG not in context.run.tags:
                # The run's next step may be a user's own, which opens the same DuckDB file.
                turn.link.close()

    return asset


def _reaches_load(run: dg.DagsterRun, lane: Lane) -> bool:
    """Whether this process goes on to the load step. Only a lane's own jobs are sure to."""
    steps, assets = run.step_keys_to_execute, run.asset_selection
    return (
        FEED_TAG in run.tags
        and (not steps or _op_name(lane, Step.LOAD) in steps)
        and (not assets or any(asset_key(feed.name, Step.LOAD) in assets for feed in lane.feeds))
    )


def _materialize(context: dg.AssetExecutionContext, turn: "Turn", step: Step) -> Iterator[Any]:
    key = context.partition_key
    if step is Step.CLAIM:
        add_partition(context.instance, turn.lane, key)
        if "dagster/schedule_name" in context.run.tags:
            Due().write(turn.folders.state)
    try:
        work = turn.advance(step, key)
    except IncomingError as error:
        if step is Step.VALIDATE:
            yield from _check_results(context, turn, str(error))
        raise
    if work is None:
        context.log.info(f"{key} had finished already, so nothing loads. See: incoming status")
        return
    for delivery in work.flight.deliveries:
        asset, facts = (
            asset_key(delivery.feed, step),
            metadata.materialization(work, delivery, step),
        )
        if asset in context.selected_asset_keys:
            yield dg.MaterializeResult(asset_key=asset, metadata=facts)
        else:
            # A group moves as one, whichever of its members were selected.
            yield dg.AssetMaterialization(asset, metadata=facts, partition=key)
    yield from _check_results(context, turn)
    if step is Step.ARCHIVE:
        if FOLLOWERS_TAG in context.run.tags:
            yield from followers(context.instance, turn)
        if (
            turn.lane.schedule
            and not turn.folders.flight()
            and not upcoming(turn.project, turn.lane)
        ):
            Due.clear(turn.folders.state)
        prune_partitions(context.instance, turn.lane)


def _check_results(
    context: dg.AssetExecutionContext, turn: "Turn", reason: str | None = None
) -> Iterator[dg.AssetCheckResult]:
    selected = {check.asset_key for check in context.selected_asset_check_keys}
    if turn.work:
        for delivery in turn.work.flight.deliveries:
            if asset_key(delivery.feed, Step.VALIDATE) in selected:
                yield dg.AssetCheckResult(**checks.valid(turn.work, delivery, reason))
