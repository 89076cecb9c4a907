"""A stored cell as text: what the spreadsheet means by it, spelled one way."""

import re
from datetime import date
from decimal import Decimal

import polars as pl
from openpyxl.styles.numbers import is_date_format, is_timedelta_format

_DAY_MS = 86_400_000
_LAST_DAY = date(9999, 12, 31)
_VALUE = pl.col("value")
_KIND = pl.col("kind")
# At most 15 digits, in the form that `_number` gives.
_PLAIN_NUMBER = r"^(?:-?[1-9][0-9]{0,14}|0|-?(?:0|[1-9][0-9]*)\.[0-9]*[1-9])$"
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")

_FAULTS = {
    "error cell": "is an error cell. Correct its formula",
    "formula with no value": (
        "is a formula with no stored value. Open the workbook in a spreadsheet and save it"
    ),
    "not a date": "is formatted as a date, and no day has that number",
}


def reason_for(fault: pl.Expr) -> pl.Expr:
    return fault.replace_strict(_FAULTS, return_dtype=pl.String)


class Speller:
    def __init__(self, strings: pl.Series, formats: list[str], *, is_1904: bool) -> None:
        self._strings = _unescaped(strings)
        self._is_1904 = is_1904
        styles = list(enumerate(formats))
        self._dates = [style for style, code in styles if is_date_format(code)]
        self._durations = [style for style, code in styles if is_timedelta_format(code)]
        self._clocks = [style for style in self._dates if _is_clock(formats[style])]
        masks = {style: re.sub(r'[\\"]', "", code) for style, code in styles}
        self._masks = {s: mask for s, mask in masks.items() if re.fullmatch(r"0[0 -]*0", mask)}

    def spell(self, cells: pl.DataFrame) -> pl.DataFrame:
        """`row`, `column` and `text`, with `typed`, `fault`, and `code` for text columns."""
        is_number = (_KIND == "n") & _VALUE.is_not_null()
        is_date = is_number & pl.col("style").is_in(self._dates)
        text = cells["value"].clone()
        for which, spell in (
            (_KIND == "s", lambda c: self._strings.gather(c["value"].cast(pl.UInt32))),
            (_KIND.is_in(["str", "inlineStr"]), lambda c: _unescaped(c["value"])),
            (_KIND == "b", lambda c: (c["value"].cast(pl.Int8) != 0).cast(pl.String)),
            (
                _KIND == "d",
                lambda c: c["value"].str.replace("T", " ").str.strip_suffix(" 00:00:00"),
            ),
            (is_number & ~is_date, lambda c: _numbers(c["value"])),
            (is_date, self._times),
        ):
            places = cells.select(which.arg_true()).to_series()
            if len(places):
                text.scatter(places, spell(cells[places]))
        fault = (
            pl.when(_KIND == "e")
            .then(pl.lit("error cell"))
            .when(_VALUE.is_null())
            .then(pl.lit("formula with no value"))
            .when(pl.col("text").is_null())
            .then(pl.lit("not a date"))
        )
        spelled = cells.with_columns(text=text).select(
            "row",
            "column",
            pl.coalesce("text", "value", pl.lit("=")),
            typed=_KIND.is_in(["n", "b", "d"]),
            fault=fault,
            code=self._code(is_number),
        )
        return spelled.filter(pl.col("text") != "")

    def _code(self, is_number: pl.Expr) -> pl.Expr:
        """A whole number under a format such as 00000 or 000-00, as the sheet shows it."""
        code, text = pl.lit(None, pl.String), pl.col("text")
        for mask in set(self._masks.values()):
            styles = [style for style, other in self._masks.items() if other == mask]
            groups = re.findall(r"(0+)([^0]*)", mask)
            pattern = "".join(f"(.{{{len(zeros)}}})" for zeros, _ in groups[1:])
            shape = "".join(f"${{{n}}}{gap}" for n, (_, gap) in enumerate(groups, 1))
            shown = text.str.zfill(mask.count("0")).str.replace(f"^(.+){pattern}$", shape)
            applies = is_number & pl.col("style").is_in(styles) & text.str.contains("^[0-9]+$")
            code = pl.when(applies).then(shown).otherwise(code)
        return code

    def _times(self, cells: pl.DataFrame) -> pl.Series:
        """Day numbers as dates, times and durations, to the millisecond; null if there is none."""
        serial = _VALUE.cast(pl.Float64)
        whole = serial.floor()
        ms = whole.cast(pl.Int64, strict=False).clip(-1, 1 << 24) * _DAY_MS + (
            ((serial - whole) * _DAY_MS).round().cast(pl.Int64, strict=False)
        )
        cells = cells.with_columns(ms=ms)
        ms, style = pl.col("ms"), pl.col("style")
        day = ms // _DAY_MS
        epoch = date(1904, 1, 1) if self._is_1904 else date(1899, 12, 30)
        exists = day.is_between(0, (_LAST_DAY - epoch).days)
        is_clock = style.is_in(self._durations) | ((day == 0) & style.is_in(self._clocks))
        if not self._is_1904:
            # Excel counts a 29 February 1900, so the days before it stand one later.
            exists &= (day != 0) & (day != 60)
            day = day + (day < 60).cast(pl.Int64)
        written = (day + (epoch - date(1970, 1, 1)).days).cast(pl.Date).cast(pl.String)
        time = ms % _DAY_MS
        return cells.select(
            pl.when(is_clock & (ms >= 0))
            .then(_clock(ms))
            .when(exists)
            .then(pl.when(time == 0).then(written).otherwise(written + " " + _clock(time)))
        ).to_series()


def _is_clock(code: str) -> bool:
    return not re.search("[dy]", re.sub(r'"[^"]*"|\[[^]]*\]|\\.', "", code), re.IGNORECASE)


def _clock(ms: pl.Expr) -> pl.Expr:
    parts = (ms // 3_600_000, ms // 60_000 % 60, ms // 1000 % 60)
    clock = pl.concat_str([part.cast(pl.String).str.zfill(2) for part in parts], separator=":")
    fraction = "." + (ms % 1000).cast(pl.String).str.zfill(3)
    return pl.when(ms % 1000 == 0).then(clock).otherwise(clock + fraction)


def _numbers(values: pl.Series) -> pl.Series:
    is_plain = values.str.contains(_PLAIN_NUMBER) & (values.str.len_bytes() <= 16)
    others = values.filter(~is_plain).unique()
    return values.replace(others, [_number(other) for other in others]) if len(others) else values


def _number(stored: str) -> str:
    """The number at a spreadsheet's 15 digits, with no exponent."""
    return format(Decimal(f"{float(stored) + 0.0:.15g}"), "f")


def _unescaped(texts: pl.Series) -> pl.Series:
    """Workbooks write characters that XML lacks as _x000D_ and the like."""
    escaped = texts.filter(texts.str.contains(_ESCAPE.pattern)).unique()
    return texts.replace(escaped, [_unescape(text) for text in escaped]) if len(escaped) else texts


def _unescape(text: str) -> str:
    units = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)
    return units.encode("utf-16", "surrogatepass").decode("utf-16")
