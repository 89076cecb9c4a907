"""Where a JSON file's records are, and the path of every value in them."""

from collections.abc import Callable
from dataclasses import replace

from incoming_pipeline.model.batch import TextBatch
from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.model.table import LINE
from incoming_pipeline.readers import limits
from incoming_pipeline.readers.content import Content
from incoming_pipeline.readers.json.document import Document
from incoming_pipeline.readers.json.framing import (
    check,
    is_document,
    of_document,
    of_lines,
    opening,
)
from incoming_pipeline.readers.json.members import Member, members
from incoming_pipeline.readers.json.objects import take_apart
from incoming_pipeline.readers.preview import Preview
from incoming_pipeline.readers.request import Request
from incoming_pipeline.readers.text import Block

# An object with more keys than this, over all records, is a mapping: its keys are values.
_MOST_KEYS = 100


def preview(request: Request) -> list[Preview]:
    with request.content.repeatable() as again:
        if request.format.records is None and (records := _largest_array(request, again)):
            request = replace(
                request, format=request.format.model_copy(update={"records": records})
            )
        request, first_line = opening(replace(request, content=again()))
        is_strict, keys = is_document(request, first_line), _Keys()

        def see(block: Block) -> TextBatch:
            keys.see(take_apart(block, lambda _: False, is_strict=is_strict)[0])
            return TextBatch(block.records.select(LINE), block.texts)

        for _ in (of_document if is_strict else of_lines)(request, see):
            pass
    if not (paths := keys.paths()):
        raise FileFault("the file has no JSON object with a key, so it shows no columns")
    return [Preview([], columns=dict.fromkeys(paths), records=request.format.records)]


def _largest_array(request: Request, again: Callable[[], Content]) -> str:
    """The path with the most objects, if the file is one document."""
    request, first_line = opening(replace(request, content=again()))
    if request.content.name.lower().endswith((".jsonl", ".ndjson")) or first_line[:1] != "{":
        return ""
    try:
        sizes = {path: check(path, elements) for path, elements in Document(request).arrays()}
    except FileFault:
        return ""  # It may be lines. If not, reading it meets the same fault.
    return max((path for path in sizes if sizes[path]), key=sizes.__getitem__, default="")


class _Keys:
    """The keys of the objects at one path, in the order in which they first appear."""

    def __init__(self) -> None:
        self._inner: dict[str, _Keys | None] = {}
        """None where the value is one column: it is not always an object, or is a mapping."""

    def see(self, found: list[Member]) -> None:
        for member in sorted(found, key=lambda each: each.rows[0]):
            inner = self._inner.setdefault(member.key, _Keys())
            if inner and not inner._see_inside(member):
                self._inner[member.key] = None
        if len(self._inner) > limits.COLUMNS:
            raise limits.too_many_keys()

    def _see_inside(self, member: Member) -> bool:
        is_object = member.values.str.starts_with("{")
        if not (is_object | (member.values == "null")).all():
            return False
        try:
            found = list(members(member.rows.filter(is_object), member.values.filter(is_object)))
        except FileFault:
            return False
        if len({*self._inner, *(each.key for each in found)}) > _MOST_KEYS:
            return False
        self.see(found)
        return True

    def paths(self) -> list[str]:
        found = []
        for key, inner in self._inner.items():
            found += [f"{key}.{path}" for path in (inner.paths() if inner else [])] or [key]
        return found
