"""Where a JSON file's records are: one on each line, in an array, or one after another."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain

import polars as pl

from incoming_pipeline.model.batch import TextBatch
from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.model.table import LINE
from incoming_pipeline.readers.dialect import Dialect
from incoming_pipeline.readers.header import header_key
from incoming_pipeline.readers.json import grammar
from incoming_pipeline.readers.json.document import Document
from incoming_pipeline.readers.paths import refuse_line_settings
from incoming_pipeline.readers.records import batches
from incoming_pipeline.readers.request import Request, listed, shown
from incoming_pipeline.readers.text import TEXT, Block, Text

_BATCH_VALUES = 2_000_000
_START_BYTES = 1 << 12
_NAMED_ARRAYS = 20


def opening(request: Request) -> tuple[Request, str]:
    """The request, still to be read, and the first line of its text less white space."""
    start = b""
    while len(start) < _START_BYTES and (chunk := next(request.content.chunks, b"")):
        start += chunk
    text = start[:_START_BYTES].decode(request.format.encoding, "replace")
    lines = text.lstrip(f"\ufeff{grammar.WHITESPACE}").splitlines() or [""]
    chunks = chain(filter(None, [start]), request.content.chunks)
    return replace(request, content=replace(request.content, chunks=chunks)), lines[0].strip()


def is_document(request: Request, first_line: str) -> bool:
    if not first_line and request.content.name.lower().endswith(".json"):
        return True
    return request.format.records is not None or first_line == "{" or first_line.startswith("[")


def of_lines(request: Request, split: Callable[[Block], TextBatch]) -> Iterator[TextBatch]:
    return batches(Text(request), request, Dialect(), lambda _: split)


def of_document(request: Request, split: Callable[[Block], TextBatch]) -> Iterator[TextBatch]:
    refuse_line_settings(request, "a JSON document")
    document, wanted = Document(request), request.format.records or ""
    texts = _array_at(wanted, document) if wanted or document.is_array else document.values()
    for block in _blocks(texts, _BATCH_VALUES // (len(request.columns) + 4)):
        yield replace(split(block), progress=request.content.progress())


def _array_at(wanted: str, document: Document) -> Iterator[pl.Series]:
    others, is_found = list[str](), False
    for path, elements in document.arrays():
        if header_key(path) != header_key(wanted):
            others = [*others, shown(path)][:_NAMED_ARRAYS]
            check(path, elements)
        elif is_found:
            raise FileFault(f"the JSON document has two arrays at {shown(wanted)}")
        else:
            is_found = True
            yield from elements
    if not is_found:
        raise _no_records(wanted, others)


def _blocks(elements: Iterator[pl.Series], most: int) -> Iterator[Block]:
    """The records, numbered from 1."""
    done = 0
    for texts in elements:
        numbers = pl.int_range(done + 1, done + 1 + len(texts), eager=True)
        done += len(texts)
        yield from map(Block, pl.DataFrame({LINE: numbers, TEXT: texts}).iter_slices(most))


def check(path: str, elements: Iterator[pl.Series]) -> int:
    """Reads an array that is not loaded, and counts its objects."""
    objects = 0
    for texts in elements:
        faults = grammar.faults(texts)
        objects += faults.null_count()
        for words in faults.filter(faults != grammar.NO_OBJECT).head(1):
            raise grammar.fault_at(f"key {shown(path)}", words)
    return objects


def _no_records(wanted: str, arrays: list[str]) -> FileFault:
    if arrays == [shown("")]:
        return FileFault("the JSON document is itself an array. Remove format.records")
    advice = (
        f"Set format.records to one of {listed(arrays)}" if arrays else "It has no array at all"
    )
    return FileFault(f"the JSON document has no array at {shown(wanted)}. {advice}")
