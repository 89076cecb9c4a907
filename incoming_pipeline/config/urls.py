"""Database URLs, whose passwords must never be shown."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import unquote, unquote_plus

from incoming_pipeline.config.secrets import keep_secret

_OUR_OPTIONS = ("ledger_schema", "separate_ledger")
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
    """The whole SQLAlchemy URL, without the two options that are ours."""
    file: Path | None = None
    """For DuckDB and SQLite: the database's absolute path."""
    ledger_schema: str | None = None
    separate_ledger: bool = False
    """Whether a ledger may be started though another schema has one."""

    @property
    def place(self) -> Path | str:
        """Equal for one database, by whichever name. It is empty if the URL is unknown."""
        return self.file or self.secret

    @classmethod
    def unknown(cls, name: str) -> Self:
        """For a feed whose settings do not say where its database is."""
        return cls(name, backend="", secret="")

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
        for text in written:
            keep_secret(text, unquote(text), unquote_plus(text))
        rest, ours = _without_our_options(match["rest"])
        schema, separate = ours.get("ledger_schema"), ours.get("separate_ledger", "false").lower()
        if schema == "" or separate not in ("true", "false"):
            raise ValueError("ledger_schema takes a schema's name, and separate_ledger takes true")
        if schema and backend == "sqlite":
            raise ValueError("SQLite has no schemas. Remove ledger_schema")
        secret = url[: match.start("rest")] + rest
        return cls(name, backend, secret, file, schema, separate == "true")


def _without_our_options(rest: str) -> tuple[str, dict[str, str]]:
    """The other options stay exactly as they were written, for the driver."""
    place, _, query = rest.partition("?")
    options = [option.partition("=") for option in query.split("&")]
    ours = {name: unquote_plus(value) for name, _, value in options if name in _OUR_OPTIONS}
    others = "&".join("".join(option) for option in options if option[0] not in ours)
    return f"{place}?{others}" if others else place, ours
