"""From a file's top rows to its delimiter or sheet, and its header."""

import re
from collections import Counter
from dataclasses import dataclass, field

from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.readers import Preview, Row

# A bare year is as likely to name a column as to be a value.
_VALUE = re.compile(r"(?!(19|20)\d\d$)[-+(]?[.,]?\d[\d\s.,:/TZ+-]*\)?")
_FIXED_WIDTH = 20


@dataclass
class Layout:
    titles: list[str]
    """Each column's name in the file; blank where it has none."""
    format: dict[str, object] = field(default_factory=dict)
    places: list[dict[str, object]] = field(default_factory=list)
    """Each column's position, or start and width, when no header places it."""
    comments: list[str] = field(default_factory=list)


def guess_layout(previews: list[Preview]) -> Layout:
    filled = [preview for preview in previews if preview.rows]
    if not filled:
        raise FileFault("the file is empty, so there is nothing to make a feed from")
    if any("\0" in field for field in filled[0].rows[0].fields):
        raise FileFault("the first line has NUL characters. Give its encoding, such as utf-16-le")
    if filled[0].sheet is None:
        # On a tie the comma loses, as values hold it most often.
        return _of_text(max(reversed(filled), key=_evenness))
    sheet = next((each for each in filled if _is_table(each.rows)), filled[0])
    layout = _of_rows(sheet.rows)
    if len(filled) > 1:
        layout.format["sheet"] = sheet.sheet
        others = ", ".join(str(each.sheet) for each in filled if each is not sheet)
        layout.comments.append(f"Choose the sheet. These have content too: {others}")
    return layout


def _evenness(preview: Preview) -> tuple[int, bool]:
    """How many rows have one same count of fields, and whether the first row is split."""
    counts = Counter(len(row.fields) for row in preview.rows if len(row.fields) > 1)
    return max(counts.values(), default=0), len(preview.rows[0].fields) > 1


def _is_table(rows: list[Row]) -> bool:
    return sum(_filled(row) > 1 for row in rows) > 1


def _of_text(preview: Preview) -> Layout:
    rows = preview.rows
    if _is_one_column(rows):
        return _of_lines(rows)
    layout = _of_rows(rows)
    layout.format = {"delimiter": preview.delimiter} | layout.format
    return layout


def _is_one_column(rows: list[Row]) -> bool:
    split = [row for row in rows if len(row.fields) > 1]
    if not split:
        return True
    if split[0] is rows[0] and len(rows) <= 2:
        return False
    if 2 * sum(row.line >= split[0].line for row in rows) > 3 * len(split):
        return len(rows[0].fields) == 1
    # One name right above values such as `7,25` or `Smith, Ann` is a header, not a title.
    under_one_name = split[0] is not rows[0] and split[0].line == rows[1].line == rows[0].line + 1
    is_prose = all(len(row.fields) == 2 and ", " in row.text for row in split)
    is_numbers = all(_VALUE.fullmatch(row.text) for row in split)
    return under_one_name and (is_prose or is_numbers)


def _of_lines(rows: list[Row]) -> Layout:
    first = rows[0]
    if len(rows) > 1 and all(len(row.text) == len(first.text) >= _FIXED_WIDTH for row in rows):
        comment = "The lines look like fixed width. Declare each field with its start and width"
        return Layout([""], {"type": "fixed"}, [{"start": 1, "width": len(first.text)}], [comment])
    title = first.fields[0] if len(first.fields) == 1 else first.text
    if _VALUE.fullmatch(title.strip()):
        layout = _by_position([""], [])
        layout.format["delimiter"] = "\t"
        return layout
    return Layout([title.strip()], comments=["No delimiter was found, so this is one column"])


def _of_rows(rows: list[Row]) -> Layout:
    start = _start(rows)
    first, below = rows[start], rows[start + 1 :]
    width = max(_extent(first), _usual([_extent(row) for row in below]))
    if _has_values(first):
        width = max(
            width, *(_extent(r) for r in rows[start:] if len(r.fields) == len(first.fields))
        )
        layout = _by_position([""] * width, rows[:start])
        layout.comments.append(f"Line {first.line} holds values, so no header is assumed")
        return layout
    titles = [title.strip() for title in [*first.fields, *[""] * width][:width]]
    used = {place for row in below for place, text in enumerate(row.fields) if text.strip()}
    kept = [title for place, title in enumerate(titles) if title or place in used]
    if all(kept) and len({*kept}) == len(kept):
        layout = Layout(kept)
    else:
        layout = _by_position(titles, rows[: start + 1])
        layout.comments.append("The header repeats or lacks a name, so columns go by position")
    if start:
        layout.comments.append(f"Line {first.line} is taken as the header, below titles")
    elif not any(map(_has_values, below)):
        layout.comments.append("The first line is taken as the header. If not, set header: false")
    return layout


def _start(rows: list[Row]) -> int:
    """The first row that is no title: the header or, if there is none, a record."""
    usual = _usual([_filled(row) for row in rows if _filled(row) > 1])
    wide = [index for index, row in enumerate(rows) if 2 * _filled(row) > usual]
    full = (index for index in wide if _filled(rows[index]) >= usual and _has_values(rows[index]))
    record = next(full, None)
    names = [index for index in wide if not _has_values(rows[index])]
    if record is None:
        alike = _usual([len(rows[index].fields) for index in wide])
        return next(index for index in wide if len(rows[index].fields) >= alike - 1)
    above = [index for index in names if index < record]
    return max(above, key=lambda index: min(usual, _filled(rows[index])), default=wide[0])


def _by_position(titles: list[str], above: list[Row]) -> Layout:
    format: dict[str, object] = {"header": False}
    if above:
        lines = [line for row in above for line in re.split(r"\r\n?|\n", row.text)]
        format["skip_lines"] = [
            "^" + re.sub(r"[][\\.^$*+?{}|()]", r"\\\g<0>", x) + "$" for x in lines
        ]
    return Layout(titles, format, [{"position": place + 1} for place in range(len(titles))])


def _usual(numbers: list[int]) -> int:
    counts = Counter(numbers)
    return max(counts, key=lambda number: (counts[number], number), default=0)


def _filled(row: Row) -> int:
    return sum(bool(text.strip()) for text in row.fields)


def _extent(row: Row) -> int:
    return max(place for place, text in enumerate(row.fields, 1) if text.strip())


def _has_values(row: Row) -> bool:
    return any(_VALUE.fullmatch(text.strip()) for text in row.fields)
