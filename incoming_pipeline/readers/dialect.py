"""The grammar of a delimited record, as patterns that both Python and Polars read.

A quote opens a value only at the start of a field, so the inch mark in `pipe 3" wide` is text.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import polars as pl

from incoming_pipeline.readers import limits
from incoming_pipeline.readers.tally import BLANK


def _literal(characters: str | None) -> str:
    return "".join(rf"\x{ord(c):02x}" if c.isascii() else c for c in characters or "")


def _none_of(*characters: str | None) -> str:
    return f"[^{excluded}]" if (excluded := "".join(map(_literal, characters))) else "."


@dataclass(frozen=True)
class Dialect:
    delimiter: str | None = None
    quote: str | None = None
    escape: str | None = None

    @cached_property
    def blank_record(self) -> str:
        spaces = f"[[{BLANK}]--[{_literal(self.delimiter)}]]*" if self.delimiter else f"[{BLANK}]*"
        quote = _literal(self.quote)
        field = rf"{spaces}(?:{quote}\s*{quote}{spaces})?" if quote else spaces
        rest = f"(?:{_literal(self.delimiter)}{field})*" if self.delimiter else ""
        return f"^{field}{rest}$"

    @cached_property
    def may_end_open(self) -> str:
        """Holds wherever `ends_open` does, and is quicker, as it is matched from the end."""
        return f"(?s){self._field_start}{self._unclosed}$"

    @cached_property
    def ends_open(self) -> str:
        """A line that ends inside quotes."""
        stray = f"(?:{self._unit(self.quote)}{self._unit()}*)?"
        field = f"(?:{self._opened}{_literal(self.quote)}{stray}|{self._bare})"
        before = f"(?:{field}{_literal(self.delimiter)})*" if self.delimiter else ""
        return f"(?s)^{before}{self._unclosed}$"

    @cached_property
    def well_formed(self) -> str:
        """A record with nothing but padding after each closing quote."""
        quoted = f"{self._opened}{_literal(self.quote)}{self._padding}|" if self.quote else ""
        field = f"(?:{quoted}{self._bare})"
        rest = f"(?:{_literal(self.delimiter)}{field})*" if self.delimiter else ""
        return f"(?s)^{field}{rest}$"

    def regular(self, width: int) -> str:
        """A record of `width` fields, of the one form that Polars' CSV reader gets right."""
        field = _none_of(self.delimiter, self.quote, self.escape) + "*"
        if quote := _literal(self.quote):
            inside = _none_of(self.quote, self.escape, "\r")
            field = f"(?:{quote}(?:{inside}|{quote}{quote})*{quote}|{field})"
        return f"^{field}(?:{_literal(self.delimiter)}{field}){{{width - 1}}}$"

    def has_marks(self, data: bytes) -> bool:
        return any(mark.encode() in data for mark in (self.quote, self.escape) if mark)

    def as_needed_by(self, records: pl.Series) -> "Dialect":
        """Without quotes and escapes, which is far quicker, if these records use neither."""
        uses = [f"{self._field_start}{self._padding}{_literal(self.quote)}"] if self.quote else []
        uses += [_literal(self.escape)] if self.escape else []
        for some in (records.head(100), records) if len(records) > 100 else (records,):
            if uses and some.str.contains("|".join(uses)).any():
                return self
        return Dialect(self.delimiter)

    def count(self, records: pl.Expr) -> pl.Expr:
        """How many fields each record has, without making them."""
        return (str(self.delimiter) + records).str.count_matches(self._token)

    def split(self, records: pl.Expr) -> pl.Expr:
        """Each well-formed record's values, as a list."""
        if self.delimiter is None:
            return pl.concat_list(self._unquoted(records))
        if self.quote is None and self.escape is None:
            return records.str.split(self.delimiter)
        tokens = (self.delimiter + records).str.extract_all(self._token)
        return tokens.list.eval(self._unquoted(pl.element().str.slice(1)))

    def split_one(self, record: str) -> list[str]:
        """A header's names, up to one past the limit."""
        fields = [record]
        if self.delimiter:
            tokens = re.finditer(self._token, self.delimiter + record)
            fields = [token[0][1:] for token in islice(tokens, limits.COLUMNS + 1)]
        return [self._unquoted_one(field) for field in fields]

    def _unquoted(self, fields: pl.Expr) -> pl.Expr:
        bare = fields.str.replace_many(self._escapes) if self._escapes else fields
        if self.quote is None:
            return bare
        stripped = fields.str.strip_chars(self._pads)
        inside = stripped.str.strip_prefix(self.quote).str.strip_suffix(self.quote)
        quoted = inside.str.replace_many({self.quote * 2: self.quote} | self._escapes)
        return pl.when(stripped.str.starts_with(self.quote)).then(quoted).otherwise(bare)

    def _unquoted_one(self, field: str) -> str:
        escapes, stripped = self._escapes, field.strip(self._pads)
        if self.quote and stripped.startswith(self.quote):
            field = stripped[1:].removesuffix(self.quote)
            escapes = {self.quote * 2: self.quote} | escapes
        if not any(escaped in field for escaped in escapes):
            return field
        return re.sub("|".join(map(re.escape, escapes)), lambda match: escapes[match[0]], field)

    @cached_property
    def _escapes(self) -> dict[str, str]:
        # Before any other character the escape is text, as in C:\temp.
        marks = (self.quote, self.escape, self.delimiter)
        return {self.escape + mark: mark for mark in marks if mark and self.escape}

    @cached_property
    def _pads(self) -> str:
        return "".join(c for c in " \t" if c not in (self.delimiter, self.quote))

    @property
    def _field_start(self) -> str:
        return f"(?:^|{_literal(self.delimiter)})" if self.delimiter else "^"

    @property
    def _padding(self) -> str:
        return f"[{self._pads}]*" if self._pads else ""

    def _unit(self, *excluded: str | None) -> str:
        """One character outside quotes."""
        plain = _none_of(self.delimiter, self.escape, *excluded)
        return f"(?:{plain}|{_literal(self.escape)}(?:.|$))" if self.escape else plain

    @property
    def _bare(self) -> str:
        return f"{self._padding}(?:{self._unit(self.quote, self._pads)}{self._unit()}*)?"

    @property
    def _opened(self) -> str:
        """A quoted field, up to its closing quote."""
        quote, plain = _literal(self.quote), _none_of(self.quote, self.escape)
        special = f"{quote}{quote}|{_literal(self.escape)}." if self.escape else quote * 2
        return f"{self._padding}{quote}{plain}*(?:(?:{special}){plain}*)*"

    @property
    def _unclosed(self) -> str:
        return f"{self._opened}{_literal(self.escape)}?" if self.escape else self._opened

    @cached_property
    def _token(self) -> str:
        """A delimiter and the field after it."""
        quoted = f"(?:{self._opened}{_literal(self.quote)}?)?" if self.quote else ""
        return f"(?s){_literal(self.delimiter)}{quoted}{self._unit()}*"
