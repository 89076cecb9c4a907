"""From a file's bytes to UTF-8 that Expat has found to be well-formed XML."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NoReturn
from xml.parsers import expat

from incoming_pipeline.config.format import CommonFormat
from incoming_pipeline.model.faults import fault
from incoming_pipeline.model.problems import Code, FromFile
from incoming_pipeline.readers import limits
from incoming_pipeline.readers.decoding import WRONG_ENCODING, Decoder
from incoming_pipeline.readers.header import EMPTY
from incoming_pipeline.readers.paths import TYPE_ADVICE
from incoming_pipeline.readers.request import Request, quoted
from incoming_pipeline.readers.xml.prefixes import Prefixes

_MALFORMED = Code(
    "xml-not-well-formed",
    "block",
    "A file breaks the rules of XML, as when it is cut short.",
    "Ask for it again.",
)
_HAS_DTD = Code(
    "xml-has-dtd",
    "block",
    "An XML file has a DTD, which could change its values or name other files.",
    "Ask for it without its `<!DOCTYPE>`.",
)

# The XML standard's appendix F.
_BY_START = {
    b"\xff\xfe\0\0": "utf-32",
    b"\0\0\xfe\xff": "utf-32",
    b"\xff\xfe": "utf-16",
    b"\xfe\xff": "utf-16",
    b"\xef\xbb\xbf": "utf-8",
    b"<\0\0\0": "utf-32-le",
    b"\0\0\0<": "utf-32-be",
    b"<\0": "utf-16-le",
    b"\0<": "utf-16-be",
}
# In any encoding: only a byte order mark and white space may come before it.
_FIRST_TAG = re.compile(rb"[\s\x00\xef\xbb\xbf\xfe\xff]*<")
_DECLARATION = re.compile(rb"""<\?xml\s[^>]*?encoding\s*=\s*["']([A-Za-z][\w.-]*)["']""")


def well_formed(request: Request, prefixes: Prefixes) -> Iterator[bytes]:
    """Yields the file as UTF-8, each piece once Expat has checked it. No other file is read."""
    format, (start, content) = request.format, request.content.peek()
    if not start:
        raise fault(EMPTY("the file is empty (0 bytes)"), "Ask for it again")
    stated = _stated_encoding(start, format)
    decoder = Decoder(format.model_copy(update={"encoding": stated or format.encoding}))
    # With a separator, the parser checks the prefixes too. XML cannot hold this character.
    parser = expat.ParserCreate("utf-8", namespace_separator="\x01")
    parser.StartDoctypeDeclHandler = _refuse_dtd
    prefixes.follow(parser)
    held, passed = b"", 0
    try:
        for chunk in decoder.as_utf8(content.chunks):
            # Expat takes a NUL at the start for UTF-16, whatever encoding it has been given.
            if not passed and b"\0" in (held + chunk)[:2]:
                _refuse_encoding(stated, format)
            parser.Parse(chunk, False)
            held, size = held + chunk, max(0, parser.CurrentByteIndex - passed)
            yield held[:size]
            held, passed = held[size:], passed + size
            if len(held) > limits.RECORD_BYTES:
                raise limits.element_too_long()
        parser.Parse(b"", True)
    except UnicodeError:
        _refuse_encoding(stated, format)
    except expat.ExpatError as error:
        problem = _MALFORMED(
            "the XML is cut short or not well formed ({words})", words=FromFile(str(error))
        )
        if not _FIRST_TAG.match(start):
            raise fault(problem, f"Ask for it again. {TYPE_ADVICE}", "format.type") from None
        raise fault(problem, "Ask for it again") from None
    yield held


def _stated_encoding(start: bytes, format: CommonFormat) -> str | None:
    """The encoding that the file's first bytes or its declaration give.

    If the declaration cannot be right, this is None when `format.encoding` is set, and else a
    fault.
    """
    for mark, name in _BY_START.items():
        if start.startswith(mark):
            return name
    if not (declaration := _DECLARATION.match(start)):
        return None
    name = declaration[1].decode()
    with suppress(LookupError, UnicodeError):
        if declaration[0].decode(name) == declaration[0].decode("latin-1"):
            return name
    if "encoding" in format.model_fields_set:
        return None
    problem = WRONG_ENCODING(
        "the file declares the encoding {name}, which is unknown or is not its own",
        name=quoted(name),
    )
    advice = "Set format.encoding to the one that the sender uses, such as utf-8"
    raise fault(problem, advice, "format.encoding")


def _refuse_encoding(stated: str | None, format: CommonFormat) -> NoReturn:
    if stated:
        problem = WRONG_ENCODING("the file is not {name} text, as it says", name=FromFile(stated))
        raise fault(problem, "Ask for it with a correct declaration") from None
    problem = WRONG_ENCODING(
        "the file is not {name} text, and does not say what it is", name=format.encoding
    )
    advice = "Set format.encoding to the one that the sender uses, such as cp1252"
    raise fault(problem, advice, "format.encoding") from None


def _refuse_dtd(*_: object) -> NoReturn:
    raise fault(_HAS_DTD("the XML has a DTD"), "Ask for it without its <!DOCTYPE>")
