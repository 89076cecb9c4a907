"""Database URLs, whose passwords must never be shown."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import parse_qsl, quote, unquote, unquote_plus

from incoming_pipeline.config.lakes import Lake
from incoming_pipeline.config.secrets import keep_secret
from incoming_pipeline.config.values import checked_path

if TYPE_CHECKING:
    import sqlalchemy as sa

_USUAL_PORTS = {"postgresql": 5432, "mysql": 3306, "mariadb": 3306, "mssql": 1433}
_PLACE_OPTIONS = (
    *("host", "hostaddr", "port", "unix_socket", "service", "server", "odbc_connect"),
    *("dbname", "database", "db", "read_default_file", "read_default_group"),
)
"""The drivers' options that choose a server or a database."""
_OUR_OPTIONS = ("ledger_schema", "separate_ledger")
_USUAL_SCHEMAS = {"duckdb": "main", "sqlite": "main", "postgresql": "public", "mssql": "dbo"}
_IN_A_FILE = re.compile(r"(?P<backend>duckdb|sqlite)(\+\w+)?://(?P<path>[^?]*)")
_SECRET_OPTION = re.compile(
    r"(?:password|passwd|pwd|secret|token)(?:=|%3D)(.+?)(?=&|;|%3B|$)", re.I
)


@dataclass(frozen=True)
class DatabaseUrl:
    name: str
    """Its name in feeds.yaml, which is how messages refer to it."""
    backend: str
    secret: str = field(repr=False)
    """The whole SQLAlchemy URL, without `ledger_schema` and `separate_ledger`."""
    file: Path | None = None
    """For DuckDB and SQLite: the database's absolute path."""
    ledger_schema: str | None = None
    separate_ledger: bool = False
    """Whether a ledger may be started though another schema has one."""
    lake: Lake | None = None
    """Set if the tables are in a lake. The other fields, except `name`, then describe the database
    that keeps its ledger.
    """
    server: str = field(default="", repr=False)
    """For a known kind of server: its address and the database, without the way to log in."""

    @property
    def place(self) -> Path | str:
        """A value that is equal for two names of the same database. Empty if the URL is unknown."""
        return self.lake.place if self.lake else self.file or self.server or self.secret

    @property
    def usual_schema(self) -> str:
        """The schema of a table whose name has none, unless the server is set up otherwise."""
        if self.lake:
            return "default" if self.lake.format == "iceberg" else ""
        # In MySQL and MariaDB, it is the database that the URL names.
        return _USUAL_SCHEMAS.get(self.backend) or self.secret.split("?")[0].rpartition("/")[2]

    @property
    def of_ledger(self) -> Self:
        """The database that keeps its ledger: itself, unless it is a lake."""
        return replace(self, name=self.lake.ledger, lake=None) if self.lake else self

    @classmethod
    def unknown(cls, name: str) -> Self:
        """For a feed whose settings do not say where its database is."""
        return cls(name, backend="", secret="")

    @classmethod
    def parse(cls, name: str, url: str, root: Path) -> Self:
        file, server = None, ""
        if match := _IN_A_FILE.match(url):
            backend, path, query_at = match["backend"], match["path"], match.end()
            if not path.startswith("/") or path in ("/", "/:memory:"):
                raise ValueError(f"it needs a file, such as {backend}:///warehouse.db")
            file = root / path[1:]
            checked_path(str(file))
        else:
            backend, server, query_at = _read_server(url)
        for text in _SECRET_OPTION.findall(url):
            keep_secret(text, unquote(text), unquote_plus(text))
        query, ours = _without_our_options(url[query_at + 1 :])
        schema, separate = ours.get("ledger_schema"), ours.get("separate_ledger", "false").lower()
        if schema == "" or separate not in ("true", "false"):
            raise ValueError("ledger_schema takes a schema's name, and separate_ledger takes true")
        if schema and backend == "sqlite":
            raise ValueError("SQLite has no schemas. Remove ledger_schema")
        secret = url[:query_at] + (query and f"?{query}")
        return cls(name, backend, secret, file, schema, separate == "true", server=server)


def _read_server(url: str) -> tuple[str, str, int]:
    """The kind of database, the `server`, and where the URL's options start."""
    # Here, since a project on DuckDB starts without SQLAlchemy.
    import sqlalchemy as sa

    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        raise ValueError(
            "write a SQLAlchemy URL, such as postgresql://user:password@host/db, "
            "with any @ in the password as %40"
        ) from None
    host_at = 0
    if parsed.password is not None:
        keep_secret(parsed.password, quote(parsed.password, safe=""))
        password_at = url.index(":", url.index("://") + 1)
        host_at = url.index("@", password_at) + 1
        # In both cases, a part of the password or of an option would be taken for the host.
        if "@" in re.sub(r"(?<=[?&])(\w+)=[^&]*", "", url[host_at:]):
            raise ValueError("write the @ in the password as %40")
        if re.match(r":\d+/.*\?\w+=", url[password_at:host_at]):
            raise ValueError("write the @ in its options as %40")
    backend = "postgresql" if parsed.get_backend_name() == "postgres" else parsed.get_backend_name()
    return backend, _server(backend, parsed), f"{url}?".index("?", host_at)


def _server(backend: str, url: "sa.URL") -> str:
    if backend not in _USUAL_PORTS:
        return ""
    host = (url.host or "").casefold()
    host = "localhost" if host in ("127.0.0.1", "::1") else host
    options = sorted(
        (name, value)
        for name, value in url.query.items()
        if name.casefold() in _PLACE_OPTIONS or "search_path" in str(value)
    )
    # Without a name, each user may have another database.
    return repr((host, url.port or _USUAL_PORTS[backend], url.database or url.username, options))


def _without_our_options(query: str) -> tuple[str, dict[str, str]]:
    """The query without our own options, and those options. The rest stays as it was written."""
    options = parse_qsl(query, keep_blank_values=True)
    others = (each for each in query.split("&") if each.partition("=")[0] not in _OUR_OPTIONS)
    return "&".join(others), {name: value for name, value in options if name in _OUR_OPTIONS}
