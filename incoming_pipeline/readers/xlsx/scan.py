"""The stored cells of a plainly written sheet, by columns and several times faster than openpyxl.

Every byte between the rows' start and end must match the small grammar below, which is how Excel,
LibreOffice and openpyxl write. Within it, a pattern and an XML parser cannot disagree.
"""

import re
from collections.abc import Iterator

import polars as pl
from openpyxl.utils import column_index_from_string
from openpyxl.xml.constants import SHEET_MAIN_NS

from incoming_pipeline.readers.xlsx.part import STORED_CELLS, Part

CHUNK_BYTES = 8 << 20

_TEXT = r"(?:[^<&\r\x00-\x08\x0b\x0c\x0e-\x1f]|&(?:amp|lt|gt|quot|apos|#10|#13|#9);)*"
_ATTRIBUTES = r'(?: [A-Za-z0-9:]+="[^"<>]*")*'
_T = r'<t(?: xml:space="preserve")?>'
_ROWS = f"(?:</row>|<row{_ATTRIBUTES} ?/?>)*"
_CELL = (
    r'^r="(?P<column>[A-Z]{1,3})(?P<row>[0-9]{1,7})"'
    r'(?: s="(?P<style>[0-9]{1,9})")?(?: t="(?P<kind>[a-zA-Z]+)")?'
    rf"(?: ?/>|>(?P<formula><f{_ATTRIBUTES}(?: ?/>|>[^<]*</f>))?"
    rf"(?:<v>(?P<value>{_TEXT})</v>|(?P<empty><v ?/>)|<is>{_T}(?P<inline>{_TEXT})</t></is>)?</c>)"
    rf"{_ROWS}$"
)
_ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&apos;": "'"}
_ENTITIES |= {"&#10;": "\n", "&#13;": "\r", "&#9;": "\t"}
_PROLOGUE = (
    r'\ufeff?(?:<\?xml version="1.0"(?: encoding="(?i:utf-8)")?(?: standalone="\w+")? ?\?>)?\s*'
    rf'<\w+(?=[^>]* xmlns="{re.escape(SHEET_MAIN_NS)}")'
)
_CELL_BYTES = 1 << 20


class Unproven(Exception):
    """The XML is written in a way that only a real parser can be trusted with."""


def cells(part: Part) -> Iterator[pl.DataFrame]:
    for xml in _body(part, rb"<sheetData>", b"</row>", b"</sheetData>"):
        pieces = _pieces(xml, "<c ")
        found = pieces[1:].str.extract_groups(_CELL).struct.unnest()
        if found["row"].has_nulls() or not re.fullmatch(_ROWS, pieces[0]):
            raise Unproven
        yield _stored(found)


def strings(part: Part) -> pl.Series:
    found = [pl.Series(dtype=pl.String)]
    for xml in _body(part, rb"<sst [^>/]*(?:/[^>/]+)*>", b"</si>", b"</sst>"):
        pieces = _pieces(xml, "<si>")
        texts = pieces[1:].str.extract(f"^{_T}({_TEXT})</t></si>$")
        if texts.has_nulls() or pieces[0]:
            raise Unproven
        found.append(texts.str.replace_many(_ENTITIES))
    return pl.concat(found, rechunk=True)


def _body(part: Part, opening: bytes, separator: bytes, closing: bytes) -> Iterator[bytes]:
    """What stands between two tags, in chunks that end after a separator."""
    data = part.read(max(CHUNK_BYTES, 1 << 16))
    start = re.search(opening, data)
    head = data[: start.end()].decode(errors="replace") if start else ""
    if not start or "<!" in head or not re.match(_PROLOGUE, head):
        raise Unproven
    data = data[start.end() :]
    while (end := data.find(closing)) < 0:
        whole, found, data = data.rpartition(separator)
        if found:
            part.mark(len(data))
            yield whole + found
        if len(data) > 4 * _CELL_BYTES or not (more := part.read(CHUNK_BYTES)):
            raise Unproven
        data += more
    yield data[:end]
    # The checksum is compared only at the end of the stream.
    while part.read(CHUNK_BYTES):
        part.mark()


def _pieces(xml: bytes, tag: str) -> pl.Series:
    if b"xmlns" in xml:
        raise Unproven
    return pl.Series([xml.decode()]).str.split(tag).explode()


def _stored(found: pl.DataFrame) -> pl.DataFrame:
    kind, stored = pl.col("kind").fill_null("n"), pl.col("value")
    value = pl.when(kind == "inlineStr").then("inline").otherwise(stored)
    is_empty_text = (kind == "str") & (stored.is_not_null() | pl.col("empty").is_not_null())
    lacks_value = (kind == "e") | (pl.col("formula").is_not_null() & ~is_empty_text)
    letters = found["column"].unique()
    numbers = [column_index_from_string(letter) for letter in letters]
    return (
        found.filter((value != "").fill_null(False) | lacks_value)
        .select(
            pl.col("row").cast(pl.Int64),
            pl.col("column").replace_strict(letters, numbers, return_dtype=pl.Int64),
            kind,
            pl.col("style").cast(pl.Int64).fill_null(0),
            value=pl.when(value != "").then(value.str.replace_many(_ENTITIES)),
        )
        .cast(STORED_CELLS)
    )
