"""When the alerts in the outboxes are sent, so that those of one burst go together."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime

from incoming_pipeline.config import DatabaseUrl, Feed, FeedGroup, Project
from incoming_pipeline.config.files import STATE_FOLDER
from incoming_pipeline.folders import lock
from incoming_pipeline.folders.group import GroupFolders
from incoming_pipeline.folders.notes import Stall, StallSource
from incoming_pipeline.reporting import alerts, sending
from incoming_pipeline.reporting.wording import Item
from incoming_pipeline.status.feed_state import feed_state
from incoming_pipeline.status.stalls import announce_if_it_has_lasted, patience, record_settings

QUIET_SECONDS = 10.0
"""A burst has ended when no alert has been raised for this long."""
LONGEST_SECONDS = 180.0
"""No alert waits longer for its burst to end."""
BACKOFF_SECONDS = 60.0
LOOK_SECONDS = 5


def send_alerts(project: Project, *, will_return: bool = False) -> int:
    """Gives how many were tried. A caller that `will_return` leaves a burst until it has ended."""
    if not sending.has_destinations(project):
        return 0
    former = _former_groups(project)
    for group in former:
        record_settings(project, group)
    groups = [*project.all_groups.values(), *former]
    if not sending.unsent(project, groups):
        return 0
    with suppress(BlockingIOError), _turn(project, wait=not will_return):
        items = sending.unsent(project, groups)
        new = [item for item in items if not item.alert.tried_at]
        if will_return and (_goes_on(project, new) if new else _were_just_tried(items)):
            return 0
        _bring_along(project, new)
        sending.send(project, items := sending.unsent(project, groups))
        return len(items)
    return 0


def send_raised_alerts(project: Project) -> None:
    """At the end of a command, or of a run that a person has started."""
    if alerts.raised.is_set():
        alerts.raised.clear()
        send_alerts(project)


@contextmanager
def sending_alerts(project: Project) -> Iterator[None]:
    """While the block lasts, which may be hours, and at its end."""
    ended = threading.Event()

    def keep_sending() -> None:
        while not ended.wait(LOOK_SECONDS):
            send_alerts(project, will_return=True)

    threading.Thread(target=keep_sending, name="alerts", daemon=True).start()
    try:
        yield
    finally:
        ended.set()
    alerts.raised.clear()
    send_alerts(project)


@contextmanager
def _turn(project: Project, *, wait: bool) -> Iterator[None]:
    """Of all the processes of a project, one sends at a time."""
    # feeds.yaml may stand where this user cannot write.
    places = [
        project.root / STATE_FOLDER,
        *(GroupFolders(g).state for g in project.groups.values()),
    ]
    with ExitStack() as stack:
        for place in places:
            try:
                stack.enter_context(lock.hold(place / "sending.lock", wait=wait))
                break
            except BlockingIOError:
                raise
            except OSError:
                continue
        yield


def _former_groups(project: Project) -> list[FeedGroup]:
    """Names that the settings no longer have, such as that of a mended file, may be owed alerts."""
    with suppress(OSError), os.scandir(project.root / STATE_FOLDER) as entries:
        names = {entry.name for entry in entries if entry.is_dir()} - project.all_groups.keys()
        feeds = (Feed.model_construct(name=name, root=project.root) for name in sorted(names))
        return [FeedGroup(feed.name, (feed,), DatabaseUrl.unknown("")) for feed in feeds]
    return []


def _age(moment: datetime) -> float:
    """A time in the future, left by a clock that was set back, must not hold an alert."""
    return abs((datetime.now(UTC) - moment).total_seconds())


def _were_just_tried(items: Sequence[Item]) -> bool:
    return all(
        item.alert.tried_at and _age(item.alert.tried_at) < BACKOFF_SECONDS for item in items
    )


def _goes_on(project: Project, new: Sequence[Item]) -> bool:
    if _age(new[0].alert.at) >= LONGEST_SECONDS:
        return False
    if _age(new[-1].alert.at) < QUIET_SECONDS:
        return True
    # Feeds find out one by one, as each gets its turn, that their database has gone or is back.
    recovered = _used([item for item in new if item.alert.is_recovery])
    stalled = _used([item for item in new if not item.alert.is_recovery])
    for group in project.groups.values() if recovered or stalled else ():
        stall = GroupFolders(group).lasting(Stall)
        if stall.alerted and recovered.keys() & _uses(group, [*stall.causes]):
            return True
        is_exposed = not (stall.causes or group.schedule) and stalled.keys() & _uses(
            group, ["start"]
        )
        if is_exposed and feed_state(project, group).next_key:
            return True
    return False


def _bring_along(project: Project, new: Sequence[Item]) -> None:
    """What has stalled one feed for `alert_after` is as old for those that met it a bit later."""
    lasted = _used([item for item in new if not item.alert.is_recovery])
    for group in project.all_groups.values() if lasted else ():
        shared = lasted.keys() & _uses(group, [*GroupFolders(group).lasting(Stall).causes])
        if any(patience(group) <= lasted[each] for each in shared):
            announce_if_it_has_lasted(project, group, 0)


def _used(items: Sequence[Item]) -> dict[object, float]:
    """What has stalled these feeds, and the longest that it is known to have lasted."""
    ordered = sorted(items, key=lambda item: patience(item.group))
    return {each: patience(i.group) for i in ordered for each in _uses(i.group, i.alert.sources)}


def _uses(group: FeedGroup, sources: Sequence[StallSource]) -> set[object]:
    """What lies behind these causes of a stall, and may be behind those of other feeds."""
    behind: dict[StallSource, list[object]] = {
        "start": [group.database.place],
        "origin": [feed.server for feed in group.feeds if feed.fetch],
        "folder": [feed.path.parent for feed in group.feeds],
        "settings": [group.mistake],
    }
    return {(source, each) for source in sources for each in behind[source]}
