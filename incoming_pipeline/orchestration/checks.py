"""The asset checks: `valid` for every feed, and `on_time` for those with deadlines."""

from datetime import UTC, datetime
from typing import Any

import dagster as dg

from incoming_pipeline.config import Feed, FeedGroup
from incoming_pipeline.delivery.states import Delivery, Step
from incoming_pipeline.delivery.work import Work
from incoming_pipeline.orchestration import metadata
from incoming_pipeline.orchestration.names import asset_key
from incoming_pipeline.status.deadlines import missed_deadline, overdue_reason


def valid_spec(feed: Feed) -> dg.AssetCheckSpec:
    return dg.AssetCheckSpec(
        "valid",
        asset=asset_key(feed.name, Step.VALIDATE),
        description="Every record has one exact reading. Rejects within the limit are a warning.",
    )


def valid(work: Work, delivery: Delivery, reason: str | None = None) -> dict[str, Any]:
    """The fields that a check's result and its evaluation share."""
    at_fault = {id for id, staged in work.staged.items() if staged.fault}
    if at_fault and delivery.id in work.staged.keys() - at_fault:
        reason = None
    return {
        "asset_key": asset_key(delivery.feed, Step.VALIDATE),
        "check_name": "valid",
        "passed": not reason and not delivery.counts.rejected,
        "severity": dg.AssetCheckSeverity.ERROR if reason else dg.AssetCheckSeverity.WARN,
        "metadata": metadata.validation(work, delivery, reason),
    }


def on_time(group: FeedGroup, feed: Feed, missed: datetime | None) -> dict[str, Any]:
    return {
        "asset_key": asset_key(feed.name, Step.LOAD),
        "check_name": "on_time",
        "passed": missed is None,
        "metadata": {"reason": overdue_reason(feed, group.name, missed)} if missed else {},
    }


def on_time_check(group: FeedGroup, feed: Feed) -> dg.AssetChecksDefinition:
    @dg.asset_check(
        asset=asset_key(feed.name, Step.LOAD),
        additional_deps=[asset_key(feed.name, Step.ARCHIVE)],
        name="on_time",
        description=(
            f"A file has loaded for each deadline of {metadata.as_markdown(feed.expect or '')}."
        ),
    )
    def check() -> dg.AssetCheckResult:
        return dg.AssetCheckResult(**on_time(group, feed, missed_deadline(feed, datetime.now(UTC))))

    return check
