"""The tags, attributes and texts of well-formed XML, taken apart a column at a time."""

import re

import polars as pl
import pyarrow as pa

OWN_TEXT = "."
"""The name of a text that stands beside elements."""

_WHITESPACE = " \t\r\n"

# In a comment, an instruction or CDATA, "<" starts no tag. There it is swapped for a character
# that XML cannot hold, so that every other "<" does start one and no byte moves.
_MASK = "\x01"
_SECTION = re.compile(rb"<(?:!--.*?(?:-->|\Z)|\?.*?(?:\?>|\Z)|!\[CDATA\[.*?(?:]]>|\Z))", re.DOTALL)
_ESCAPED = re.compile(
    r"\x01(?:!--.*?-->|\?.*?\?>|!\[CDATA\[(.*?)]]>)|&(?:#(x?)(\w+)|(\w+));", re.DOTALL
)
_ENTITIES = {"amp": "&", "lt": "<", "gt": ">", "quot": '"', "apos": "'"}
_VALUE = "\"[^\"]*\"|'[^']*'"
_ATTRIBUTE = rf"[^\s=]+\s*=\s*(?:{_VALUE})"
_WHOLE_TAG = re.compile(rf"""<(?:[^"'>]|{_VALUE})*+>""".encode())
_MAY_QUOTE_A_BRACKET = re.compile(rb"""=\s*+(?:"[^"<>]*+>|'[^'<>]*+>)""")
_DECLARES_A_NAMESPACE = r"^xmlns(?::|$)"
_MAY_BE_OF_THE_SCHEMA = r":(?:nil|schemaLocation|noNamespaceSchemaLocation)$"

_AT, _DEPTH, _NAME, _TAG, _TEXT = map(pl.col, ("at", "depth", "name", "tag", "text"))
_CLOSES, _IS_LEAF = pl.col("closes"), pl.col("is_leaf")


def masked(data: bytes) -> bytes:
    """Hides each "<" that starts no tag.

    The data must not start inside a tag, a comment, an instruction or CDATA.
    """
    if (b"!" not in data or b"<!" not in data) and (b"?" not in data or b"<?" not in data):
        return data
    return _SECTION.sub(lambda section: section[0].replace(b"<", _MASK.encode()), data)


def before_last_start_tag(masked: bytes) -> int:
    """The number of bytes before the last start tag."""
    at = len(masked) - 1
    while (at := masked.rfind(b"<", 0, at)) > 0 and masked[at + 1] == ord("/"):
        pass
    return max(at, 0)


