"""The keys and tags by which Dagster knows a lane."""

import dagster as dg

from incoming_pipeline.model.delivery import Step

RESOURCE = "incoming"
FEED_TAG = "incoming/feed"
FOLLOWERS_TAG = "incoming/followers"
PARTITION_TAG = "dagster/partition"

_ASSETS = {
    Step.CLAIM: "claimed_file",
    Step.VALIDATE: "validated_frame",
    Step.LOAD: "loaded_table",
    Step.ARCHIVE: "archived_file",
}


def asset_key(feed: str, step: Step) -> dg.AssetKey:
    return dg.AssetKey([feed, _ASSETS[step]])


def partitions_name(lane: str) -> str:
    return f"{lane}_deliveries"


def run_tags(lane: str) -> dict[str, str]:
    # Dagster must not try a failed load again by itself: that takes a person.
    return {FEED_TAG: lane, "dagster/max_retries": "0"}
