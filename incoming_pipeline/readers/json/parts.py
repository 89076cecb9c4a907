"""Reading JSON for a feed with parts. A record too large to hold is walked through, key by key."""

import json
import re
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import polars as pl

from incoming_pipeline.config.format import JsonFormat
from incoming_pipeline.model.batch import TextBatch
from incoming_pipeline.model.faults import Place
from incoming_pipeline.model.table import LINE
from incoming_pipeline.readers import limits, unpack
from incoming_pipeline.readers.json import grammar
from incoming_pipeline.readers.json.document import Document
from incoming_pipeline.readers.json.framing import EACH_DOCUMENT, check_unread
from incoming_pipeline.readers.json.nesting import PartRecords
from incoming_pipeline.readers.lines.batching import batches
from incoming_pipeline.readers.lines.dialect import Dialect
from incoming_pipeline.readers.lines.text import NO_RECORDS, RECORDS, TEXT, Block, Text
from incoming_pipeline.readers.paths import refuse_line_settings
from incoming_pipeline.readers.request import FormatRequest

LARGE_RECORD = 1 << 20
"""A record of more characters than this is walked through, and not taken apart in one piece."""

_OF_LINES = (".jsonl", ".ndjson")


def read_parts(request: FormatRequest[JsonFormat]) -> Iterator[TextBatch]:
    """Reads the file once, unless a batch leaves a column's key in doubt.

    Then it reads to the end to learn the keys, and a second pass goes on from that batch.
    """
    with request.content.repeatable() as again:
        reading, given = _Reading(replace(request, content=again())), 0
        found = reading.batches()
        for batch in found:
            if not reading.is_settled(batch):
                break
            yield batch
            given += 1
        else:
            return
        for _ in found:
            pass
        second = _Reading(replace(request, content=again()), reading.top)
        yield from islice(second.batches(), given, None)


