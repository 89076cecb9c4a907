"""The settings under `format` that a person gives on the command line."""

import re
from collections.abc import Mapping

from pydantic import ValidationError

from incoming_pipeline.config import Format
from incoming_pipeline.config.problems import problems
from incoming_pipeline.model.errors import ConfigError

_WITH_A_FLAG = (
    "encoding",
    "delimiter",
    "header",
    "sheet",
    "skip_lines",
    "date_order",
    "decimal_mark",
)


def flag(setting: str) -> str:
    if setting in _WITH_A_FLAG:
        return "--" + setting.replace("_", "-")
    return f"--format '{{{setting}: ...}}'"


def format_of(settings: Mapping[str, object]) -> Format:
    try:
        return Format.model_validate(settings)
    except ValidationError as error:
        found = problems(error, ("defaults", "format"))
        lines = (f"{flag(str(location[2]))}: {problem}" for location, problem in found)
        raise ConfigError("\n".join(lines)) from None


def in_flags(message: str) -> str:
    """A reader's message, for a person who has no feed yet in which to follow its advice."""
    named = dict.fromkeys(re.findall(r"\bformat\.(\w+)", message))
    flags = [flag(setting) for setting in named if setting in Format.model_fields]
    return f"{message.rstrip('.')}. Here, that is {' or '.join(flags)}" if flags else message
