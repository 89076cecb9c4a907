"""A document as a table of its elements, attributes and texts, a few megabytes at a time."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Self

import polars as pl

from incoming_pipeline.model.faults import Place
from incoming_pipeline.model.problems import FromFile
from incoming_pipeline.readers import limits
from incoming_pipeline.readers.request import Request, shown
from incoming_pipeline.readers.xml import markup
from incoming_pipeline.readers.xml.checking import well_formed
from incoming_pipeline.readers.xml.prefixes import Prefixes

Path = tuple[str, ...]
"""Local names, from the root element on. An attribute's starts with "@"."""

NODES = pl.Schema(
    {
        "at": pl.Int64(),  # the byte at which its tag starts; for a text, the tag before it
        "end": pl.Int64(),  # the byte after an element, if the block has its end tag
        "parent": pl.Int64(),  # the `at` of the element that it is in
        "path": pl.Int64(),  # a place in `Document.paths`
        "text": pl.String(),  # null for xsi:nil, and for an element that holds elements
        "holds_elements": pl.Boolean(),
    }
)

_AT = pl.col("at")
_AHEAD = 2
_LOCAL_NAME = r"^(?:[^\s:]+:)?([^\s/]+)"
_NAMES_STRIDE = 1 << 32
_ABOVE_THE_ROOT = -1


@dataclass(frozen=True)
class Element:
    at: int
    path: int
    end: int | None = None


@dataclass(frozen=True)
class Block:
    """A piece of the document. It ends before a start tag, so a leaf element is never divided."""

    data: bytes
    start: int
    nodes: pl.DataFrame
    """A frame of `NODES`. The nodes of one path are in the document's order."""
    divided: list[Element]
    """The elements that start in an earlier block, or end in a later one."""

    @property
    def end(self) -> int:
        return self.start + len(self.data)

    def between(self, start: int, end: int) -> bytes:
        return self.data[start - self.start : end - self.start]


@dataclass(frozen=True)
class _Stretch:
    """Bytes of a document, with what `markup.nodes` finds in them."""

    data: bytes
    start: int
    nodes: pl.DataFrame
    ends: pl.DataFrame

    @classmethod
    def of(cls, data: bytes, masked: bytes, start: int, meanings: pl.DataFrame) -> Self:
        return cls(data, start, *markup.nodes(masked, start, meanings))

    @classmethod
    def joined(cls, some: Sequence[Self]) -> Self:
        nodes, ends = pl.concat(s.nodes for s in some), pl.concat(s.ends for s in some)
        return cls(b"".join(each.data for each in some), some[0].start, nodes, ends)

    @property
    def descent(self) -> int:
        """How many more elements start than end in these bytes."""
        return int(self.nodes["is_element"].sum()) - len(self.ends)

    def below(self, depth: int) -> Self:
        nodes, ends = (f.with_columns(f["depth"] + depth) for f in (self.nodes, self.ends))
        return replace(self, nodes=nodes, ends=ends)

    def after(self, at: int) -> Self:
        nodes, ends = self.nodes.filter(at <= _AT), self.ends.filter(pl.col("end") > at)
        return type(self)(self.data[at - self.start :], at, nodes, ends)


