"""From feeds.yaml to a Project."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import SecretStr, ValidationError

from incoming_pipeline.config.document import Document
from incoming_pipeline.config.feed import Feed
from incoming_pipeline.config.groups import build_groups
from incoming_pipeline.config.origins import check_origins, merged_fetch
from incoming_pipeline.config.problems import problems
from incoming_pipeline.config.project import Project, nearest
from incoming_pipeline.config.source import Location, Source
from incoming_pipeline.config.urls import DatabaseUrl
from incoming_pipeline.model.errors import ConfigError

CONFIG_NAME = "feeds.yaml"
CONFIG_VARIABLE = "INCOMING_CONFIG"
DEFAULT_DATABASE = "duckdb:///warehouse.duckdb"


def find_config(given: Path | None = None, also_in: Iterable[Path] = ()) -> Path:
    named = given or os.environ.get(CONFIG_VARIABLE)
    places = [Path(named)] if named else [Path.cwd(), *also_in]
    paths = [place / CONFIG_NAME if place.is_dir() else place for place in places]
    for path in paths:
        if path.is_file():
            return path.absolute()
    raise ConfigError(
        f"There is no {paths[0]}. Name your feeds.yaml with --config or {CONFIG_VARIABLE}, "
        "or start one with: incoming init"
    )


def load_project(path: Path) -> Project:
    source = Source(path.absolute())
    try:
        document = Document.model_validate(source.data)
    except ValidationError as error:
        raise _report(source, problems(error)) from None
    databases = _databases(source, document)
    feeds = _feeds(source, document)
    for feed in feeds.values():
        if feed.database not in databases:
            hint = nearest(feed.database, [*databases])
            raise source.error(("feeds", feed.name, "database"), f"it is not in databases. {hint}")
    _check_earlier_names(source, feeds)
    _check_folders(source, feeds.values())
    check_origins(source, document.defaults.fetch, feeds.values())
    project = Project(
        path=source.path,
        feeds=feeds,
        groups=build_groups(source, feeds, document.groups, databases),
        max_parallel_feeds=document.max_parallel_feeds,
        alerts=document.alerts,
        logging=document.logging,
        retain_runs=document.retain_runs,
    )
    _check_tables(source, project)
    return project


def _report(source: Source, found: Iterable[tuple[Location, str]]) -> ConfigError:
    return ConfigError("\n".join(source.describe(*problem) for problem in found))


def _databases(source: Source, document: Document) -> dict[str, DatabaseUrl]:
    databases = {}
    for name, url in {"default": SecretStr(DEFAULT_DATABASE), **document.databases}.items():
        try:
            databases[name] = DatabaseUrl.parse(name, url.get_secret_value(), source.path.parent)
        except ValueError as error:
            raise source.error(("databases", name), str(error)) from None
    return databases


def _feeds(source: Source, document: Document) -> dict[str, Feed]:
    feeds: dict[str, Feed] = {}
    found: list[tuple[Location, str]] = []
    for name in document.feeds or {}:
        settings = _merge(source.data.get("defaults", {}), source.data["feeds"][name] or {})
        try:
            feeds[name] = Feed.model_validate(
                {**settings, "name": name, "root": source.path.parent}
            )
        except ValidationError as error:
            found.extend(problems(error, ("feeds", name)))
    if found:
        raise _report(source, found)
    return feeds


def _merge(defaults: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    nested = {
        key: defaults[key] | value
        for key, value in own.items()
        if isinstance(value, dict) and defaults.get(key)
    }
    return defaults | own | nested | {"fetch": merged_fetch(defaults, own)}


def _check_earlier_names(source: Source, feeds: dict[str, Feed]) -> None:
    owners = {name: name for name in feeds}
    for feed in feeds.values():
        for name in feed.was:
            if name in owners:
                problem = f"the ledger of {name} belongs to the feed {owners[name]}. Remove it"
                raise source.error(("feeds", feed.name, "was"), problem)
            owners[name] = feed.name


def _check_tables(source: Source, project: Project) -> None:
    for feed in project.feeds.values():
        if feed.needs_its_own_table and (rivals := project.rivals_of(feed)):
            problem = (
                f"{rivals[0].name} writes to {feed.table_name} too, but snapshot, changes, "
                "replace_by and history need a table to themselves. Give each feed its own"
            )
            raise source.error(("feeds", feed.name, "table"), problem)


def _check_folders(source: Source, feeds: Iterable[Feed]) -> None:
    owners: dict[Path, str] = {}
    for feed in sorted(feeds, key=lambda feed: len(feed.path.resolve().parts)):
        folder = feed.path.resolve()
        for taken in (folder, *folder.parents):
            if taken in owners:
                problem = f"{taken} is the folder of {owners[taken]}. Give each feed its own"
                raise source.error(("feeds", feed.name, "folder"), problem)
        owners[folder] = feed.name
