"""docs/settings.md, from the models of feeds.yaml.

A setting's meaning is its docstring. A docstring that ends with "Default: ..." gives a default that
the model itself cannot show.
"""

import json
from datetime import date
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import SecretStr

from incoming_pipeline.config import feed_settings as feed
from incoming_pipeline.config import values
from incoming_pipeline.config.board import BoardSettings
from incoming_pipeline.config.column import Capture, Column
from incoming_pipeline.config.document import Document, Group
from incoming_pipeline.config.fetch import Decrypt, Fetch, Move
from incoming_pipeline.config.format import Character, Format
from incoming_pipeline.config.lakes import LakeSettings
from incoming_pipeline.config.modes import Operation
from incoming_pipeline.config.origin_kinds.mail import OAuth
from incoming_pipeline.config.parts import Part
from incoming_pipeline.config.receipts import Receipts
from incoming_pipeline.config.references import Referenced, References
from incoming_pipeline.model.types import ColumnType
from incoming_pipeline_tests.docs.markdown import either, paragraph, see, table

_SECTIONS = {
    Document: ("The top level", "configuration databases service alerts"),
    feed.FeedSettings: ("A feed", "feeds"),
    Format: ("format", "files text-files workbooks json-and-xml parquet values"),
    Column: ("A column", "values rules layouts personal-data erasing"),
    Capture: ("from", "values parts"),
    Referenced: ("references", "references"),
    Part: ("A part", "parts"),
    Operation: ("operation", "modes"),
    Receipts: ("receipts", "receipts"),
    feed.Archive: ("archive", "feeds"),
    feed.Retain: ("retain", "retention"),
    feed.Rule: ("A process rule", "python"),
    Fetch: ("fetch", "origins sftp-and-ftps buckets web mail"),
    OAuth: ("oauth", "mail"),
    Decrypt: ("decrypt", "encryption"),
    Group: ("A group", "groups"),
    LakeSettings: ("A lake", "lakes"),
    BoardSettings: ("board", "board users"),
}
_OF_A_FEED = {
    feed.TableSettings: ("Files and tables", "feeds databases shared-tables lakes"),
    feed.WriteSettings: ("Writing the rows", "modes history your-sql"),
    feed.GuardSettings: ("Stopping a file", "rejects guards references approval layouts blocks"),
    feed.SeenBeforeSettings: ("Files seen before", "feeds undo"),
    feed.ArrivalSettings: ("When files load", "feeds deadlines"),
    feed.NoticeSettings: ("Who is told", "alerts dagster"),
    feed.KeepingSettings: ("What is kept", "retention personal-data"),
    feed.PluginSettings: ("Your own code", "rules python"),
    feed.OriginSettings: ("Where files come from", "origins encryption"),
}
_WORDS = {
    str: "text",
    SecretStr: "text",
    int: "whole number",
    bool: "`true` or `false`",
    date: "date",
    Character: "character",
    References: "`table.column` or [a mapping](#references)",
    Capture: "[a mapping](#from)",
    Move: "`{move: FOLDER}`",
    ColumnType: "`text`, `integer`, `decimal(p,s)`, `float`, `boolean`, `date`, `timestamp` or "
    "`timestamptz`",
    feed.LimitSetting: "count or share",
    feed.Share: "share",
    values.AssetKey: "text",
    values.Cron: "cron",
    values.Duration: "duration",
    values.LocalPath: "path",
    values.Reference: "`module:name`",
    values.Regex: "regex",
    values.Scalar: "value",
    values.Scalars: "list of values",
    values.Size: "size",
    values.Timezone: "time zone",
}
_START = """\
# Settings

This page lists every setting of `feeds.yaml`. [Configuration](configuration.md) explains the file
itself. Where a list of texts, paths, values or regexes is wanted, a single one may stand alone.

| Type | How it is written |
| --- | --- |
| count, share | A count is a whole number, such as `10`. A share is a percentage, such as `1%`. |
| cron | A cron expression of five fields, such as `"0 7 * * 1-5"`. |
| duration | `0s`, `90s`, `30m`, `2h` or `30d`, up to `100000d`. |
| path | Absolute, or relative to `feeds.yaml`. |
| regex | A regular expression in Python's syntax. Put it in single quotes. |
| size | `500KB`, `50MB` or `2GB`. |
| time zone | An IANA name, such as `Europe/Paris`. |"""


def pieces():
    yield _START
    for model, (title, topics) in _SECTIONS.items():
        yield f"## {title}"
        if model is not feed.FeedSettings:
            yield from (paragraph(see(topics)), _settings(model))
            continue
        yield f"These stand under a feed's name, or under `defaults`. {see(topics)}"
        for base in reversed(model.__bases__):
            title, topics = _OF_A_FEED[base]
            yield from (f"### {title}", paragraph(see(topics)), _settings(base))


def _settings(model):
    hints, rows = get_type_hints(model, include_extras=True), []
    for name, field in model.model_fields.items():
        meaning, _, default = " ".join(field.description.split()).partition(" Default: ")
        default = default.removesuffix(".") or _default(field)
        rows.append((f"`{field.alias or name}`", _type(hints[name]), default, meaning))
    return table(("Setting", "Type", "Default", "Meaning"), rows)


def _default(field):
    if field.is_required():
        return "required"
    value = (field.json_schema_extra or {}).get("default", field.default)
    if isinstance(value, values.Settings):
        return "see its settings"
    if isinstance(value, str):
        return f"`{value}`"
    has_value = isinstance(value, int) or (isinstance(value, tuple) and value)
    return f"`{json.dumps(value)}`" if has_value else "none"


def _type(hint):
    return either(dict.fromkeys(_alternatives(hint)))


def _alternatives(hint):
    """Raises a KeyError for a type that has neither words nor a section."""
    origin, parts = get_origin(hint), get_args(hint)
    # Compared one by one, since not every annotation can be hashed.
    if words := [words for known, words in _WORDS.items() if known == hint]:
        return words
    if origin is Annotated:
        return _alternatives(parts[0])
    if origin in (Union, UnionType):
        return [words for part in parts if part is not NoneType for words in _alternatives(part)]
    if origin is Literal:
        # Some Pythons share one type between the same choices, in whichever order came first.
        return sorted(f"`{value}`" for value in parts)
    if origin is tuple:
        item = _type(parts[0])
        return [f"list, each {item}" if "[" in item else f"list of {_plural(item)}"]
    if origin is dict:
        item = "" if parts[1] is Any else _type(parts[1])
        return [f"mapping, each {item}" if "[" in item else "mapping"]
    title = _SECTIONS[hint][0].lower()
    return [f"[{title}](#{title.replace(' ', '-')})"]


def _plural(word):
    return f"{word}es" if word == "regex" else f"{word}s"
