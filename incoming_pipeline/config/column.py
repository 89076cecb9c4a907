"""A column's declaration: the source of its cast, its rules and its place in the table."""

import re
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, PlainValidator, field_validator, model_validator

from incoming_pipeline.config.values import Regex, Scalar, Scalars, SettingError, Settings
from incoming_pipeline.model.table import FILE_ID, LINE
from incoming_pipeline.model.types import TEXT, ColumnType


def _column_type(value: object) -> ColumnType:
    return value if isinstance(value, ColumnType) else ColumnType.parse(str(value))


class Capture(Settings):
    """A regular expression whose first group is the value, under the name of what it searches."""

    name: Regex | None = None
    """Searched for in the file's name, in any letter case."""
    line: Regex | None = None
    """Searched for in each line. The latest match above a record gives its value."""

    @model_validator(mode="after")
    def _has_one_pattern_with_a_group(self) -> Self:
        given = self.model_dump(exclude_none=True)
        if len(given) != 1:
            raise SettingError(f"it needs exactly one of: {', '.join(type(self).model_fields)}")
        for setting, pattern in given.items():
            if not re.compile(pattern).groups:
                raise SettingError(r"it needs a group around the value, as in 'a_(\d+)'", setting)
        return self


FromWord = Literal["file_date", "file_name", "sheet", "member"]


def _from(value: object) -> object:
    if value is None or value in get_args(FromWord):
        return value
    if isinstance(value, dict | Capture):
        return Capture.model_validate(value)
    captures = (f"{{{setting}: REGEX}}" for setting in Capture.model_fields)
    raise ValueError(f"it must be one of: {', '.join([*get_args(FromWord), *captures])}")


From = Annotated[
    FromWord | Capture | None,
    PlainValidator(_from, json_schema_input_type=FromWord | Capture | None),
]


class Column(Settings):
    name: str = Field(min_length=1)
    """The column's name in the table."""
    type: Annotated[ColumnType, PlainValidator(_column_type, json_schema_input_type=str)] = Field(
        default_factory=lambda: TEXT
    )
    """text, integer, decimal(p,s), float, boolean, date, timestamp or timestamptz."""
    source: Scalars | None = None
    """The header, when it is not the name; or a list of those that it has had, newest first."""
    if_absent: Scalar | None = None
    """Null or a value, for the rows of a file that lacks the column. Unset, it must have it."""
    position: int | None = Field(default=None, ge=1)
    """The 1-based field number. Under a header, `source` must stand there."""
    start: int | None = Field(default=None, ge=1)
    """The 1-based first character, for fixed width."""
    width: int | None = Field(default=None, ge=1)
    """The number of characters, for fixed width."""
    format: str | None = None
    """A strptime format, for dates and timestamps."""
    implied_decimals: int | None = Field(default=None, ge=0, le=38)
    """The digits after an unwritten decimal point."""
    overpunch: bool = False
    """The last character carries the sign, as in zoned decimals: 12J is -121."""
    round: Literal["half_up", "half_even", "down"] | None = None
    """Round to the type's decimals, where more of them would be a reject."""
    strip: Scalars = ()
    """Text to drop from before or after a value, such as a currency."""
    map: dict[str, Scalar | None] = Field(default_factory=dict)
    """Spellings to swap for others before the value is read."""
    fill_down: bool = False
    """A blank takes the value above it."""
    null_values: Scalars | None = None
    """The spellings of null, in place of the format's."""
    required: bool = False
    """A null is a reject."""
    unique: bool = False
    """A value that stands twice in a file is a reject."""
    min: Scalar | None = None
    """The least value allowed."""
    max: Scalar | None = None
    """The greatest value allowed."""
    one_of: Scalars | None = None
    """The only values allowed."""
    matches: Regex | None = None
    """A regular expression that the whole value must match."""
    max_length: int | None = Field(default=None, ge=1)
    """The most characters allowed."""
    from_: From = Field(default=None, alias="from")
    """What fills the column, in place of a field of the record."""

    @property
    def is_from_name(self) -> bool:
        """Whether the file's name fills it. A reader supplies the text of every other column."""
        if isinstance(self.from_, Capture):
            return self.from_.name is not None
        return self.from_ in ("file_date", "file_name")

    @property
    def headers(self) -> tuple[str, ...]:
        """The names by which a file may have it."""
        # A position with an empty source is a field that the header leaves unnamed.
        return tuple(
            name or ("" if self.position else self.name) for name in self.source or ()
        ) or (self.name,)

    @property
    def header(self) -> str:
        return self.headers[0]

    @property
    def has_rules(self) -> bool:
        """Those that pandera checks."""
        limits = (self.min, self.max, self.one_of, self.matches, self.max_length)
        return self.required or any(limit is not None for limit in limits)

    @property
    def has_if_absent(self) -> bool:
        return "if_absent" in self.model_fields_set

    @property
    def optional(self) -> bool:
        """Whether a file may lack it. It is then absent from the batches, not null in them."""
        return self.has_if_absent

    @model_validator(mode="after")
    def _settings_suit_the_type(self) -> Self:
        if self.name.casefold() in (FILE_ID, LINE):
            raise SettingError(f"{self.name} is filled for you. Choose another name", "name")
        times = ("date", "timestamp", "timestamptz")
        for setting, value, kinds in (
            ("format", self.format, times),
            ("from", self.from_ if self.from_ == "file_date" else None, times),
            ("implied_decimals", self.implied_decimals, ("decimal", "float")),
            ("overpunch", self.overpunch or None, ("integer", "decimal", "float")),
            ("round", self.round, ("integer", "decimal")),
            ("matches", self.matches, ("text",)),
            ("max_length", self.max_length, ("text",)),
        ):
            if value is not None and self.type.kind not in kinds:
                raise SettingError(f"it needs type {' or '.join(kinds)}, not {self.type}", setting)
        for setting, texts in (
            ("min", [self.min]),
            ("max", [self.max]),
            ("one_of", self.one_of),
            ("if_absent", [self.if_absent]),
        ):
            for text in texts or ():
                try:
                    if text is not None:
                        self.type.literal(text)
                except ValueError as error:
                    raise SettingError(str(error), setting) from None
        return self

    @field_validator("strip")
    @classmethod
    def _has_text_to_strip(cls, affixes: tuple[str, ...]) -> tuple[str, ...]:
        if not all(affix.strip() for affix in affixes):
            raise ValueError("it cannot hold a blank. Spaces are dropped with the text beside them")
        return tuple(affix.strip() for affix in affixes)

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if self.fill_down and self.from_:
            raise SettingError("it cannot go with from. Remove one of them", "fill_down")
        if self.has_if_absent and self.from_:
            raise SettingError("it cannot go with from. Remove one of them", "if_absent")
        if self.from_ == "file_date" and (self.strip or self.map):
            raise SettingError("strip and map cannot change the file's date. Remove them", "from")
        if self.from_ not in (None, "file_date"):
            for setting in ("source", "position", "start", "width"):
                if getattr(self, setting) is not None:
                    raise SettingError("it cannot go with from. Remove one of them", setting)
        return self


class OptionalColumn(Column):
    """A table's column that has a default: read when a header names it, else left out."""

    @property
    def optional(self) -> bool:
        return True
