"""Watching hundreds of feeds several times a second, at the cost of one `stat` for each."""

import time
from collections.abc import Iterator

from incoming_pipeline.config import FeedGroup, Project
from incoming_pipeline.folders.layout import Folders
from incoming_pipeline.status.feed_state import FeedState
from incoming_pipeline.status.watch import watch

_LOOK_SECONDS = 0.1


class Lookout:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._inputs = {
            name: [Folders(feed.path).input for feed in group.feeds]
            for name, group in project.groups.items()
        }
        self._changed_at: dict[str, list[int]] = {}
        self._settles_at: dict[str, float] = {}
        self.states = {name: self._read(group) for name, group in project.groups.items()}

    def changes(self, until: float) -> Iterator[list[FeedState]]:
        """At each look, the states of the feeds whose Input has changed, or whose file has settled.

        `until` is a time by `time.monotonic`.
        """
        while time.monotonic() < until:
            time.sleep(_LOOK_SECONDS)
            changed = [name for name in self._inputs if self._has_changed(name)]
            self.states |= {name: self._read(self._project.groups[name]) for name in changed}
            yield [self.states[name] for name in changed]

    def last_to_settle(self, within: float) -> float:
        """When the last of the files settles that do so within these seconds, or else 0."""
        limit = time.monotonic() + within
        return max((at for at in self._settles_at.values() if at < limit), default=0)

    def _has_changed(self, name: str) -> bool:
        has_settled = self._settles_at[name] <= time.monotonic()
        return has_settled or self._times(name) != self._changed_at[name]

    def _read(self, group: FeedGroup) -> FeedState:
        # First, so that a file that comes during the reading counts as a change.
        self._changed_at[group.name] = self._times(group.name)
        state = watch(self._project, group)
        delay = state.settles_in if state.next_key and not state.busy else 0
        self._settles_at[group.name] = time.monotonic() + (delay or float("inf"))
        return state

    def _times(self, name: str) -> list[int]:
        try:
            return [folder.stat().st_mtime_ns for folder in self._inputs[name]]
        except OSError:
            return []
