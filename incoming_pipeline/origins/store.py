"""An object store: S3 and its likes, Google Cloud Storage, and Azure Blob Storage."""

import re
from collections.abc import AsyncGenerator
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import obstore
from obstore import exceptions
from obstore.store import AzureStore, GCSStore, S3Store

from incoming_pipeline.config.secrets import redact
from incoming_pipeline.origins.backend import SECOND, Backend, Changed, File, FolderListing, below

if TYPE_CHECKING:
    from obstore import ObjectMeta

_STORES: dict[str, Any] = {"s3": S3Store, "gs": GCSStore, "az": AzureStore}
_CHUNK_BYTES = 256 << 10
# The library's limit is on a whole request, which a large object would pass. Ours is on silence.
_CLIENT = {"timeout": timedelta(days=7), "connect_timeout": timedelta(seconds=10)}
_CLIENT_OPTIONS = ("allow_http", "proxy_url")
_RETRIES = {"max_retries": 2, "retry_timeout": timedelta(seconds=15)}

_NO_CONNECTION, _CUT = "error sending request", "body error|decoding response body"
_KEYS = "Check the keys in fetch.options"
_CAUSES = {
    "NoSuchBucket|ContainerNotFound": "there is no such bucket. Check fetch.url",
    "InvalidAccessKeyId": f"the store does not know the access key. {_KEYS}",
    "SignatureDoesNotMatch|AuthenticationFailed": f"the secret key is wrong. {_KEYS}",
    "ExpiredToken": f"the token has expired. {_KEYS}",
    "without LOCATION|PermanentRedirect|AuthorizationHeaderMalformed": (
        "the bucket is in another region. Set region in fetch.options"
    ),
    "40[13] (Forbidden|Unauthorized)": f"access is denied. {_KEYS}, and what they may do",
    r"169\.254\.169\.254|metadata\.google": (
        "it has no keys, and this machine has no role that gives any. Set them in fetch.options"
    ),
    _NO_CONNECTION: "there is no connection. Check the endpoint, and that it is up",
    _CUT: "the connection was lost",
}


class Store(Backend):
    errors = (OSError, ValueError, exceptions.BaseError)

    async def open(self) -> None:
        options = {key.lower(): v.get_secret_value() for key, v in self.settings.options.items()}
        client: dict[str, Any] = {"allow_http": (self.settings.endpoint or "")[:5] == "http:"}
        client |= {key: options.pop(key) for key in _CLIENT_OPTIONS if key in options}
        self._store = _STORES[self.address.scheme](
            self.address.host,
            config=options,
            client_options=_CLIENT | client,
            retry_config=_RETRIES,
        )

    async def list(self, folder: str) -> FolderListing:
        prefix = self._key(folder)
        found = await obstore.list_with_delimiter_async(self._store, prefix or None)
        start = len(prefix) + bool(prefix)
        # Consoles mark a folder with an empty object of its name.
        objects = [each for each in found["objects"] if each["path"] != prefix]
        return FolderListing(
            files=[_file(below(folder, each["path"][start:]), each) for each in objects],
            folders=[below(folder, p[start:]) for p in found["common_prefixes"] if p != prefix],
            exists=bool(found["objects"] or found["common_prefixes"] or not prefix),
        )

    async def stat(self, name: str) -> File:
        return _file(name, await obstore.head_async(self._store, self._key(name)))

    async def read(self, file: File) -> AsyncGenerator[bytes]:
        condition = f'"{file.etag}"' if file.etag else None
        try:
            answer = await obstore.get_async(
                self._store, self._key(file.name), options={"if_match": condition}
            )
            if _file(file.name, answer.meta).etag != file.etag:
                raise Changed
            async for chunk in answer.stream(_CHUNK_BYTES):
                yield chunk
        except exceptions.PreconditionError:
            raise Changed from None

    async def delete(self, name: str) -> None:
        await obstore.delete_async(self._store, self._key(name))

    async def move(self, file: File, target: str) -> None:
        """A store has no move but a copy and a delete, and a kill may have come between them."""
        there = None
        with suppress(FileNotFoundError):
            there = await self.stat(target)
        if there is None:
            await obstore.copy_async(self._store, self._key(file.name), self._key(target))
        elif there.etag != file.etag or (there.modified_ns or 0) < (file.modified_ns or 0):
            raise FileExistsError
        # A long copy leaves the sender time to put a new version in its place.
        if await self.stat(file.name) == file:
            await self.delete(file.name)

    def explain(self, error: Exception) -> str:
        text = str(error)
        if isinstance(error, exceptions.UnknownConfigurationKeyError):
            return f"{text.splitlines()[0].rstrip('.')}. Correct fetch.options"
        if odd := re.search(r'Path "(.*?)"(:| contained)', text, re.S):
            return f'the name "{odd[1]}" cannot be read. Have that object renamed or removed'
        causes = (cause for sign, cause in _CAUSES.items() if re.search(sign, text))
        # A URL's query may hold a token.
        own = re.sub(r"\?\S+", "", redact(text).partition("\n")[0])
        return next(causes, f"{own}. Check fetch.url and fetch.options")

    def is_outage(self, error: Exception) -> bool:
        return bool(re.search(f"{_NO_CONNECTION}|{_CUT}", str(error)))

    def _key(self, name: str) -> str:
        return self.address.path_of(name).lstrip("/")


def _file(name: str, meta: "ObjectMeta") -> File:
    """A listing and a header differ in how finely they give the time, and in quoting the ETag."""
    modified = int(meta["last_modified"].timestamp()) * SECOND
    return File(name, meta["size"], modified, (meta["e_tag"] or "").strip('"') or None)


BACKEND = Store
