"""Addresses in the Dagster UI, under the host name by which the browser reached the board."""

from urllib.parse import quote, urlencode

from incoming_pipeline.orchestration.home import LOCATION
from incoming_pipeline.status.report import FeedReport


class DagsterLinks:
    def __init__(self, host: str, port: int) -> None:
        self.home = f"//[{host}]:{port}" if ":" in host else f"//{host}:{port}"

    def assets(self, feed: FeedReport) -> str:
        return f"{self.home}/locations/{LOCATION}/asset-groups/{feed.name}"

    def latest_run(self, feed: FeedReport) -> str:
        """The list of its runs, if the latest is not known."""
        if feed.run_id:
            return f"{self.home}/runs/{quote(feed.run_id, safe='')}"
        return f"{self._job(feed, 'job')}/runs"

    def launchpad(self, feed: FeedReport, verb: str) -> str:
        """Of the retry or skip job. It names the delivery, so a late click acts on no other."""
        launchpad = f"{self._job(feed, verb)}/playground"
        if feed.stopped_at is None:
            return launchpad
        config = (
            f"ops:\n  {feed.group or feed.name}__{verb}:\n    config:\n"
            f"      delivery: {feed.stopped_at}\n"
        ) + ('      reason: ""\n' if verb == "skip" else "")
        return f"{launchpad}/setup?{urlencode({'config': config}, quote_via=quote)}"

    def _job(self, feed: FeedReport, ending: str) -> str:
        return f"{self.home}/locations/{LOCATION}/jobs/{feed.group or feed.name}_{ending}"
