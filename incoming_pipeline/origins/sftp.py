"""An SFTP server."""

import asyncio
import os
import posixpath
import socket
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager

import asyncssh
from asyncssh import constants

from incoming_pipeline.config.secrets import redact
from incoming_pipeline.origins.backend import SECOND, Backend, File, FolderListing, below
from incoming_pipeline.origins.sftp_login import LoginError, log_in

_LEAST_BLOCK_BYTES = 32 << 10
_READS_AHEAD = 32
_FILE_TYPES = (constants.FILEXFER_TYPE_REGULAR, constants.FILEXFER_TYPE_UNKNOWN)


class Sftp(Backend):
    errors = (OSError, asyncssh.Error, LoginError)
    _connection: asyncssh.SSHClientConnection | None = None

    async def open(self) -> None:
        self._connection = await log_in(self.settings, self.address, self.root)
        self._client = await self._connection.start_sftp_client()

    async def close(self) -> None:
        if self._connection:
            self._connection.close()
            await self._connection.wait_closed()

    async def real_path(self, path: str) -> str:
        try:
            return os.fsdecode(await self._client.realpath(_as_sent(path)))
        except _LOST:
            raise
        except asyncssh.SFTPError:
            # It is not there, or this account may not see it.
            return path

    async def list(self, folder: str) -> FolderListing:
        listing = FolderListing()
        with _as_os_errors():
            async for entry in self._client.scandir(self._path(folder)):
                self.heard()
                own = os.fsdecode(entry.filename)
                name = below(folder, own)
                if own in ("", ".", ".."):
                    continue
                if "/" in own or "\0" in own:
                    listing.others.append(name)
                elif entry.attrs.type in _FILE_TYPES:
                    listing.files.append(_file(name, entry.attrs))
                elif entry.attrs.type == constants.FILEXFER_TYPE_DIRECTORY:
                    listing.folders.append(name)
                else:
                    listing.others.append(name)
        return listing

    async def stat(self, name: str) -> File:
        with _as_os_errors():
            return _file(name, await self._client.lstat(self._path(name)))

    async def read(self, file: File) -> AsyncGenerator[bytes]:
        with _as_os_errors():
            # With no block size, each read is one request.
            handle = await self._client.open(self._path(file.name), "rb", block_size=0)
            block = max(self._client.limits.max_read_len, _LEAST_BLOCK_BYTES)
            if file.size is not None and file.size <= block:
                if data := await _read(handle, 0, file.size):
                    yield data
            else:
                async with aclosing(_read_ahead(handle, block, file.size)) as chunks:
                    async for chunk in chunks:
                        yield chunk
            await handle.close()

    async def delete(self, name: str) -> None:
        with _as_os_errors():
            await self._client.remove(self._path(name))

    async def move(self, file: File, target: str) -> None:
        with _as_os_errors():
            # A rename should not replace a file, but on some servers it does.
            if await self._client.lexists(self._path(target)):
                raise FileExistsError
            if not await self._client.isdir(folder := self._path(posixpath.dirname(target))):
                await self._client.makedirs(folder, exist_ok=True)
            await self._client.rename(self._path(file.name), self._path(target))

    def explain(self, error: Exception) -> str:
        if isinstance(error, LoginError):
            return str(error)
        if isinstance(error, socket.gaierror):
            return f"no host is called {self.address.host}. Check fetch.url"
        if isinstance(error, ConnectionRefusedError):
            return "the connection is refused. Check the port in fetch.url, and that it is up"
        if isinstance(error, FileNotFoundError):
            return "there is no such folder. Check fetch.url: /~/ leads to the login's own folder"
        if isinstance(error, _LOST):
            return "the connection was lost"
        if isinstance(error, asyncssh.Error):
            return f"{redact(error.reason)}. Ask the server's owner"
        return super().explain(error)

    def is_outage(self, error: Exception) -> bool:
        return isinstance(error, _LOST)

    def _path(self, name: str) -> bytes:
        return _as_sent(self.address.path, name)


def _as_sent(path: str, name: str = "") -> bytes:
    folder = f".{path[2:]}" if f"{path}/".startswith("/~/") else path
    return os.fsencode(posixpath.normpath(posixpath.join(folder, name)))


_LOST = (
    ConnectionError,
    asyncssh.ConnectionLost,
    asyncssh.SFTPConnectionLost,
    asyncssh.SFTPNoConnection,
)


def _file(name: str, attributes: asyncssh.SFTPAttrs) -> File:
    seconds = attributes.mtime
    return File(name, attributes.size, None if seconds is None else seconds * SECOND)


async def _read(handle: asyncssh.SFTPClientFile, offset: int, size: int) -> bytes:
    """Short only at the end of the file, though a server may answer with less than was asked."""
    data = b""
    while len(data) < size:
        more: bytes = await handle.read(size - len(data), offset + len(data))
        if not more:
            break
        data += more
    return data


async def _read_ahead(
    handle: asyncssh.SFTPClientFile, block: int, size: int | None
) -> AsyncGenerator[bytes]:
    reads: deque[asyncio.Task[bytes]] = deque()
    offset = 0
    try:
        while True:
            while len(reads) < _READS_AHEAD and (size is None or offset < size):
                reads.append(asyncio.create_task(_read(handle, offset, block)))
                offset += block
            if chunk := await reads.popleft():
                yield chunk
            if len(chunk) < block or not reads:
                return
    finally:
        for read in reads:
            read.cancel()
        await asyncio.gather(*reads, return_exceptions=True)


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath):
        raise FileNotFoundError from None
    except asyncssh.SFTPPermissionDenied:
        raise PermissionError from None


BACKEND = Sftp
