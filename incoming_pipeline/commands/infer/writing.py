"""YAML in which a file's own text can only be text."""

import math
import re
from collections.abc import Mapping

import yaml


def flow(value: object) -> str:
    """A value on one line."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {flow(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    if not isinstance(value, str):
        return str(value).lower()
    if re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", value) and yaml.safe_load(value) == value:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=math.inf).rstrip()


def comment(text: str) -> str:
    return "# " + "".join(character if character.isprintable() else " " for character in text)
