"""What each kind of origin provides."""

import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple

from incoming_pipeline.config.address import Address
from incoming_pipeline.config.fetch import Fetch
from incoming_pipeline.config.secrets import redact
from incoming_pipeline.model.errors import IncomingError

SECOND = 10**9


class OriginFault(IncomingError):
    """An origin is out of reach, or refuses."""


class Changed(Exception):
    """A file is no longer the version that was listed."""


class File(NamedTuple):
    """One version of a file at an origin."""

    name: str
    """Its path below the origin. A sender chose it, so it is never used as a local path."""
    size: int | None
    """Some SFTP servers give no size, or no time."""
    modified_ns: int | None
    etag: str | None = None

    @property
    def version(self) -> str:
        """The time counts beside an ETag too, or bytes that are sent again would go unseen."""
        known = f"{self.size}:{self.modified_ns}"
        return f"{known}:{self.etag}" if self.etag else known


@dataclass
class FolderListing:
    """What one folder holds, by paths below the origin."""

    files: list[File] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    """Links, devices, and names that would lead out of the folder."""
    exists: bool = True
    """An object store cannot tell an empty folder from one that is not there."""


class Backend(ABC):
    """Names are relative to the origin's folder. What is not there raises FileNotFoundError."""

    errors: ClassVar[tuple[type[Exception], ...]] = (OSError,)
    """What the library raises when the origin fails."""

    def __init__(self, settings: Fetch, address: Address, root: Path) -> None:
        self.settings = settings
        self.address = address
        self.root = root
        """The folder that the paths of keys start from."""
        self.heard_at = time.monotonic()

    def heard(self) -> None:
        """The origin has answered, so its time limit starts again."""
        self.heard_at = time.monotonic()

    async def open(self) -> None:
        return

    async def close(self) -> None:
        return

    async def real_path(self, path: str) -> str:
        """A whole path on the server, with its links followed."""
        return path

    @abstractmethod
    async def list(self, folder: str) -> FolderListing: ...

    @abstractmethod
    async def stat(self, name: str) -> File: ...

    @abstractmethod
    def read(self, file: File) -> AsyncGenerator[bytes]:
        """Its bytes, in chunks that are not empty. It may stop at the listed size."""

    @abstractmethod
    async def delete(self, name: str) -> None: ...

    @abstractmethod
    async def move(self, file: File, target: str) -> None:
        """Makes the target's folder if need be. Raises FileExistsError if the name is taken."""

    def explain(self, error: Exception) -> str:
        """The cause, and what to do about it."""
        if isinstance(error, FileNotFoundError):
            return "it is not there. Check fetch.url"
        if isinstance(error, PermissionError):
            return "permission is denied. Ask its owner for the right"
        return f"{redact(str(getattr(error, 'strerror', None) or error))}. Check the origin"

    def is_outage(self, error: Exception) -> bool:
        return isinstance(error, ConnectionError)


def below(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name
