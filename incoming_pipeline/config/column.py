"""A column's declaration: the source of its cast, its rules and its place in the table."""

from typing import Annotated, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from incoming_pipeline.config.values import Regex, Scalar, Scalars, SettingError, Settings
from incoming_pipeline.model.table import FILE_ID, LINE
from incoming_pipeline.model.types import TEXT, ColumnType


def _column_type(value: object) -> ColumnType:
    return value if isinstance(value, ColumnType) else ColumnType.parse(str(value))


class Column(Settings):
    name: str = Field(min_length=1)
    """The column's name in the table."""
    type: Annotated[ColumnType, PlainValidator(_column_type, json_schema_input_type=str)] = Field(
        default_factory=lambda: TEXT
    )
    """text, integer, decimal(p,s), float, boolean, date, timestamp or timestamptz."""
    source: Scalar | None = None
    """The header, when it is not the name."""
    position: int | None = Field(default=None, ge=1)
    """The 1-based field number, for files with no header."""
    start: int | None = Field(default=None, ge=1)
    """The 1-based first character, for fixed width."""
    width: int | None = Field(default=None, ge=1)
    """The number of characters, for fixed width."""
    format: str | None = None
    """A strptime format, for dates and timestamps."""
    implied_decimals: int | None = Field(default=None, ge=0, le=38)
    """The digits after an unwritten decimal point."""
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
    from_: Literal["file_date"] | None = Field(default=None, alias="from")
    """Fill the column from the date in the file's name."""

    @property
    def header(self) -> str:
        return self.source or self.name

    @property
    def optional(self) -> bool:
        """Whether a file may lack it. It is then absent from the batches, not null in them."""
        return False

    @model_validator(mode="after")
    def _settings_suit_the_type(self) -> Self:
        if self.name.casefold() in (FILE_ID, LINE):
            raise SettingError(f"{self.name} is filled for you. Choose another name", "name")
        times = ("date", "timestamp", "timestamptz")
        for setting, value, kinds in (
            ("format", self.format, times),
            ("from", self.from_, times),
            ("implied_decimals", self.implied_decimals, ("decimal", "float")),
            ("matches", self.matches, ("text",)),
            ("max_length", self.max_length, ("text",)),
        ):
            if value is not None and self.type.kind not in kinds:
                raise SettingError(f"it needs type {' or '.join(kinds)}, not {self.type}", setting)
        for setting, texts in (("min", [self.min]), ("max", [self.max]), ("one_of", self.one_of)):
            for text in texts or ():
                try:
                    if text is not None:
                        self.type.literal(text)
                except ValueError as error:
                    raise SettingError(str(error), setting) from None
        return self


class OptionalColumn(Column):
    """A table's column that has a default: read when a header names it, else left out."""

    @property
    def optional(self) -> bool:
        return True
