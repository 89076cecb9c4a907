"""Holding a block back until every value that its records need from other blocks is known.

A value of an enclosing element may stand after a million records. So may a second such value, which
makes those records rejects. Only those values stay in memory, while the blocks wait on disk.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

import polars as pl

from incoming_pipeline.model.table import LINE, PARENT_LINE
from incoming_pipeline.readers import limits
from incoming_pipeline.readers.request import Request
from incoming_pipeline.readers.xml import markup
from incoming_pipeline.readers.xml.markup import OWN_TEXT
from incoming_pipeline.readers.xml.nodes import NODES, Block, Document, Element, Path
from incoming_pipeline.readers.xml.plan import Plan
from incoming_pipeline.readers.xml.sources import Kind
from incoming_pipeline.readers.xml.waiting import Waiting

_AT, _PATH = pl.col("at"), pl.col("path")
_NO_NODES = NODES.to_frame()


@dataclass
class Span:
    """What is kept of an element that is divided between blocks."""

    path: Path
    nodes: dict[int, pl.DataFrame] = field(default_factory=dict)
    """The nodes inside it that columns need, by the number of their path."""
    text: bytearray = field(default_factory=bytearray)
    """Its text, if it is a record. See `Gathered.own_text`."""
    is_closed: bool = False


@dataclass(frozen=True)
class Gathered:
    """A block, with only the nodes that are needed."""

    block: Block
    by_path: dict[int, pl.DataFrame]
    records: list[pl.DataFrame]
    """For each kind, the records that start here: `at`, `end`, `_line` and any `_parent_line`."""
    progress: float
    spans: dict[int, Span] = field(default_factory=dict)
    """The elements that reach into other blocks, by the byte at which they start."""

    def nodes(self, within: Path, place: int | None) -> pl.DataFrame:
        """The nodes at path number `place`, in each element at `within` that this block touches."""
        if place is None:
            return _NO_NODES
        own = self.by_path.get(place, _NO_NODES)
        kept = [
            s.nodes[place] for s in self.spans.values() if s.path == within and place in s.nodes
        ]
        if not kept:
            return own
        before = (each.filter(self.block.start > _AT) for each in kept)
        after = (each.filter(self.block.end <= _AT) for each in kept)
        return pl.concat([*before, own, *after], rechunk=True)

    def inner_records(self, plan: Plan, path: Path) -> list[tuple[int, int]]:
        """The `at` and `end` of the records in the elements at a path, as far as the block goes."""
        kinds, block = plan.records_in(path), self.block
        places = {plan.places.get(plan.sources[kind].path) for kind in kinds}
        earlier = [(e.at, e.end) for e in block.divided if e.path in places and e.at < block.start]
        found = pl.DataFrame(earlier, {"at": pl.Int64, "end": pl.Int64}, orient="row")
        found = pl.concat([found, *(self.records[kind].select("at", "end") for kind in kinds)])
        found = found.sort("at")
        return found.select(_AT.clip(block.start), pl.col("end").fill_null(block.end)).rows()

    def own_text(self, at: int, end: int | None, inner: Sequence[tuple[int, int]]) -> bytes:
        """This block's share of a record, less its `inner` records and the space after each."""
        at, end, found = max(at, self.block.start), end or self.block.end, []
        for start, after in inner[bisect_left(inner, (at, 0)) : bisect_left(inner, (end, 0))]:
            if start >= at:
                found.append(self.block.between(at, start).lstrip())
                at = after
        return b"".join([*found, self.block.between(at, end).lstrip()])


