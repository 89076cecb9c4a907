"""Raising alerts. An alert holds no value from a file, and waits in an outbox to be sent."""

import logging
import threading
from contextlib import suppress

from incoming_pipeline.config import Feed, FeedGroup, Project
from incoming_pipeline.folders.group import GroupFolders
from incoming_pipeline.folders.outbox import Alert, Outbox
from incoming_pipeline.reporting.logs import log
from incoming_pipeline.reporting.sending import destinations, send_unsaved

BLOCKED = "blocked"

raised = threading.Event()
"""Set once this process has put an alert into an outbox."""


def alert(project: Project, group: FeedGroup, event: str, body: str) -> None:
    raise_alert(project, group, Alert(event=event, body=body))


def raise_alert(project: Project, group: FeedGroup, new: Alert, trouble: str | None = None) -> None:
    """`trouble` names what it tells the beginning of, for `announce_change` to tell its end."""
    if not destinations(project, group, new.feed):
        return
    try:
        with GroupFolders(group).changing(Outbox) as outbox:
            outbox.add(new)
            outbox.troubles |= {trouble} if trouble else set()
        raised.set()
    except OSError:
        # A full disk is just what a person has to hear of.
        send_unsaved(project, group, new)


def announce_change(project: Project, group: FeedGroup, trouble: str, new: Alert) -> None:
    """That a trouble has begun or, for a recovery, ended, unless that has been told."""
    with suppress(OSError), GroupFolders(group).changing(Outbox) as outbox:
        if (trouble in outbox.troubles) == new.is_recovery:
            outbox.troubles ^= {trouble}
            outbox.add(new)
            raised.set()


def announce_block(
    project: Project, group: FeedGroup, reason: str, summary: str | None = None, **tags: object
) -> None:
    """`summary` takes the place of a reason that may quote a file."""
    log(logging.WARNING, reason, feed=group.name, outcome="blocked", **tags)
    raise_alert(project, group, Alert(event="is blocked", body=summary or reason), BLOCKED)


def announce_notice(project: Project, feed: Feed, notice: str, **tags: object) -> None:
    log(logging.WARNING, notice, feed=feed.name, outcome="notice", **tags)
    if feed.alert_notices:
        new = Alert(event="has a notice", body=notice, feed=feed.name)
        raise_alert(project, project.group_of(feed.name), new)
