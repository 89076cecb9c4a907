"""Telling a person. A destination that fails is logged, and never fails a load."""

import logging

from incoming_pipeline.config import Lane, Project
from incoming_pipeline.runner.logs import log


def alert(project: Project, lane: Lane, event: str, body: str) -> None:
    for number, url in enumerate(project.alerts, 1):
        if not _send(url.get_secret_value(), f"incoming: {lane.name} {event}", body):
            problem = f"Alert destination {number} could not be told that {lane.name} {event}."
            log(logging.ERROR, problem, feed=lane.name)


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
