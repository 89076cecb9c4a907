"""The settings under `format` that a person gives on the command line."""

import re
from collections.abc import Mapping
from pathlib import Path

from pydantic import SecretStr, ValidationError

from incoming_pipeline.config import Format
from incoming_pipeline.config.problems import problems
from incoming_pipeline.config.source import variables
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


class Password(SecretStr):
    """A password that a feed gives by its variable, and so never holds."""

    def __init__(self, reference: object, folder: Path) -> None:
        name = re.fullmatch(r"\$\{(\w+)\}", str(reference))
        if not name or (value := variables(folder).get(name[1])) is None:
            raise ConfigError(
                "Put the password in a variable, in the environment or .env, and name that: "
                """--format '{password: "${ZIP_PASSWORD}"}'"""
            )
        super().__init__(value)
        self.reference = name[0]


def with_password(settings: Mapping[str, object], folder: Path) -> dict[str, object]:
    """`folder` is where .env is."""
    password = settings.get("password")
    return {**settings, **({} if password is None else {"password": Password(password, folder)})}


def flag(setting: str) -> str:
    if setting in _WITH_A_FLAG:
        return "--" + setting.replace("_", "-")
    value = '"${ZIP_PASSWORD}"' if setting == "password" else "..."
    return f"--format '{{{setting}: {value}}}'"


def format_of(settings: Mapping[str, object]) -> Format:
    if settings.get("type") == "raw":
        raise ConfigError("A raw feed has no columns to infer. Write just format: {type: raw}")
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
    flags += ["--key FILE"] if "the feed's decrypt" in message else []
    return f"{message.rstrip('.')}. Here, that is {' or '.join(flags)}" if flags else message
