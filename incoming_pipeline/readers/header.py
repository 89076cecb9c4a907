"""Finding the declared columns among a line's names."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from incoming_pipeline.config import Column
from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.readers.request import listed, shown

SEARCH_LINES = 10_000
SEARCH_CHARACTERS = 2_000_000

_IGNORED = re.compile(r"[\s_\ufeff\u200b]+")


def header_key(name: str) -> str:
    """What is left of a name without its letter case, spaces and underscores."""
    return _IGNORED.sub("", unicodedata.normalize("NFC", name).casefold()) or name.strip()


@dataclass(frozen=True)
class Header:
    names: Sequence[str]
    places: Mapping[str, int]
    """The 0-based field of each declared column that the file has, by the column's name."""

    @property
    def named_width(self) -> int:
        named = (place for place, name in enumerate(self.names) if name.strip())
        return max([*named, *self.places.values()]) + 1

    @property
    def undeclared(self) -> list[str]:
        taken = set(self.places.values())
        return [
            shown(name.strip())
            for place, name in enumerate(self.names)
            if name.strip() and place not in taken
        ]

    @property
    def unnamed(self) -> list[int]:
        taken = set(self.places.values())
        return [p for p, name in enumerate(self.names) if not name.strip() and p not in taken]


class HeaderSearch:
    """Tries lines in turn, and remembers the nearest miss for the message."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._keys = [header_key(column.header) for column in columns]
        self._spellings = Counter(map(header_key, {column.header for column in columns} - {""}))
        self._needed = {header_key(column.header) for column in columns if not column.optional} - {
            ""
        }
        self._nearest: tuple[str, Sequence[str]] | None = None
        self._score = (0, 0)

    def match(self, names: Sequence[str], where: str) -> Header | None:
        fields = defaultdict(list)
        for place, name in enumerate(names):
            fields[header_key(name)].append(place)
        held = sum(key in fields for key in self._spellings)
        if not held or not self._needed <= fields.keys():
            score = (held, 0 if held else min(2, len(fields.keys() - {""})))
            if score > self._score:
                self._nearest, self._score = (where, names), score
            return None
        if self._columns[0].position:
            return self._at_positions(names, where)
        places = {
            column.name: self._choose(column, {p: names[p].strip() for p in fields[key]}, where)
            for column, key in zip(self._columns, self._keys, strict=True)
            if key in fields
        }
        return Header(names, places)

    def _at_positions(self, names: Sequence[str], where: str) -> Header:
        """For a header whose names alone do not tell the columns apart."""
        places = positions(self._columns)
        names = [*names, *[""] * (max(places.values()) + 1 - len(names))]
        for column, key in zip(self._columns, self._keys, strict=True):
            if header_key(found := names[places[column.name]]) != key:
                raise FileFault(
                    f"{where}: field {column.position} of the header is {shown(found)}, where "
                    f"column {column.name} expects {shown(column.header)}. If the columns have "
                    "moved, correct their position"
                )
        return Header(names, places)

    def _choose(self, column: Column, candidates: dict[int, str], where: str) -> int:
        has_twin = self._spellings[header_key(column.header)] > 1
        if len(candidates) == 1 and not has_twin:
            return next(iter(candidates))
        exact = [place for place, name in candidates.items() if name == column.header.strip()]
        if len(exact) == 1 and (column.source or has_twin):
            return exact[0]
        found = " or ".join(f"field {place + 1} {shown(n)}" for place, n in candidates.items())
        raise FileFault(
            f"{where}: the header does not tell which is column {column.name}: {found}. "
            "Set its source to the exact spelling, give every column a position and a source, "
            "or correct the header"
        )

    def failure(self) -> FileFault:
        if self._nearest is None:
            return FileFault("the file is empty: it does not even have its header")
        where, names = self._nearest
        if any("\0" in name for name in names):
            return FileFault(f"{where} has NUL characters. Set format.encoding, such as utf-16-le")
        held = set(map(header_key, names))
        sought = [column for column in self._columns if not column.optional] or self._columns
        missing = [
            column.header for column in sought if header_key(column.header) not in {*held, ""}
        ]
        advice = (
            "If a column has another name there, set its source"
            if self._score[0]
            else "Check the columns' source, format.header, format.delimiter and format.encoding"
        )
        return FileFault(
            f"no header was found with the declared columns. The nearest is {where}, which lacks "
            f"{listed(missing)} and has {listed([shown(name) for name in names])}. {advice}"
        )


def joined_names(rows: Sequence[Sequence[str]], columns: Sequence[Column]) -> list[str]:
    """Each field's name in a header of several rows.

    Text has no merged cells: it shows one as a name and then blanks. So a blank takes the name to
    its left where only that gives a declared column.
    """
    fields = list(zip_longest(*([name.strip() for name in row] for row in rows), fillvalue=""))
    names = [" ".join(filter(None, parts)) for parts in fields]
    missing = {header_key(column.header) for column in columns} - {*map(header_key, names)}
    merged: list[str] = []
    for place, parts in enumerate(fields):
        first = next((row for row, part in enumerate(parts) if part), None)
        merged = [*(merged or parts)[:first], *parts[first:]] if first is not None else []
        name = " ".join(filter(None, merged))
        if name and header_key(name) in missing:
            names[place] = name
    return names


def positions(columns: Sequence[Column]) -> dict[str, int]:
    """The 0-based field of each column, in a file with no header."""
    given = [column for column in columns if not column.optional] or columns
    return {column.name: (column.position or n) - 1 for n, column in enumerate(given, 1)}
