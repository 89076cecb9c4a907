"""Reading a whole file under a guessed layout, and writing the feed that loads it."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
from pydantic import ValidationError

from incoming_pipeline.commands.infer.choice import choose, date_order, decimal_mark
from incoming_pipeline.commands.infer.evidence import Evidence
from incoming_pipeline.commands.infer.layout import Layout, guess_layout
from incoming_pipeline.commands.infer.naming import column_names, feed_name, pattern_for
from incoming_pipeline.commands.infer.writing import comment, flow
from incoming_pipeline.config import Column, Format
from incoming_pipeline.model.batch import TextBatch
from incoming_pipeline.model.errors import ConfigError, FileFault
from incoming_pipeline.model.table import LINE
from incoming_pipeline.readers import header_key, previews, read


def infer(path: Path, *, encoding: str = "utf-8") -> str:
    """The YAML of one feed, indented to stand under `feeds:`. FileFault if there can be none."""
    try:
        format = Format(encoding=encoding)
    except ValidationError:
        raise ConfigError(f'"{encoding}" is not an encoding. Try cp1252 or utf-16') from None
    found = previews(path, format)
    study = None
    if any(each.delimiter and '\\"' in row.text for each in found for row in each.rows):
        # A backslash before a quote is an escape only if the whole file reads well that way.
        with suppress(FileFault):
            study = _study(path, Format(encoding=encoding, escape="\\"))
    if study is None or study.rejected:
        study = _study(path, format)
    return "".join(f"  {line}\n" for line in _lines(path.name, study))


@dataclass
class _Study:
    layout: Layout
    columns: list[dict[str, object]]
    evidence: dict[str, Evidence]
    rejected: int = 0
    first_reject: str = ""
    notes: list[str] = field(default_factory=list)

    def see(self, batch: TextBatch) -> None:
        unstorable = pl.any_horizontal(pl.exclude(LINE).str.contains("\0", literal=True))
        nuls = batch.values.filter(unstorable).select(line=LINE, reason=pl.lit("has a NUL"))
        rejects = pl.concat([batch.rejects.select("line", "reason"), nuls])
        self.rejected += rejects["line"].n_unique()
        for line, reason in rejects.head(1).rows():
            self.first_reject = self.first_reject or f"line {line} {reason}"
        self.notes += batch.notes
        for name, evidence in self.evidence.items():
            evidence.see(batch.values[name], None if batch.typed is None else batch.typed[name])


def _study(path: Path, given: Format) -> _Study:
    layout = guess_layout(previews(path, given))
    layout.format = given.model_dump(exclude_defaults=True) | layout.format
    names = column_names(layout.titles)
    places = layout.places or _sources(names, layout.titles)
    columns = [{"name": name, **place} for name, place in zip(names, places, strict=True)]
    study = _Study(layout, columns, {name: Evidence() for name in names})
    format = Format.model_validate(layout.format)
    for batch in read(path, path.name, format, [Column.model_validate(c) for c in columns]):
        study.see(batch)
    return study


def _sources(names: list[str], titles: list[str]) -> list[dict[str, object]]:
    """A `source` for each column whose name does not find its header."""
    keys = Counter(map(header_key, titles))
    return [
        {}
        if header_key(name) == header_key(title) and keys[header_key(title)] == 1
        else {"source": title}
        for name, title in zip(names, titles, strict=True)
    ]


def _lines(file_name: str, study: _Study) -> list[str]:
    evidence = list(study.evidence.values())
    mark, order = decimal_mark(evidence), date_order(evidence)
    format = study.layout.format | {"decimal_mark": mark, "date_order": order}
    format = {setting: value for setting, value in format.items() if value is not None}
    lines = [f"pattern: {flow(pattern_for(file_name))}"]
    lines += map(comment, [*study.layout.comments, *study.notes])
    if format:
        lines.append(f"format: {flow(format)}")
    if study.rejected:
        lines.append(comment(f"Records that cannot load: {study.rejected}. The first:"))
        lines.append(comment(study.first_reject))
        lines.append(f"max_rejected: {study.rejected}  # remove this, to have such files refused")
    lines.append("columns:")
    for column, seen in zip(study.columns, evidence, strict=True):
        choice = choose(seen, mark, order)
        line = f"  - {flow({'name': column['name'], 'type': choice.type} | column)}"
        lines.append(f"{line}  {comment(choice.comment)}" if choice.comment else line)
    return [f"{flow(feed_name(file_name))}:", *(f"  {line}" for line in lines)]
