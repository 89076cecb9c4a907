"""Recording that a feed cannot start a load, and announcing it once it has lasted."""

import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from incoming_pipeline.config import FeedGroup, Project
from incoming_pipeline.delivery import messages
from incoming_pipeline.folders.group import GroupFolders
from incoming_pipeline.folders.notes import Stall, StallSource
from incoming_pipeline.folders.outbox import Alert
from incoming_pipeline.model.names import clock
from incoming_pipeline.reporting.alerts import raise_alert
from incoming_pipeline.reporting.logs import log

_GONE = "The settings no longer have this name."


def record_attempt(
    project: Project, group: FeedGroup, source: StallSource, cause: str | None
) -> None:
    """Note why an attempt to use this source has failed or, with None, that it has worked."""
    folders, now = GroupFolders(group), datetime.now(UTC)
    if cause is None and source not in folders.lasting(Stall).causes:
        return
    with suppress(OSError), folders.changing(Stall) as stall:
        if cause is None:
            stall.causes.pop(source, None)
        else:
            stall.since, stall.tried_at = stall.since if stall.causes else now, now
            if stall.causes.get(source) != cause:
                log(logging.WARNING, cause, feed=group.name, outcome="stalled")
            stall.causes[source] = cause
            stall.stamp = project.stamp if source == "settings" else stall.stamp
        if stall.alerted and not stall.causes:
            after = "It goes on by itself." if group.name in project.groups else _GONE
            body = f"{group.name} was stalled from {clock(stall.since)}. {after}"
            new = Alert(event="is no longer stalled", body=body, sources=[source], is_recovery=True)
            raise_alert(project, group, new)
            stall.alerted = False
    announce_if_it_has_lasted(project, group)


def record_settings(project: Project, group: FeedGroup) -> None:
    """Note whether its settings stall it. A process whose settings are out of date cannot say."""
    stall = GroupFolders(group).lasting(Stall)
    is_known = stall.causes.get("settings") == group.mistake
    if is_known and (not group.mistake or stall.stamp == project.stamp):
        return
    if project.current_stamp() == project.stamp:
        record_attempt(project, group, "settings", group.mistake)


def patience(group: FeedGroup) -> float:
    return min(feed.alert_after for feed in group.feeds)


def announce_if_it_has_lasted(
    project: Project, group: FeedGroup, seconds: float | None = None
) -> None:
    """By default, for its `alert_after`."""
    folders, least = GroupFolders(group), patience(group) if seconds is None else seconds

    def is_due(stall: Stall) -> bool:
        lasted = datetime.now(UTC) - stall.since >= timedelta(seconds=least)
        return bool(stall.causes) and lasted and not stall.alerted

    if not is_due(folders.lasting(Stall)):
        return
    with suppress(OSError), folders.changing(Stall) as stall:
        if is_due(stall):
            body = messages.stalled(group.name, stall)
            raise_alert(
                project, group, Alert(event="is stalled", body=body, sources=[*stall.causes])
            )
            stall.alerted = True
