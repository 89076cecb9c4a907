"""Which elements of a document repeat, and the path of every value in them."""

from collections import Counter
from dataclasses import dataclass, field, replace

import polars as pl

from incoming_pipeline.config.format import XmlFormat
from incoming_pipeline.model.faults import fault
from incoming_pipeline.readers.preview import Nested, Preview
from incoming_pipeline.readers.request import FormatRequest, Request
from incoming_pipeline.readers.xml.markup import OWN_TEXT
from incoming_pipeline.readers.xml.nodes import Document, Path
from incoming_pipeline.readers.xml.sources import (
    NO_RECORDS,
    Kind,
    Sources,
    is_element,
    is_inside,
    spelled,
    steps_of,
)


@dataclass
class Outline:
    counts: Counter[Path] = field(default_factory=Counter)
    """How often each path occurs, in the order in which the paths first appear."""
    repeating: set[Path] = field(default_factory=set)
    """The paths that occur more than once inside some element."""
    values: list[Path] = field(default_factory=list)
    """The paths that have text, or have nothing below them."""

    def likely_records(self) -> Path:
        """The path of the records: of the outermost repeating elements, the one that holds the
        most.
        """
        holders = {path[:-1] for path in self.counts}
        outermost = [p for p in self.counts if p in self.repeating and not self.repeats(p[:-1])]
        found = [path for path in outermost if path in holders]
        path = next(iter(self.counts))
        if found or (outermost and all(self.repeats(each) for each in self.values)):
            return max(found or outermost, key=self._size)
        # A file of one record: it is below the elements that hold nothing else.
        while len(inner := [p for p in self.counts if p[:-1] == path and is_element(p)]) == 1:
            if inner[0] not in holders:
                break
            path = inner[0]
        return path

    def repeats(self, path: Path, below: Path = ()) -> Path | None:
        """The outermost repeating element on the way from `below` to `path`, if there is one."""
        steps = (path[:depth] for depth in range(len(below) + 1, len(path) + 1))
        return next((each for each in steps if each in self.repeating), None)

    def sources(self, record: Path) -> tuple[list[str], list[str]]:
        """The sources of a record's columns, and those of the values that no column can hold.

        An element is read as XML if it has repeating elements, or text beside elements.
        """
        lists = (self.repeats(path, record) for path in self.values if is_inside(path, record))
        mixed = (path for path in self.values if path[-1] == OWN_TEXT and is_inside(path, record))
        as_xml = {path[:-1] for path in (*lists, *mixed) if path} - {record}
        columns, left_out = dict[str, None](), dict[str, None]()
        for path in self.values:
            steps = (path[:depth] for depth in range(len(path)) if path[depth][0] != "@")
            path = next((each for each in steps if each in as_xml), path)
            if not is_inside(path, record):
                branches = (path[: depth + 1] for depth in range(len(path)))
                branch = next((each for each in branches if not is_inside(record, each)), path)
                left_out[spelled(branch, record)] = None
            elif repeated := self.repeats(path, record):
                left_out[spelled(repeated, record)] = None
            else:
                columns[spelled(path, record)] = None
        return [*columns], [*left_out]

    def parts(self, record: Path) -> tuple[list[str], list[Nested]]:
        """The sources of a record's own values, and the elements that repeat in it."""
        inside = [path for path in self.values if is_inside(path, record)]
        mixed = {path[:-1] for path in inside if path[-1] == OWN_TEXT} - {record}
        columns, lists = dict[str, None](), dict[Path, None]()
        for path in inside:
            steps = (path[:depth] for depth in range(len(path)) if path[depth][0] != "@")
            path = next((each for each in steps if each in mixed), path)
            if repeated := self.repeats(path, record):
                lists[repeated] = None
            else:
                columns[spelled(path, record)] = None
        nested: list[Nested] = []
        for path in lists:
            (own, inner), way = self.parts(path), spelled(path, record)
            # An element with no value of its own is only a step on the way to those in it.
            passed = (replace(each, path=f"{way}/{each.path}") for each in inner)
            nested += [Nested(way, tuple(own), tuple(inner))] if own else passed
        return [*columns], nested

    def _size(self, element: Path) -> int:
        return sum(count for path, count in self.counts.items() if is_inside(path, element))


def outline_of(request: Request) -> Outline:
    document = Document(request, lambda _: False)
    counts, firsts, last_parents = Counter[int](), dict[int, int](), dict[int, int]()
    repeating, filled, parent = set[int](), set[int](), pl.col("parent")
    for block in document.blocks():
        summary = block.nodes.group_by("path").agg(
            pl.len(),
            pl.col("at").first(),
            pl.col("text").str.contains(r"\S").any(),
            first=parent.first(),
            last=parent.last(),
            parents=parent.n_unique(),
        )
        for place, count, at, has_text, first, last, parents in summary.rows():
            counts[place] += count
            firsts.setdefault(place, at)
            filled.update([place] if has_text else [])
            repeating.update([place] if parents < count or last_parents.get(place) == first else [])
            last_parents[place] = last
    paths = {place: document.paths[place] for place in sorted(firsts, key=lambda p: (firsts[p], p))}
    holders = {path[:-1] for path in paths.values()}
    return Outline(
        Counter({path: counts[place] for place, path in paths.items()}),
        {paths[place] for place in repeating if paths[place][-1] != OWN_TEXT},
        [path for place, path in paths.items() if place in filled or path not in holders],
    )


def preview(request: FormatRequest[XmlFormat]) -> list[Preview]:
    outline, given = outline_of(request), request.format.records
    root = next(iter(outline.counts))
    record = steps_of(given) or root if given else outline.likely_records()
    if record not in outline.counts:
        Sources(Kind(str(given), ()), record).check_no_records(outline.counts)
    columns, left_out = outline.sources(record)
    own, nested = outline.parts(record)
    if own and nested:
        columns, left_out = own, [path for path in left_out if path.startswith("..")]
    if not columns:
        problem = NO_RECORDS(
            "the file has no element with a value at {path}", path="/".join(record)
        )
        raise fault(
            problem, "Give a file that has records, or set format.records", "format.records"
        )
    return [
        Preview(
            [],
            columns=dict.fromkeys(columns),
            records="/".join(record),
            left_out=(*left_out,),
            nested=tuple(nested) if own else (),
        )
    ]
