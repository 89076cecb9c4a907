"""Printing: results to standard output, the rest to standard error."""

import shutil
import sys
import textwrap
from collections.abc import Sequence
from typing import TextIO

from incoming_pipeline.model.names import without_escapes


def _write(text: str, stream: TextIO) -> None:
    # A file's name or value must not be able to steer the terminal.
    plain = without_escapes(text)
    encoding = stream.encoding or "utf-8"
    stream.write(plain.encode(encoding, "backslashreplace").decode(encoding) + "\n")
    stream.flush()


def say(text: str = "") -> None:
    _write(text, sys.stdout)


def complain(text: str) -> None:
    _write(text, sys.stderr)


def indented(text: str) -> str:
    """Wrapped to the terminal, but for commands, which stay whole for copying."""
    width, lines = shutil.get_terminal_size((100, 24)).columns, []
    for line in text.splitlines():
        prose, colon, command = line.partition(": incoming ")
        if len(line) + 4 <= width:
            lines.append(f"    {line}")
            continue
        lines += textwrap.wrap(
            prose + colon[:1],
            width,
            initial_indent="    ",
            subsequent_indent=" " * (6 + len(line) - len(line.lstrip())),
            break_long_words=False,
            break_on_hyphens=False,
        )
        lines += [f"      incoming {command}"] if command else []
    return "\n".join(lines)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    """The header's line and a line for each row. Numbers stand to the right."""
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    right = [any(type(row[index]) is int for row in rows) for index in range(len(header))]
    return [
        "  ".join(
            cell.rjust(width) if is_number else cell.ljust(width)
            for cell, width, is_number in zip(line, widths, right, strict=True)
        ).rstrip()
        for line in cells
    ]


def _cell(value: object) -> str:
    return "" if value is None else str(value).replace("\n", "\\n")
