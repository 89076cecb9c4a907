"""An origin's calls, as plain functions of its settings."""

from contextlib import nullcontext
from pathlib import Path

import pytest

from incoming_pipeline.config.fetch import Fetch
from incoming_pipeline.origins import Origin, OriginFault


def opened(settings, patience=None):
    return Origin(Fetch(**settings), Path(), patience)


def files(origin, folder=""):
    [listing] = origin.list([folder])
    if isinstance(listing, OriginFault):
        raise listing
    return {file.name: file for file in listing.files}


def read(origin, file, meanwhile=lambda: None):
    """Its bytes, or why there are none. `meanwhile` is called after the first of them."""
    chunks = []

    def write(chunk):
        chunks.append(chunk)
        if len(chunks) == 1:
            meanwhile()

    [failure] = origin.copy([file], lambda _: nullcontext(write))
    return failure or b"".join(chunks)


def contents(settings):
    with opened(settings) as origin:
        return {name: read(origin, file) for name, file in files(origin).items()}


def fault(settings, patience=None):
    with pytest.raises(OriginFault) as caught, opened(settings, patience) as origin:
        files(origin)
    return str(caught.value)
