"""gzip."""

from collections.abc import Iterator
from typing import IO, BinaryIO

from isal import igzip

from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.readers import limits, unpack
from incoming_pipeline.readers.content import Content, chunks_of
from incoming_pipeline.readers.request import Request

_DEFLATE_MOST_TIMES = 1032
_READ_AHEAD_BYTES = 1 << 20


def unwrap(request: Request) -> Iterator[Content]:
    yield request.content.holding(_chunks(request.content))


def _chunks(content: Content) -> Iterator[bytes]:
    with unpack.damage_is_a_fault(".gz file"):
        if content.file:
            _check_growth(content.file)
        with _open(content.stream()) as stream:
            yield from chunks_of(stream)


def _open(file: BinaryIO) -> IO[bytes]:
    stream: IO[bytes] = igzip.open(file)  # type: ignore[no-untyped-call]
    return stream


def _check_growth(file: BinaryIO) -> None:
    """Unpacks ahead of the reader, which would take minutes to parse its way to the limit.

    It stops once the rest could not get there: a few percent into an ordinary file.
    """
    size, unpacked = unpack.size_of(file), 0
    if not size:
        raise FileFault("the .gz file is cut short: it has no bytes. Ask for it again")
    with _open(file) as stream:
        while chunk := stream.read(1 << 20):
            unpacked += len(chunk)
            limits.check_growth(size, unpacked)
            rest = min(size, size - file.tell() + _READ_AHEAD_BYTES)
            if not limits.grows_too_much(size, unpacked + rest * _DEFLATE_MOST_TIMES):
                break
    file.seek(0)
