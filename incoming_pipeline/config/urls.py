"""Database URLs, whose passwords must never be shown."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import unquote, unquote_plus

_URL = re.compile(r"(?P<backend>\w+)(\+\w+)?://([^:/]*(:(?P<password>.*))?@)?(?P<rest>.*)", re.S)
_SECRET_OPTION = re.compile(
    r"(?:password|passwd|pwd|secret|token)(?:=|%3D)(.+?)(?=&|;|%3B|$)", re.I
)


@dataclass(frozen=True)
class DatabaseUrl:
    name: str
    """Its name in feeds.yaml, which is how messages refer to it."""
    backend: str
    secret: str = field(repr=False)
    """The whole SQLAlchemy URL."""
    passwords: tuple[str, ...] = field(default=(), repr=False)
    file: Path | None = None
    """For DuckDB and SQLite: the database's absolute path."""

    @classmethod
    def parse(cls, name: str, url: str, root: Path) -> Self:
        match = _URL.fullmatch(url)
        if not match:
            raise ValueError("write a SQLAlchemy URL, such as postgresql://user:password@host/db")
        if "@" in (match["password"] or ""):
            raise ValueError("write the @ in the password as %40")
        backend = "postgresql" if match["backend"] == "postgres" else match["backend"]
        file = None
        if backend in ("duckdb", "sqlite"):
            path = match["rest"].partition("?")[0]
            if not path.startswith("/") or path in ("/", "/:memory:"):
                raise ValueError(f"it needs a file, such as {backend}:///warehouse.db")
            file = root / path[1:]
        written = filter(None, [match["password"], *_SECRET_OPTION.findall(match["rest"])])
        forms = {form for text in written for form in (text, unquote(text), unquote_plus(text))}
        return cls(name, backend, url, tuple(sorted(forms, key=len, reverse=True)), file)

    def redact(self, text: str) -> str:
        for password in self.passwords:
            text = text.replace(password, "***")
        return text
