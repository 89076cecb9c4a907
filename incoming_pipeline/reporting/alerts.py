"""Telling a person. A destination that fails is logged, and never fails a load."""

import logging

from incoming_pipeline.config import FeedGroup, Project
from incoming_pipeline.reporting.logs import log


def alert(project: Project, group: FeedGroup, event: str, body: str) -> None:
    for number, url in enumerate(project.alerts, 1):
        if not _send(url.get_secret_value(), f"incoming: {group.name} {event}", body):
            problem = f"Alert destination {number} could not be told that {group.name} {event}."
            log(logging.ERROR, problem, feed=group.name)


def announce_block(project: Project, group: FeedGroup, reason: str, **tags: object) -> None:
    log(logging.WARNING, reason, feed=group.name, outcome="blocked", **tags)
    alert(project, group, "is blocked", reason)


def is_destination(url: str) -> bool:
    import apprise

    # Its own messages quote URLs, which hold tokens.
    logging.getLogger("apprise").disabled = True
    return bool(apprise.Apprise().add(url))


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
