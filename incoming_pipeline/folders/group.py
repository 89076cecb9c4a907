"""The folders of a group's feeds, taken together: their lock and their block flag."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from incoming_pipeline.config import FeedGroup
from incoming_pipeline.folders import atomic, lock, mounts
from incoming_pipeline.folders.arrivals import Arrival, files_in
from incoming_pipeline.folders.content import fingerprint
from incoming_pipeline.folders.fetched import receipt_of
from incoming_pipeline.folders.keys import Keys
from incoming_pipeline.folders.layout import Folders
from incoming_pipeline.folders.names import natural_key
from incoming_pipeline.folders.notes import Note
from incoming_pipeline.model import disk
from incoming_pipeline.model.names import without_escapes

Kind = TypeVar("Kind", bound=Note)

_ROOM_FOR_A_REASON = 64 << 10


class GroupFolders:
    def __init__(self, group: FeedGroup) -> None:
        self.group = group
        self.of = {
            feed.name: Folders(feed.path) for feed in sorted(group.feeds, key=lambda f: f.name)
        }
        self.state = next(iter(self.of.values())).state
        """The first member by name keeps what belongs to the whole group."""
        self.keys = Keys(self.state)
        self.rules_lock = self.state / "rules.lock"

    def make(self, *, anew: bool = False) -> None:
        """Every lock begins here, so nothing is done to a feed whose settings stall it."""
        self.group.require_valid()
        for feed in self.group.feeds:
            mounts.make_folders(feed, anew=anew)

    def lasting(self, kind: type[Kind]) -> Kind:
        """A note that must outlast the folder. It is empty if there is none."""
        for place in self._lasting_places():
            with suppress(OSError):
                if note := kind.read(place):
                    return note
        return kind()

    @contextmanager
    def changing(self, kind: type[Kind]) -> Iterator[Kind]:
        """Such a note, which is saved as the block leaves it. Others wait meanwhile."""
        place, inside = self._lasting_places()
        with suppress(OSError):
            disk.make_folders(place)
        # feeds.yaml may stand where this user cannot write.
        place = place if os.access(place, os.W_OK) else inside
        with lock.hold(place / f"{kind.FILE_NAME}.lock"):
            note = self.lasting(kind)
            yield note
            note.write(place)

    def _lasting_places(self) -> tuple[Path, Path]:
        return mounts.outside_state(self.group.feeds[0].root, self.group.name), self.state

    @contextmanager
    def locked(self, *, wait: bool = True) -> Iterator[None]:
        self.make()
        with ExitStack() as stack:
            for folders in self.of.values():
                stack.enter_context(lock.hold(folders.state / "lock", wait=wait))
            yield

    @contextmanager
    def is_locked(self) -> Iterator[bool]:
        """If it is not, nobody can lock it until the block ends."""
        with lock.is_held(self.state / "lock") as held:
            yield held

    def in_process(self) -> list[Arrival]:
        found = []
        for feed in self.group.feeds:
            folders = self.of[feed.name]
            for name in sorted(files_in(folders.process), key=natural_key):
                path = folders.process / name
                with suppress(FileNotFoundError):
                    found.append(Arrival(feed, path, fingerprint(path), receipt_of(folders, path)))
        return found

    def is_full(self) -> bool:
        roots = [folders.root for folders in self.of.values() if folders.root.exists()]
        return any(shutil.disk_usage(root).free < _ROOM_FOR_A_REASON for root in roots)

    def clear_work(self) -> None:
        for folders in self.of.values():
            folders.clear_work()

    def clear_temporaries(self) -> None:
        """Recovery does this first, so that it has room on a full disk.

        It also syncs what a killed process had moved and not yet synced, which it will build on.
        """
        self.clear_work()
        for folders in self.of.values():
            for folder in (folders.root, *folders.all):
                # Input's belong to `deliver`, which takes no lock.
                if folder != folders.input:
                    atomic.remove_temporaries(folder)
                with suppress(FileNotFoundError):
                    disk.sync(folder)

    def block_reason(self) -> str | None:
        for folders in self.of.values():
            with suppress(FileNotFoundError):
                text = folders.blocked.read_text("utf-8", "replace").strip()
                return text or (
                    f"{self.group.name} is blocked: somebody made {folders.blocked}.\n"
                    f"To go on, run: incoming retry {self.group.name}"
                )
        return None

    def block(self, reason: str) -> None:
        for folders in self.of.values():
            with atomic.writing(folders.blocked, replace=True) as file:
                file.write(f"{without_escapes(reason)}\n".encode(errors="backslashreplace"))

    def unblock(self) -> None:
        for folders in self.of.values():
            atomic.remove(folders.blocked)
