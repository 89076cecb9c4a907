"""Partition keys: a file's name, with ~2, ~3 for later deliveries of that name."""

import re
from datetime import datetime

from incoming_pipeline.model.names import printable

# Dagster refuses control characters, reads "..." as a range and "|" as a second dimension.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f|]|\.(?=\.\.)|~(?=\d+$)")


def partitions_name(group: str) -> str:
    return f"{group}_deliveries"


def base_key(file_name: str) -> str:
    return _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", printable(file_name))


def date_label(moment: datetime) -> str:
    """The key of a group's dated set."""
    return moment.isoformat().removesuffix("T00:00:00")


def numbered_key(base: str, number: int) -> str:
    return base if number == 1 else f"{base}~{number}"


def split_key(key: str) -> tuple[str, int]:
    match = re.fullmatch(r"(.*)~([0-9]+)", key)
    return (match[1], int(match[2])) if match else (key, 1)