def nodes(masked: bytes, offset: int, meanings: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The elements, attributes and texts in some whole tags, and the `end` of each element.

    `depth` counts from where the data starts. Attributes and texts are one level deeper than
    their element, as its children are. `meanings` is a frame of `prefixes.MEANINGS`.
    """
    tags = _tags(masked, offset)
    starts = tags.filter(~tags["is_end"]).with_columns(_TAG.str.slice(1), _TEXT.str.slice(1))
    written, nil = _values_and_nil(_attributes(starts.select("at", "tag", _DEPTH + 1)), meanings)
    has_value = ~_AT.is_in(nil.implode()) if len(nil) else pl.lit(True)
    elements = starts.select(
        "at",
        "depth",
        # This may still have a prefix or a slash. `nodes.py` trims each distinct name once.
        name=_TAG.str.splitn(" ", 2).struct[0],
        text=pl.when(has_value & _IS_LEAF).then(_TEXT).when(has_value & _CLOSES).then(pl.lit("")),
        holds_elements=has_value & ~_IS_LEAF & ~_CLOSES,
        is_element=True,
    )
    is_filled = tags["text"].str.strip_chars_end(_WHITESPACE).str.len_bytes() > 1
    texts = tags.filter(is_filled & ~tags["is_leaf"]).select(
        "at", _DEPTH + ~_CLOSES, name=pl.lit(OWN_TEXT), text=_TEXT.str.slice(1)
    )
    texts = texts.with_columns(_unescaped(texts["text"]))
    names = written["name"].unique()
    names = names.filter(~names.str.contains(_DECLARES_A_NAMESPACE))
    as_steps = _NAME.replace_strict(names, names.str.replace("^(?:.*:)?", "@"), default=None)
    written = written.select("at", "depth", as_steps.cast(pl.String), "text").drop_nulls("name")
    if any(each in masked for each in b"&\r\x01"):
        elements = elements.with_columns(_unescaped(elements["text"]))
        written = written.with_columns(_unescaped(written["text"]))
    others = pl.concat([written, texts.filter(_TEXT.str.strip_chars(_WHITESPACE) != "")])
    others = others.with_columns(holds_elements=False, is_element=False)
    return pl.concat([elements, others]), tags.select("depth", "end").filter(tags["closes"])


def inside(element: bytes) -> str:
    """What stands between an element's start tag and its end tag."""
    tag = _WHOLE_TAG.match(element)
    assert tag
    return element[tag.end() : element.rindex(b"<")].decode()


def _tags(masked: bytes, offset: int) -> pl.DataFrame:
    """A row for each tag.

    `tag` runs from its "<" to its ">", and `text` from there to the next tag.
    """
    data = pa.py_buffer(masked)
    marks = _brackets(masked)
    bounds = pl.concat([marks, pl.Series([len(masked)])], rechunk=True).to_arrow().buffers()[1]
    pieces = pl.Series(pa.Array.from_buffers(pa.large_string(), len(marks), [None, bounds, data]))
    tags = pieces.gather_every(2)
    is_end = tags.str.starts_with("</")
    closes = is_end | tags.str.ends_with("/")
    return pl.DataFrame(
        {
            "at": marks.gather_every(2) + offset,
            "end": marks.gather_every(2, 1) + (offset + 1),
            "tag": tags,
            "text": pieces.gather_every(2, 1),
            "is_end": is_end,
            "closes": closes,
            "is_leaf": ~closes & is_end.shift(-1, fill_value=False),
            "depth": ((~is_end).cast(pl.Int32) - closes).cum_sum() + closes,
        }
    )


def _brackets(masked: bytes) -> pl.Series:
    """Where each tag has its "<" and its ">", in turn. Texts and attributes may hold more ">"."""
    data = pl.Series(pa.Array.from_buffers(pa.uint8(), len(masked), [None, pa.py_buffer(masked)]))
    marks = ((data | 2) == ord(">")).arg_true()  # the two differ in that one bit
    opens = data.gather(marks) == ord("<")
    if 2 * opens.sum() == len(marks):
        return marks.cast(pl.Int64)
    if _MAY_QUOTE_A_BRACKET.search(masked):
        return _brackets(_WHOLE_TAG.sub(_with_one_bracket, masked).replace(b"=", b" "))
    return marks.filter(opens | opens.shift(fill_value=False)).cast(pl.Int64)


def _with_one_bracket(tag: re.Match[bytes]) -> bytes:
    return b"<".ljust(len(tag[0]) - 1) + b">"


def _attributes(tags: pl.DataFrame) -> pl.DataFrame:
    """In the place of each `tag`, a row for each attribute: its `name` as written, and `text`."""
    found = tags.filter(tags["tag"].str.contains("=", literal=True))
    found = found.with_columns(_TAG.str.extract_all(_ATTRIBUTE)).explode("tag")
    name, text = found["tag"].str.splitn("=", 2).struct.unnest().get_columns()
    text = text.str.strip_chars_start().str.slice(1).str.head(-1)
    # A line break or a tab that is not escaped is a space there.
    text = text.str.replace_many(["\r\n", "\r", "\n", "\t"], [" "], leftmost=True)
    return found.select("at", "depth", name=name.str.strip_chars_end(), text=text)


def _values_and_nil(
    attributes: pl.DataFrame, meanings: pl.DataFrame
) -> tuple[pl.DataFrame, pl.Series]:
    """The attributes that are not XML Schema's own, and the `at` of each element that is nil."""
    names = attributes["name"].unique()
    names = names.filter(names.str.contains(_MAY_BE_OF_THE_SCHEMA))
    if names.is_empty():
        return attributes, attributes["at"].clear()
    some = attributes.with_row_index().filter(_NAME.is_in(names.implode()))
    some = some.with_columns(prefix=_NAME.str.splitn(":", 2).struct[0])
    own = some.join_asof(meanings, on="at", by="prefix", check_sortedness=False).filter("is_xsi")
    nil = own.filter(_NAME.str.ends_with(":nil"), _TEXT.str.strip_chars().is_in(["true", "1"]))
    is_value = pl.repeat(True, len(attributes), eager=True).scatter(own["index"], False)
    return attributes.filter(is_value), nil["at"]


def _unescaped(texts: pl.Series) -> pl.Series:
    """The characters that texts stand for: without comments, entities or CDATA's brackets."""
    rows = texts.str.contains(f"[&\r{_MASK}]").arg_true()
    if rows.is_empty():
        return texts
    written = texts.gather(rows).str.replace_all("\r\n?", "\n")
    plain = written.str.replace_many({f"&{name};": each for name, each in _ENTITIES.items()})
    others = written.str.contains(f"&#|{_MASK}").arg_true()
    spelled = [_ESCAPED.sub(_characters, text) for text in written.gather(others).to_list()]
    return texts.clone().scatter(rows, plain.scatter(others, pl.Series(spelled, dtype=pl.String)))


def _characters(escaped: re.Match[str]) -> str:
    cdata, is_hex, number, entity = escaped.groups()
    if number:
        return chr(int(number.lstrip("0"), 16 if is_hex else 10))
    return _ENTITIES[entity] if entity else (cdata or "").replace(_MASK, "<")
