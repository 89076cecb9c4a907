"""Taking a file's wrappings off, one module a wrapping. No reader sees one."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module

from incoming_pipeline.config.file_types import wrapping_of
from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.readers import limits, unpack
from incoming_pipeline.readers.request import Request


def unwrap(request: Request) -> Iterator[Request]:
    """A request for each file inside the wrappings. Each is read before the next is asked for."""
    assert request.content.file
    yield from _Unwrapping(unpack.size_of(request.content.file)).inside(request, 0)


class _Unwrapping:
    def __init__(self, size: int) -> None:
        self._size = size
        self._unpacked = [0] * limits.WRAPPINGS
        """The bytes that have come out at each depth, of all members together."""

    def inside(self, request: Request, depth: int) -> Iterator[Request]:
        wrapping = wrapping_of(request.content.name)
        if wrapping is None:
            yield request
            return
        if depth == limits.WRAPPINGS:
            raise FileFault(f"the file has more than the limit of {depth} wrappings")
        module = import_module(f"incoming_pipeline.readers.{wrapping.module}")
        for found in module.unwrap(request):
            content = replace(found, chunks=self._counted(found.chunks, depth))
            yield from self.inside(replace(request, content=content), depth + 1)
            content.finish()

    def _counted(self, chunks: Iterator[bytes], depth: int) -> Iterator[bytes]:
        for chunk in chunks:
            self._unpacked[depth] += len(chunk)
            limits.check_growth(self._size, self._unpacked[depth])
            yield chunk
