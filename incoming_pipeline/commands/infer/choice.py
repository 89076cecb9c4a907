"""From the evidence to types. What has two readings stays text, with a comment."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from incoming_pipeline.commands.infer.evidence import Digits, Evidence
from incoming_pipeline.model.types import MAX_PRECISION

_ROOMY_PRECISION = 18
_ROOM_TO_GROW = 2


@dataclass(frozen=True)
class Choice:
    type: str = "text"
    comment: str = ""


def decimal_mark(columns: Sequence[Evidence]) -> str | None:
    """The mark that some values prove, if any column needs it to be set."""
    numbers = [column.numbers for column in columns if column.numbers and not column.is_code]
    mark = _proven({mark for mark in each if mark} for each in numbers)
    is_needed = any(mark in each and None not in each for each in numbers)
    return mark if is_needed else None


def date_order(columns: Sequence[Evidence]) -> str | None:
    return _proven(
        {order for _, order in column.times if order} for column in columns if not column.numbers
    )


def _proven(allowed: Iterable[set[str]]) -> str | None:
    votes = Counter(next(iter(each)) for each in allowed if len(each) == 1)
    return votes.most_common(1)[0][0] if votes else None


def choose(column: Evidence, mark: str | None, order: str | None) -> Choice:
    if not column.has_values:
        return Choice(comment="no values to go by: choose its type")
    choice = _of_values(column, mark, order)
    if column.null_words and choice.type != "text":
        words = ", ".join(f'"{word}"' for word in ["", *sorted(column.null_words)])
        return Choice(comment=f"{choice.type}, if you set null_values: [{words}]")
    return choice


def _of_values(column: Evidence, mark: str | None, order: str | None) -> Choice:
    if "boolean" in column.shapes:
        return Choice("boolean")
    if column.numbers:
        return _of_numbers(column, mark)
    for kind, other in column.times:
        if other in (None, order):
            is_mixed = kind == "timestamptz" and "offset" not in column.shapes
            return Choice(kind, "some values have no offset: set timezone" if is_mixed else "")
    if column.times:
        kind = column.times[0][0]
        orders = " or ".join(dict.fromkeys(str(other) for _, other in column.times))
        return Choice(comment=f"{kind}, if you set format.date_order to {orders}")
    if "two-digit year" in column.shapes:
        return Choice(comment='date, if you set its format, such as "%d/%m/%y"')
    return Choice()


def _of_numbers(column: Evidence, mark: str | None) -> Choice:
    if column.is_code:
        return Choice(comment="looks like codes, which a number would change")
    if mark not in column.numbers:
        marks = " or ".join(f'"{other}"' for other in column.numbers)
        return Choice(comment=f"a number, if you set format.decimal_mark to {marks}")
    type = _number_type(column.numbers[mark])
    if type == "text":
        return Choice(comment="too many digits for a number")
    if "digits" in column.shapes and column.times:
        return Choice(type, f"or {column.times[0][0]}: every value reads as one")
    might_group = "maybe thousands" in column.shapes and "," in column.numbers
    if mark is None and might_group and column.numbers[None] != column.numbers[","]:
        return Choice(type, 'if the point marks thousands, set format.decimal_mark to ","')
    return Choice(type)


def _number_type(digits: Digits) -> str:
    needed = digits.whole + digits.scale
    if digits.has_exponent:
        return "float" if digits.fits_float else "text"
    if digits.fits_integer:
        return "integer"
    if not digits.scale or needed > MAX_PRECISION:
        return "text"
    is_short = needed + _ROOM_TO_GROW <= _ROOMY_PRECISION
    return f"decimal({_ROOMY_PRECISION if is_short else MAX_PRECISION},{digits.scale})"