class Document:
    def __init__(self, request: Request, is_whole: Callable[[Path], bool]) -> None:
        """`is_whole` says if the elements at a path must not be divided between blocks."""
        self.paths: list[Path] = []
        """Every path seen so far. A path's number is its place in this list."""
        self._request, self._is_whole = request, is_whole
        self._places: dict[tuple[int, str], int] = {}
        self._open: list[Element] = []

    def blocks(self) -> Iterator[Block]:
        held, size, least, depth = list[_Stretch](), 0, 0, 0
        for stretch in _taken_apart(self._request):
            held.append(stretch.below(depth))
            size, depth = size + len(stretch.data), depth + stretch.descent
            if size < least and depth:
                continue
            whole = _Stretch.joined(held)
            block = self._block(whole)
            held, size = [whole.after(block.end)], len(whole.data) - len(block.data)
            if size > limits.RECORD_BYTES:
                raise limits.element_too_long()
            # Waiting for twice as much keeps a long element from being parsed again for each piece.
            least = min(2 * size, limits.RECORD_BYTES)
            yield block

    def _block(self, stretch: _Stretch) -> Block:
        """As much of the stretch as divides no element that must stay whole."""
        data, (nodes, divided) = stretch.data, self._placed(stretch.nodes, stretch.ends)
        still_open = [each for each in divided if each.end is None]
        whole = (each.at for each in still_open if self._is_whole(self.paths[each.path]))
        if (cut := next(whole, None)) is not None:
            data, nodes = data[: cut - stretch.start], nodes.filter(cut > _AT)
            divided = [each for each in divided if each.at < cut]
        self._open = [each for each in divided if each.end is None]
        return Block(data, stretch.start, nodes, divided)

    def _placed(
        self, nodes: pl.DataFrame, closing: pl.DataFrame
    ) -> tuple[pl.DataFrame, list[Element]]:
        """Finds parents, paths and ends, a level at a time from the root down."""
        ends_by_depth = closing.partition_by("depth", as_dict=True)
        names = nodes["name"].unique(maintain_order=True)
        nodes = nodes.with_columns(nodes["name"].cast(pl.Enum(names)).to_physical())
        local = names.str.extract(_LOCAL_NAME).to_list()
        by_depth = nodes.partition_by("depth", as_dict=True)
        above = pl.DataFrame({"at": [-1], "path": [_ABOVE_THE_ROOT]})
        found, divided = [NODES.to_frame()], list[Element]()
        for depth in range(1, max(len(self._open), *(key[0] for key in by_depth), 0) + 1):
            level = by_depth.get((depth,), nodes.clear())
            parents = above[above["at"].search_sorted(level["at"], "right") - 1]
            paths = self._paths_of(parents["path"], level["name"], local)
            level = level.with_columns(parent=parents["at"], path=paths)
            elements, earlier = level.filter("is_element"), self._open[depth - 1 : depth]
            if depth > limits.NESTING and len(elements):
                path = shown("/".join(self.paths[elements["path"][0]]))
                raise limits.too_deep(Place(part=FromFile(f"element {path}")), "XML")
            # At one depth, each element ends before the next starts.
            ends = ends_by_depth.get((depth,), closing.clear())["end"]
            ends = ends.extend_constant(None, len(earlier) + len(elements) - len(ends))
            elements = elements.with_columns(ends[len(earlier) :])
            divided += [replace(each, end=ends[0]) for each in earlier]
            if len(elements) and ends[-1] is None:
                divided.append(Element(elements["at"][-1], elements["path"][-1]))
            others = level.filter(~level["is_element"]).with_columns(end=pl.lit(None, pl.Int64))
            found += [elements.select(*NODES), others.select(*NODES)]
            before = pl.DataFrame([(e.at, e.path) for e in earlier], above.schema, orient="row")
            above = pl.concat([before, elements.select("at", "path")], rechunk=True)
        return pl.concat(found), divided

    def _paths_of(self, parents: pl.Series, names: pl.Series, local: list[str]) -> pl.Series:
        keys = parents * _NAMES_STRIDE + names
        distinct, places = keys.unique(maintain_order=True), []
        for key in distinct.to_list():
            parent, name = key // _NAMES_STRIDE, local[key % _NAMES_STRIDE]
            if (parent, name) not in self._places:
                if len(self.paths) == limits.COLUMNS:
                    raise limits.too_many_keys("paths")
                self._places[parent, name] = len(self.paths)
                self.paths.append((*self.paths[parent], name) if parent >= 0 else (name,))
            places.append(self._places[parent, name])
        order = distinct.arg_sort()
        found = pl.Series(places, dtype=pl.Int64).gather(order)
        return found.gather(distinct.gather(order).search_sorted(keys))


def _taken_apart(request: Request) -> Iterator[_Stretch]:
    """Parses the next stretches in threads, since Polars uses only one core for a column."""
    with ThreadPoolExecutor(_AHEAD) as pool:
        started, prefixes = deque[Future[_Stretch]](), Prefixes()
        for data, masked, start in _cut_at_tags(well_formed(request, prefixes)):
            meanings = prefixes.meanings_from(start)
            started.append(pool.submit(_Stretch.of, data, masked, start, meanings))
            if len(started) > _AHEAD:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def _cut_at_tags(pieces: Iterator[bytes]) -> Iterator[tuple[bytes, bytes, int]]:
    """Runs of bytes that end before a start tag, each with its masked form and its offset."""
    held, start = b"", 0
    for piece, following in pairwise(chain(filter(None, pieces), [b""])):
        held += piece
        masked = markup.masked(held)
        size = markup.before_last_start_tag(masked) if following else len(held)
        if masked.find(b"<", 0, size) >= 0:
            data = held[:size]
            yield data, data if masked is held else masked[:size], start
            held, start = held[size:], start + size
        if len(held) > limits.RECORD_BYTES:
            raise limits.element_too_long()
