"""Finding the commands in a reason, so that the page can offer them for copying."""

import re
from typing import NamedTuple

# A reason quotes names and values from files, and none of those may pass for advice. So a command
# ends a line that is not indented, names its own feed, holds nothing that a shell would act on,
# and never answers its own question with --yes.
_WORD = r"""(?!--yes)(?:[\w./:=@%+,-]|"\.\.\."|'[^']*'|"'")+"""
_ADVICE = re.compile(rf"(\S.*?:) (incoming [a-z]+ (\w+)(?: (?=--|\d|FILE){_WORD}(?: {_WORD})*)?)")


class Line(NamedTuple):
    text: str
    command: str | None = None

    @property
    def is_detail(self) -> bool:
        return self.text.startswith(" ")


def lines_of(reason: str, own_names: set[str]) -> list[Line]:
    """`own_names` are those of the feed, its group and the other members."""
    return [_line(text, own_names) for text in reason.split("\n")]


def _line(text: str, own_names: set[str]) -> Line:
    advice = _ADVICE.fullmatch(text)
    return Line(advice[1], advice[2]) if advice and advice[3] in own_names else Line(text)
