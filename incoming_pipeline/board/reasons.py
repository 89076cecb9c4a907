"""Finding the commands in a reason, so that the page can offer them for copying."""

import re
from typing import NamedTuple

# A reason quotes names and values from files. So that none can pass for advice, a command must
# end a line that is not indented, name its own feed, and hold nothing that a shell would act on.
_WORD = r"""(?:[\w./:=@%+,-]|"\.\.\."|'[^']*'|"'")+"""
_ADVICE = re.compile(rf"(\S.*?:) (incoming [a-z]+ (\w+)(?: --{_WORD}(?: {_WORD})*| \d+)?)")


class Line(NamedTuple):
    text: str
    command: str | None = None

    @property
    def is_detail(self) -> bool:
        return self.text.startswith(" ")


def lines_of(reason: str, own_names: set[str]) -> list[Line]:
    """`own_names` are those of the feed, its group and the other members."""
    lines = []
    for text in reason.split("\n"):
        advice = _ADVICE.fullmatch(text)
        lines.append(
            Line(advice[1], advice[2]) if advice and advice[3] in own_names else Line(text)
        )
    return lines