class _Reading:
    """One pass over a file."""

    def __init__(
        self, request: FormatRequest[JsonFormat], known: PartRecords | None = None
    ) -> None:
        whole = (name for name, part in request.parts.items() if part.records == EACH_DOCUMENT)
        self.top = PartRecords(request, next(whole, None), known)
        self._request, self._next_line = request, 1

    def is_settled(self, batch: TextBatch) -> bool:
        kinds = (kind for kind in self.top.all if kind.name == batch.part)
        is_empty = batch.values.is_empty() and batch.rejects.is_empty()
        return is_empty or all(kind.keys.are_settled for kind in kinds)

    def batches(self) -> Iterator[TextBatch]:
        request, has_lines = _has_lines(self._request)
        if has_lines:
            found = batches(Text(request), request, Dialect(), lambda _: self._of_lines)
        else:
            refuse_line_settings(request, "a JSON document")
            found = self._of_documents(Document(request))
        for batch in found:
            yield replace(batch, progress=request.content.progress())
        for kind in self.top.all:
            yield replace(kind.last_batch(), progress=1.0)

    def _of_lines(self, block: Block) -> Iterator[TextBatch]:
        yield TextBatch(NO_RECORDS.records.select(LINE), block.texts)
        records, start = block.records, 0
        for row in (records[TEXT].str.len_bytes() > LARGE_RECORD).arg_true():
            yield from self._of_small(self.top, Block(records[start:row]), None, is_strict=False)
            yield from self._of_documents(self._document_of(records[TEXT][row]))
            start = row + 1
        yield from self._of_small(self.top, Block(records[start:]), None, is_strict=False)

    def _document_of(self, line: str) -> Document:
        request, size = self._request, unpack.CHUNK_BYTES
        chunks = (line[start : start + size].encode() for start in range(0, len(line), size))
        format = request.format.model_copy(update={"encoding": "utf-8"})
        content = replace(request.content, chunks=chunks)
        return Document(replace(request, content=content, format=format))

    def _of_documents(self, document: Document) -> Iterator[TextBatch]:
        for texts in document.documents(LARGE_RECORD):
            yield from self._of_some(self.top, document, texts, None)

    def _of_some(
        self, kind: PartRecords, document: Document, texts: pl.Series | None, parent: int | None
    ) -> Iterator[TextBatch]:
        """The batches of these records.

        If `texts` is None, the document stands at one large record.
        """
        if texts is None and document.is_object and kind.inner and not kind.reads_itself:
            line, self._next_line = self._next_line, self._next_line + bool(kind.name)
            rest = yield from self._walk(kind, document, line, [])
            # The parent's batch comes after its children's, since one of its values may follow
            # them.
            level = kind.take(kind.numbered(pl.Series([rest])))
            yield from level.own_batch(pl.Series([line]), pl.Series([parent], dtype=pl.Int64))
        else:
            texts = pl.Series([document.value()]) if texts is None else texts
            yield from self._of_small(kind, kind.numbered(texts), parent)

    def _of_small(
        self, kind: PartRecords, block: Block, parent: int | None, *, is_strict: bool = True
    ) -> Iterator[TextBatch]:
        if height := len(block.records):
            level = kind.take(block, is_strict=is_strict)
            sizes = level.sizes
            lines = sizes.cum_sum() - sizes + self._next_line
            self._next_line += int(sizes.sum())
            yield from level.batches(lines, pl.repeat(parent, height, dtype=pl.Int64, eager=True))

    def _walk(
        self, kind: PartRecords, document: Document, line: int, above: list[str]
    ) -> Generator[TextBatch, None, str]:
        """Yields the batches of the records inside a large object, and returns the rest of its
        text.
        """
        if len(above) > limits.NESTING:
            raise limits.too_deep(Place(line))
        members, size = list[str](), 0
        for key in document.keys():  # noqa: SIM118
            value = yield from self._walk_value(kind, document, line, [*above, key])
            members.append(f"{json.dumps(key)}:{value}")
            if len(members) > limits.COLUMNS:
                raise limits.too_many_keys()
            if (size := size + len(value)) > limits.RECORD_BYTES:
                raise limits.record_too_long(Place(line), "Give its arrays parts of their own")
        return "{" + ",".join(members) + "}"

    def _walk_value(
        self, kind: PartRecords, document: Document, line: int, keys: list[str]
    ) -> Generator[TextBatch, None, str]:
        """Yields the batches of the records inside one value, and returns JSON to stand for it.

        A large array is replaced by `[]` if a part has read it, and by `[[]]` if nothing reads it.
        """
        path, value = ".".join(keys), document.value_within(LARGE_RECORD)
        here, below = kind.at(path), kind.below(path)
        if value is None and not kind.keys.may_be_read(path):
            holds_records = document.is_array or document.is_object
            if holds_records and len(here) == 1 and not (below or kind.keys.below(path)):
                pieces = document.elements(LARGE_RECORD) if document.is_array else iter([None])
                for texts in pieces:
                    yield from self._of_some(here[0], document, texts, line)
                return "[]"
            if not here and document.is_object:
                return (yield from self._walk(kind, document, line, keys))
            if not (here or self._request.rescues) and document.is_array:
                pieces = document.elements(limits.RECORD_BYTES)
                check_unread(
                    path, (pl.Series([document.value()]) if p is None else p for p in pieces)
                )
                return "[[]]"
        value = value or document.value()
        if here or below:
            alone = pl.DataFrame({LINE: line, TEXT: f"{{{json.dumps(path)}:{value}}}"}, RECORDS)
            level = kind.take(Block(alone), is_whole=False)
            first = self._next_line
            self._next_line += sum(int(each.sizes.sum()) for each in level.inner)
            yield from level.inner_batches(alone[LINE], pl.Series([first]))
        return value


def _has_lines(request: FormatRequest[JsonFormat]) -> tuple[FormatRequest[JsonFormat], bool]:
    """A request to read in place of this one, and whether the file has a document on each line."""
    start, content = request.content.peek(LARGE_RECORD + 1)
    format, request = request.format, replace(request, content=content)
    if format.skip_lines or format.keep_lines or format.trailer:
        return request, True
    text = start[:LARGE_RECORD].decode(format.encoding, "replace")
    first, *more = re.split(r"[\r\n]", text.lstrip(f"\ufeff{grammar.WHITESPACE}"), maxsplit=1)
    if not more and len(start) > LARGE_RECORD:
        return request, False
    if content.name.lower().endswith(_OF_LINES):
        return request, not re.match(r"\[|\{\s*$", first)
    with suppress(ValueError, RecursionError):
        return request, isinstance(grammar.DECODER.decode(first), dict)
    return request, False
