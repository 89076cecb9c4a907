"""Finding a date in a file's name."""

import calendar
import re
from datetime import datetime
from functools import cache

_DIRECTIVES = {
    "Y": r"\d{4}",
    "j": r"\d{3}",
    "b": "[A-Za-z]{3}",
    "B": f"(?:{'|'.join(calendar.month_name[1:])})",
    "%": "%",
} | dict.fromkeys("ymdHMS", r"\d{2}")


@cache
def date_finder(date_format: str) -> re.Pattern[str]:
    """Matches, at every offset, the text that has the shape of a strptime format."""
    parts = re.findall(r"%.?|[^%]", date_format)
    directives = [part[1:] for part in parts if part.startswith("%")]
    if not {"Y", "y"} & {*directives} or {*directives} - {*_DIRECTIVES}:
        known = " ".join(f"%{letter}" for letter in _DIRECTIVES if letter != "%")
        raise ValueError(f'write a date format with a year, such as "%Y%m%d", from: {known}')
    shape = "".join(_DIRECTIVES[part[1]] if part[0] == "%" else re.escape(part) for part in parts)
    # A date is never cut out of a longer number.
    edge = r"(?:(?<!\d)|(?!\d))"
    return re.compile(f"{edge}(?=({shape}){edge})", re.ASCII | re.IGNORECASE)


def find_date(file_name: str, date_format: str) -> datetime | None:
    for match in date_finder(date_format).finditer(file_name):
        try:
            return datetime.strptime(match[1], date_format)
        except ValueError:
            continue
    return None
