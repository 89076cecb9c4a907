"""Pydantic's errors in a user's words."""

from collections.abc import Iterator

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from incoming_pipeline.config.column import Capture, Column
from incoming_pipeline.config.document import Document, Group
from incoming_pipeline.config.feed import Archive, FeedSettings, Rule
from incoming_pipeline.config.fetch import Decrypt, Fetch
from incoming_pipeline.config.format import Format
from incoming_pipeline.config.project import nearest
from incoming_pipeline.config.source import Location, Problem
from incoming_pipeline.config.values import SettingError, Settings

_NESTED: dict[str | int, type[Settings]] = {
    "format": Format,
    "columns": Column,
    "from": Capture,
    "archive": Archive,
    "process": Rule,
    "fetch": Fetch,
    "decrypt": Decrypt,
}

_WORDING = {
    "missing": "it is missing. Add it",
    "model_type": "it must hold settings, written as key: value",
    "dict_type": "it must hold entries, written as key: value",
    "tuple_type": "it must be a list, such as [a, b]",
    "string_type": "it must be one value. Put it in quotes if it holds : or { }",
    "bool_parsing": "it must be true or false",
    "int_parsing": "it must be a whole number",
}


def problems(error: ValidationError, prefix: Location = ()) -> Iterator[Problem]:
    for detail in error.errors():
        location = (*prefix, *(part for part in detail["loc"] if part != "[key]"))
        cause = detail.get("ctx", {}).get("error")
        if isinstance(cause, SettingError):
            location = (*location, *cause.path)
        # An unquoted decimal(8,2) splits at its comma, and its type has the message.
        if not (detail["type"] == "extra_forbidden" and str(location[-1]).endswith(")")):
            yield location, str(cause) if cause else _wording(detail, location)


def _wording(detail: ErrorDetails, location: Location) -> str:
    if detail["type"] == "extra_forbidden":
        return _unknown_key(location)
    return _WORDING.get(detail["type"], detail["msg"].replace("Input should", "it must"))


def _unknown_key(location: Location) -> str:
    *parents, key = (part for part in location if isinstance(part, str))
    model: type[Settings] = FeedSettings
    if not parents:
        model = Document
    elif parents[0] == "groups":
        model = Group
    elif len(parents) > (2 if parents[0] == "feeds" else 1):
        model = _NESTED[parents[-1]]
    if model is FeedSettings and key in Format.model_fields:
        return f"unknown key here. Put it under format: {{{key}: ...}}"
    known = [field.alias or name for name, field in model.model_fields.items()]
    return f"unknown key. {nearest(key, known)}"
