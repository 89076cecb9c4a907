"""Where a prefix stands for XML Schema's own namespace, as `xsi` usually does."""

from collections import defaultdict
from xml.parsers.expat import XMLParserType

import polars as pl

_SCHEMA_INSTANCE = "http://www.w3.org/2001/XMLSchema-instance"
MEANINGS = pl.Schema({"at": pl.Int64(), "prefix": pl.String(), "is_xsi": pl.Boolean()})
"""From the byte `at` on, the prefix stands for that namespace, or no longer does."""


class Prefixes:
    """Follows the namespace declarations that a parser meets."""

    def __init__(self) -> None:
        self._declared = defaultdict[str, list[bool]](list)
        """For each prefix, its declarations in the open elements, from the outermost on."""
        self._xsi = set[str]()
        self._changes = list[tuple[int, str, bool]]()

    def follow(self, parser: XMLParserType) -> None:
        def begin(prefix: str, namespace: str) -> None:
            self._declared[prefix].append(namespace == _SCHEMA_INSTANCE)
            self._note(prefix, parser.CurrentByteIndex)

        def end(prefix: str) -> None:
            self._declared[prefix].pop()
            # Where it is not declared it cannot be used, so its last meaning may as well stay.
            if self._declared[prefix]:
                self._note(prefix, parser.CurrentByteIndex + 1)
            else:
                del self._declared[prefix]

        parser.StartNamespaceDeclHandler, parser.EndNamespaceDeclHandler = begin, end

    def meanings_from(self, start: int) -> pl.DataFrame:
        """The `MEANINGS` that hold at this byte or later. Earlier ones are forgotten."""
        latest = {change[1]: change for change in self._changes if change[0] < start}
        later = [change for change in self._changes if change[0] >= start]
        self._changes = [*sorted(change for change in latest.values() if change[2]), *later]
        return pl.DataFrame(self._changes, MEANINGS, orient="row")

    def _note(self, prefix: str, at: int) -> None:
        if (is_xsi := self._declared[prefix][-1]) != (prefix in self._xsi):
            self._xsi ^= {prefix}
            self._changes.append((at, prefix, is_xsi))
