"""Recording that a feed cannot start a load, and announcing it once it has lasted."""

import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from incoming_pipeline.config import FeedGroup, Project
from incoming_pipeline.delivery import messages
from incoming_pipeline.folders.group import GroupFolders
from incoming_pipeline.folders.notes import Stall, StallSource
from incoming_pipeline.model.names import clock
from incoming_pipeline.reporting.alerts import alert
from incoming_pipeline.reporting.logs import log


def record_attempt(
    project: Project, group: FeedGroup, source: StallSource, cause: str | None
) -> None:
    """Note why an attempt to use this source has failed or, with None, that it has worked."""
    folders, now = GroupFolders(group), datetime.now(UTC)
    if cause is None and source not in folders.lasting(Stall).causes:
        return
    ended = None
    with suppress(OSError), folders.changing(Stall) as stall:
        if cause is None:
            stall.causes.pop(source, None)
        else:
            stall.since, stall.tried_at = stall.since if stall.causes else now, now
            if stall.causes.get(source) != cause:
                log(logging.WARNING, cause, feed=group.name, outcome="stalled")
            stall.causes[source] = cause
        if stall.alerted and not stall.causes:
            stall.alerted, ended = False, f"{group.name} was stalled from {clock(stall.since)}."
    if ended:
        alert(project, group, "is no longer stalled", f"{ended} It goes on by itself.")
    announce_if_it_has_lasted(project, group)


def announce_if_it_has_lasted(project: Project, group: FeedGroup) -> None:
    folders, patience = GroupFolders(group), min(feed.alert_after for feed in group.feeds)

    def is_due(stall: Stall) -> bool:
        lasted = datetime.now(UTC) - stall.since >= timedelta(seconds=patience)
        return bool(stall.causes) and lasted and not stall.alerted

    if not is_due(folders.lasting(Stall)):
        return
    reason = None
    with suppress(OSError), folders.changing(Stall) as stall:
        if is_due(stall):
            stall.alerted, reason = True, messages.stalled(group.name, stall)
    if reason:
        alert(project, group, "is stalled", reason)