class Gathering:
    """One pass over a file."""

    def __init__(self, request: Request, kinds: Sequence[Kind]) -> None:
        self.plan = Plan(kinds, rescues=request.rescues)
        self.filled: set[int] = set()
        """The paths that have had any text."""
        self._request = request
        self._document = Document(request, self._is_whole)
        self._open: dict[int, Span] = {}
        self._last_lines = [0] * len(kinds)

    def __iter__(self) -> Iterator[Gathered]:
        """The blocks that have records."""
        spans: deque[dict[int, Span]] = deque()
        with closing(Waiting[Gathered]()) as waiting:
            for block in self._document.blocks():
                self.plan.see(self._document.paths)
                gathered = self._gathered(block)
                own = {each.at: self._span(each, gathered) for each in self._divided(block)}
                if any(map(len, gathered.records)):
                    waiting.put(gathered)
                    spans.append(own)
                while spans and self._is_settled(spans[0]):
                    yield replace(waiting.take(), spans=spans.popleft())
            while spans:
                yield replace(waiting.take(), spans=spans.popleft())

    def _is_whole(self, path: Path) -> bool:
        self.plan.see(self._document.paths)
        return self.plan.is_whole(path)

    def _is_settled(self, spans: dict[int, Span]) -> bool:
        """Whether a block can go out: its elements have ended, and every optional column is seen.

        A column with `if_absent` must be in all batches or in none.
        """
        absent = (c for each in self.plan.sources for c in each.absent(self.plan.places))
        return all(s.is_closed for s in spans.values()) and not any(c.optional for c in absent)

    def _divided(self, block: Block) -> list[Element]:
        paths = self._document.paths
        return [each for each in block.divided if paths[each.path] in self.plan.needed]

    def _gathered(self, block: Block) -> Gathered:
        plan, nodes = self.plan, block.nodes
        unsure = nodes.filter(~_PATH.is_in(self.filled), pl.col("text").is_not_null())
        self.filled.update(unsure.filter(pl.col("text").str.contains(r"\S"))["path"].unique())
        needed = nodes.filter(_PATH.is_in(set[int]().union(*plan.needed.values())))
        by_path = {
            place: _with_xml(own, block) if place in plan.as_xml else own
            for (place,), own in needed.partition_by("path", as_dict=True).items()
        }
        places = (plan.places.get(each.path, -1) for each in plan.sources)
        records = self._numbered([by_path.get(p, _NO_NODES).select("at", "end") for p in places])
        for own, sources in zip(records, plan.sources, strict=True):
            is_long = own["end"] - own["at"] > limits.RECORD_BYTES
            if is_long.any() and not plan.records_in(sources.path):
                raise limits.element_too_long(own[LINE].filter(is_long)[0])
        block = replace(block, nodes=_NO_NODES)
        return Gathered(block, by_path, records, self._request.content.progress())

    def _numbered(self, records: list[pl.DataFrame]) -> list[pl.DataFrame]:
        """Adds `_line` and `_parent_line`. All kinds are counted together, in document order."""
        before, found = self._last_lines, list[pl.DataFrame]()
        for kind, own in enumerate(records):
            lines = pl.int_range(len(own), eager=True) + (max(before) + 1)
            for other, each in enumerate(records):
                if other != kind:
                    lines += each["at"].search_sorted(
                        own["at"], "right" if other < kind else "left"
                    )
            own = own.with_columns(lines.alias(LINE))
            if (parent := self.plan.sources[kind].kind.parent) is not None:
                known = pl.concat([pl.Series([before[parent]]), found[parent][LINE]])
                places = found[parent]["at"].search_sorted(own["at"], "right")
                own = own.with_columns(known.gather(places).alias(PARENT_LINE))
            found.append(own)
        self._last_lines = [
            own[LINE][-1] if len(own) else last for own, last in zip(found, before, strict=True)
        ]
        return found

    def _span(self, element: Element, gathered: Gathered) -> Span:
        plan, path = self.plan, self._document.paths[element.path]
        span = self._open.setdefault(element.at, Span(path))
        is_inside = _AT.is_between(element.at, element.end or gathered.block.end, closed="left")
        is_record = any(each.path == path for each in plan.sources)
        for place in plan.needed[path] & gathered.by_path.keys():
            own = gathered.by_path[place].filter(is_inside)
            kept = span.nodes.get(place, _NO_NODES)
            is_rescued = any(place in each for each in plan.undeclared)
            if not is_rescued and self._document.paths[place][-1] != OWN_TEXT:
                own = own.head(2 - len(kept))  # enough to show that a column has more than one
            # Made anew, since a slice would keep the whole block's texts in memory.
            span.nodes[place] = pl.concat([kept, pl.DataFrame(own.rows(), NODES, orient="row")])
        if is_record:
            inner = gathered.inner_records(plan, path)
            span.text += gathered.own_text(element.at, element.end, inner)
        size = sum(each["text"].str.len_bytes().sum() + len(each) for each in span.nodes.values())
        if max(size, len(span.text)) > limits.RECORD_BYTES:
            raise limits.element_too_long()
        if element.end is not None:
            self._open.pop(element.at).is_closed = True
        return span


def _with_xml(nodes: pl.DataFrame, block: Block) -> pl.DataFrame:
    """Gives each element that holds others its XML as its text."""
    rows = nodes["holds_elements"].arg_true()
    if rows.is_empty():
        return nodes
    texts = [markup.inside(block.between(*ends)) for ends in nodes[rows, ["at", "end"]].rows()]
    return nodes.with_columns(nodes["text"].clone().scatter(rows, texts))
