"""A mail's attachments, from the server's BODYSTRUCTURE, and their bytes."""

import binascii
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header, make_header
from email.utils import collapse_rfc2231_value, decode_params, unquote
from itertools import takewhile
from typing import Any, NamedTuple

from incoming_pipeline.origins import causes
from incoming_pipeline.origins.backend import Explained

_NOT_BASE64 = bytes(c for c in range(256) if not re.fullmatch(rb"[A-Za-z0-9+/=]", bytes([c])))


class Attachment(NamedTuple):
    name: str
    section: str
    """Its number in the mail, such as 2.1."""
    encoding: str
    encoded_size: int
    is_enclosed: bool = False
    """Whether it belongs to another mail, which is attached to this one."""


def attachments(body: Sequence[Any], section: str = "") -> Iterator[Attachment]:
    """The parts that have a name, but for the pictures in a mail's text. RFC 3501, 7.4.2."""
    if isinstance(body[0], list | tuple):
        # The library gathers the parts into a list, but not those of an enclosed mail.
        parts = body[0] if isinstance(body[0], list) else takewhile(_is_part, body)
        for number, part in enumerate(parts, 1):
            yield from attachments(part, f"{section}.{number}".lstrip("."))
        return
    kind, section = f"{_text(body[0])}/{_text(body[1])}".lower(), section or "1"
    if kind == "message/rfc822" and body[8:] and _is_part(body[8]):
        yield from (each._replace(is_enclosed=True) for each in attachments(body[8], section))
        return
    at = 9 if kind.startswith("text/") else 8
    disposition = body[at] if body[at:] and _is_part(body[at]) else (b"", None)
    if kind.startswith("image/") and body[3] and _text(disposition[0]).lower() != "attachment":
        return
    try:
        name = _parameter(disposition[1], "filename") or _parameter(body[2], "name")
    except (TypeError, ValueError):  # Such as a NUL in its charset, or pieces with no number.
        raise ValueError("the name of an attachment is damaged") from None
    # Some charsets can spell half of a surrogate pair, which no file's name can hold.
    if name := re.split(r"[/\\]", name)[-1].strip().encode(errors="replace").decode():
        yield Attachment(name, section, _text(body[5]).lower(), int(body[6] or 0))


def _is_part(value: object) -> bool:
    return isinstance(value, tuple)


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value or "")


def _parameter(written: Sequence[object] | None, wanted: str) -> str:
    """A header's parameter, decoded by RFC 2231 or, as many programs write it, by RFC 2047."""
    texts = [*map(_text, written or ())]
    pairs = [(name.lower(), value) for name, value in zip(texts[::2], texts[1::2], strict=False)]
    found = [value for name, value in decode_params([("", ""), *pairs]) if name == wanted]
    if not found:
        return ""
    if isinstance(value := found[-1], tuple):
        return collapse_rfc2231_value((value[0] or "utf-8", value[1], unquote(value[2])))
    with suppress(HeaderParseError, LookupError, UnicodeError):
        return str(make_header(decode_header(unquote(value))))
    return unquote(value)


def decoded(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """An attachment's bytes, with the transfer encoding undone. No chunk is empty."""
    if encoding == "base64":
        return filter(None, _from_base64(chunks))
    if encoding == "quoted-printable":
        return filter(None, _from_quoted_printable(chunks))
    if encoding in ("", "7bit", "8bit", "binary"):
        return filter(None, chunks)
    template = "it is attached in the encoding {name}. Ask the sender for it in base64"
    raise Explained(causes.FAILED(template, name=causes.quoted(encoding[:50])))


def _from_base64(chunks: Iterable[bytes]) -> Iterator[bytes]:
    damaged = causes.FAILED("the attachment is damaged or cut short. Ask the sender for it again")
    rest = b""
    for chunk in chunks:
        text = rest + chunk.translate(None, _NOT_BASE64)
        whole = len(text) // 4 * 4
        text, rest = text[:whole], text[whole:]
        try:
            # Some programs pad each block, and a decoder stops at the first padding.
            runs = re.findall(rb"[^=]+=*", text)
            yield b"".join(binascii.a2b_base64(run, strict_mode=True) for run in runs)
        except binascii.Error:
            raise Explained(damaged) from None
    if rest:
        raise Explained(damaged)


def _from_quoted_printable(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        lines, end, rest = (rest + chunk).rpartition(b"\n")
        yield binascii.a2b_qp(lines + end)
    yield binascii.a2b_qp(rest)
