"""Reading a whole file under a guessed layout."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

import polars as pl

from incoming_pipeline.commands.infer.evidence import Evidence
from incoming_pipeline.commands.infer.layout import guess_layout
from incoming_pipeline.commands.infer.naming import column_names
from incoming_pipeline.commands.infer.strays import StraySearch
from incoming_pipeline.config import Column, Format
from incoming_pipeline.model.batch import TextBatch
from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.model.table import LINE
from incoming_pipeline.readers import Preview, header_key, previews, read
from incoming_pipeline.validation.cast import cast
from incoming_pipeline.validation.spelling import Spelling


class Study:
    def __init__(self, path: Path, given: Format, found: list[Preview] | None = None) -> None:
        self.given = given
        self.layout = guess_layout(found or previews(path, given), given)
        self.format = given.model_dump(exclude_unset=True) | self.layout.format
        names = column_names(self.layout.titles)
        places = self.layout.places or _sources(names, self.layout.titles)
        self.places = dict(zip(names, places, strict=True))
        """The settings that find each column, by its name."""
        self.evidence = {name: Evidence(given.null_values) for name in names}
        self.types = {n: type for n, type in zip(names, self.layout.types, strict=False) if type}
        """The types that the file itself gives, where they hold every value."""
        self.rejected = self.skipped = 0
        self.first_reject = ""
        self.notes: list[str] = []
        format = Format.model_validate(self.format)
        search = StraySearch(names, format.delimiter)
        columns = [Column.model_validate({"name": n, **place}) for n, place in self.places.items()]
        for batch in read(path, path.name, format, columns):
            self._see(batch)
            search.see(batch)
        self.strays = search.found() if self.layout.has_lines else []

    def _see(self, batch: TextBatch) -> None:
        unstorable = pl.any_horizontal(pl.exclude(LINE).str.contains("\0", literal=True))
        nuls = batch.values.filter(unstorable).select(line=LINE, reason=pl.lit("has a NUL"))
        rejects = pl.concat([batch.rejects.select("line", "reason"), nuls])
        self.rejected += rejects["line"].n_unique()
        self.skipped += batch.skipped
        for line, reason in rejects.head(1).rows():
            self.first_reject = self.first_reject or f"line {line} {reason}"
        self.notes += [*batch.notes, *batch.notices]
        for name, evidence in self.evidence.items():
            texts, typed = batch.values[name], None if batch.typed is None else batch.typed[name]
            evidence.see(texts, typed)
            if name in self.types and cast(texts, self.types[name], Spelling(), typed).flaws:
                del self.types[name]


def study(path: Path, given: Format) -> Study:
    found = previews(path, given)
    rows = (row for each in found if each.delimiter for row in each.rows)
    if "escape" not in given.model_fields_set and any('\\"' in row.text for row in rows):
        # A backslash before a quote is an escape only if the whole file reads well that way.
        with suppress(FileFault):
            escaped = Study(path, given.model_copy(update={"escape": "\\"}))
            if not escaped.rejected:
                return escaped
    return Study(path, given, found)


def without_strays(path: Path, first: Study) -> Study | None:
    """The file read again, if the strays' patterns leave out those rows and no others."""
    if not first.strays:
        return None
    patterns = dict.fromkeys([*first.given.skip_lines, *(each.pattern for each in first.strays)])
    try:
        second = Study(path, first.given.model_copy(update={"skip_lines": (*patterns,)}))
    except FileFault:
        return None
    is_exact = second.skipped == first.skipped + len(first.strays)
    return second if is_exact and second.places == first.places else None


def _sources(names: list[str], titles: list[str]) -> list[dict[str, object]]:
    """A `source` for each column whose name does not find its header."""
    keys = Counter(map(header_key, titles))
    return [
        {}
        if header_key(name) == header_key(title) and keys[header_key(title)] == 1
        else {"source": title}
        for name, title in zip(names, titles, strict=True)
    ]
