"""The faults of the configuration that can be found before a file is claimed."""

from incoming_pipeline.config import Feed, Lane
from incoming_pipeline.config.plugins import resolve
from incoming_pipeline.databases import Database


def preflight(lane: Lane, database: Database) -> None:
    for feed in lane.feeds:
        import_plugins(feed)
        if not feed.handler and not feed.columns:
            from incoming_pipeline.steps.stage import target_of

            target_of(feed, database)


def import_plugins(feed: Feed) -> None:
    for reference in filter(None, (feed.transform, feed.checks, feed.handler)):
        resolve(reference, feed.root)
