"""What waits at a feed's origin, as its last listing found."""

from incoming_pipeline.config import Feed, FeedGroup
from incoming_pipeline.delivery.messages import pass_over_advice
from incoming_pipeline.folders import lock
from incoming_pipeline.folders.origin_notes import OriginState, fetch_lock
from incoming_pipeline.model.names import clock


def is_fetching(group: FeedGroup) -> bool:
    for feed in group.feeds:
        with lock.is_held(fetch_lock(feed)) as held:
            if held:
                return True
    return False


def waiting_at_origins(group: FeedGroup) -> dict[str, str]:
    """For each member that has files there, what they wait for."""
    states = [(feed, OriginState.of(feed)) for feed in group.feeds if feed.fetch]
    return {feed.name: _reason(group, feed, state) for feed, state in states if state.waiting}


def _reason(group: FeedGroup, feed: Feed, state: OriginState) -> str:
    if state.copying and is_fetching(group):
        return f"Fetching {state.copying}."
    waiting = f"{state.waiting:,} file(s) wait at {feed.origin}"
    if not (state.waits_for and state.since and state.first):
        return f"{waiting}. To fetch and load them now, run: incoming run {group.name}"
    return (
        f"{waiting} since {clock(state.since)}, for {state.waits_for}.\n"
        f"{pass_over_advice(feed.name, state.first)}"
    )
