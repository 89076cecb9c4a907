"""A file's rejects, grouped by cause, for a message."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

import polars as pl

from incoming_pipeline.model.sections import Section, place

_EXAMPLES = 3
_MOST_CAUSES = 50
_MOST_SHOWN = 80


def describe(rejects: Iterable[pl.DataFrame], sections: Sequence[Section] = ()) -> list[str]:
    """Lines that give each cause's count and first examples."""
    counts: Counter[tuple[str | None, str]] = Counter()
    examples: defaultdict[tuple[str | None, str], list[str]] = defaultdict(list)
    for frame in rejects:
        kinds = frame.group_by("column_name", "cause", maintain_order=True)
        for kind in kinds.agg(pl.len(), pl.col("line", "value", "reason").head(_EXAMPLES)).rows():
            column, cause, count, *first = kind
            counts[column, cause] += count
            shown = examples[column, cause]
            wanted = islice(zip(*first, strict=True), _EXAMPLES - len(shown))
            shown += [_example(column, place(line, sections), *rest) for line, *rest in wanted]
    lines = []
    for (column, cause), count in list(counts.items())[:_MOST_CAUSES]:
        lines.append(f"  {f'{column}: ' if column else ''}{cause} ({count:,})")
        lines += [f"    {text}" for text in examples[column, cause]]
    if len(counts) > _MOST_CAUSES:
        lines.append(f"  and {len(counts) - _MOST_CAUSES:,} more causes")
    return lines


def _example(column: str | None, line: str, value: str | None, reason: str) -> str:
    where = f"{line}, column {column}" if column else line
    if value is None:
        return _printable(f"{where}: {reason}")
    return _printable(f"{where}: {quoted(value)} {reason}")


def quoted(value: str) -> str:
    """A file's value, short and safe to print."""
    shown = value if len(value) <= _MOST_SHOWN else f"{value[:_MOST_SHOWN]}…"
    return _printable(f'"{shown}"')


def _printable(text: str) -> str:
    """Shows what is invisible, and keeps a file's control characters from the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
