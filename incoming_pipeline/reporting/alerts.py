"""Telling a person. An alert holds no value from a file, and is kept until it has been sent."""

import hashlib
import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from incoming_pipeline.config import Feed, FeedGroup, Project
from incoming_pipeline.folders.group import GroupFolders
from incoming_pipeline.folders.notes import Alert, UnsentAlerts
from incoming_pipeline.model.names import clock, without_escapes
from incoming_pipeline.reporting.logs import log

_MOST_KEPT = 100


def alert(project: Project, group: FeedGroup, event: str, body: str) -> None:
    title, body, unsent = f"incoming: {group.name} {event}", without_escapes(body), []
    for number, (destination, url) in enumerate(_destinations(project).items(), 1):
        if not _send(url, title, body):
            problem = f"Alert destination {number} could not be told that {group.name} {event}."
            log(logging.ERROR, f"{problem} It will be tried again.", feed=group.name)
            unsent.append(Alert(destination=destination, title=title, body=body, at=_now()))
    if unsent:
        with suppress(OSError), GroupFolders(group).changing(UnsentAlerts) as kept:
            kept.alerts, kept.tried_at = [*kept.alerts, *unsent][-_MOST_KEPT:], _now()


def announce_block(
    project: Project, group: FeedGroup, reason: str, summary: str | None = None, **tags: object
) -> None:
    """`summary` takes the place of a reason that may quote a file."""
    log(logging.WARNING, reason, feed=group.name, outcome="blocked", **tags)
    alert(project, group, "is blocked", summary or reason)


def announce_notice(project: Project, feed: Feed, notice: str, **tags: object) -> None:
    log(logging.WARNING, notice, feed=feed.name, outcome="notice", **tags)
    if feed.alert_notices:
        alert(project, project.group_of(feed.name), "has a notice", notice)


def send_again(project: Project, group: FeedGroup, unless_tried_within: float = 0) -> None:
    """Try the alerts that could not be sent, oldest first."""
    folders, urls = GroupFolders(group), _destinations(project)
    known = folders.lasting(UnsentAlerts)
    if not known.alerts or _now() - known.tried_at < timedelta(seconds=unless_tried_within):
        return
    with suppress(OSError), folders.changing(UnsentAlerts) as kept:
        left: list[Alert] = []
        for unsent in (each for each in kept.alerts if each.destination in urls):
            is_down = any(other.destination == unsent.destination for other in left)
            body = f"{unsent.body}\nThis is from {clock(unsent.at)}, and could not be sent then."
            if is_down or not _send(urls[unsent.destination], unsent.title, body):
                left.append(unsent)
        kept.alerts, kept.tried_at = left, _now()


def is_destination(url: str) -> bool:
    import apprise

    # Its own messages quote URLs, which hold tokens.
    logging.getLogger("apprise").disabled = True
    return bool(apprise.Apprise().add(url))


def _now() -> datetime:
    return datetime.now(UTC)


def _destinations(project: Project) -> dict[str, str]:
    """The URLs by their hashes, which can be stored."""
    urls = (url.get_secret_value() for url in project.alerts)
    return {hashlib.sha256(url.encode()).hexdigest()[:16]: url for url in urls}


def _send(url: str, title: str, body: str) -> bool:
    import apprise

    try:
        return is_destination(url) and bool(
            apprise.Apprise(url).notify(
                body, title, apprise.NotifyType.FAILURE, apprise.NotifyFormat.TEXT
            )
        )
    except Exception:
        return False
