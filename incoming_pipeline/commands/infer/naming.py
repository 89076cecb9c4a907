"""Names that every database takes, for a file and its columns."""

import glob
import re
import unicodedata
from collections.abc import Sequence

_LONGEST_BYTES = 56
_EXTENSIONS = re.compile(r"(\.[A-Za-z][A-Za-z0-9]{0,3})?(\.gz|\.zip)?$", re.IGNORECASE)
_NUMBERS = re.compile(r"\d+(?:[-_.T]\d+)*")


def feed_name(file_name: str) -> str:
    stem = unicodedata.normalize("NFKD", _NUMBERS.sub("_", _EXTENSIONS.sub("", file_name, 1)))
    return _snake_case(stem.encode("ascii", "ignore").decode()) or "feed"


def pattern_for(file_name: str) -> str:
    """The name with its numbers left open, as the next file's will differ."""
    pattern = _NUMBERS.sub("*", glob.escape(file_name))
    return re.sub("[\ud800-\udfff]", "?", pattern)


def column_names(titles: Sequence[str]) -> list[str]:
    names: dict[str, str] = {}
    for place, title in enumerate(titles, 1):
        name = _snake_case(title) or f"column_{place}"
        while name.casefold() in names:
            name = f"{name}_{place}"
        names[name.casefold()] = name
    return list(names.values())


def _snake_case(text: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", unicodedata.normalize("NFC", text)).lower()
    name = re.sub(r"[\W_]+", "_", words).strip("_")
    return name.encode()[:_LONGEST_BYTES].decode(errors="ignore").strip("_")
