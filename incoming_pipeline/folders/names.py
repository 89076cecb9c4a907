"""The parts and the order of files' names."""

import re
from functools import lru_cache

_ENDING = re.compile(r"(.+?)((?:\.[A-Za-z]\w{0,7})?(?:\.gz|\.zip)?)", re.IGNORECASE | re.DOTALL)


def split_ending(name: str) -> tuple[str, str]:
    """`a.csv.gz` is `a` and `.csv.gz`."""
    match = _ENDING.fullmatch(name)
    return (match[1], match[2]) if match else (name, "")


@lru_cache(maxsize=1 << 17)
def natural_key(name: str) -> tuple[list[str | int], str, str]:
    """Numbers as numbers, whatever the letter case; and `a.csv` before `a1.csv`."""
    stem, ending = split_ending(name.casefold())
    parts = re.split(r"([0-9]+)", stem)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], ending, name
