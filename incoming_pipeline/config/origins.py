"""What must hold between the origins of a project's feeds, and between them and its defaults."""

from collections.abc import Collection
from typing import Any

from incoming_pipeline.config.address import Address
from incoming_pipeline.config.feed import Feed
from incoming_pipeline.config.fetch import FOR_SFTP, Fetch
from incoming_pipeline.config.source import Source

_FOR_ONE_HOST = (*FOR_SFTP, "options", "after_load")


def merged_fetch(defaults: dict[str, Any], own: dict[str, Any]) -> dict[str, Any] | None:
    """A feed's `fetch`, from its settings and the defaults, which have both been validated.

    One partner's credentials never go to another's server, nor is its `after_load` done there.
    """
    inherited = defaults.get("fetch") or {}
    if "fetch" not in own:
        return inherited if inherited.get("url") else None
    if own["fetch"] is None:
        return None
    if _host(inherited | own["fetch"]) != _host(inherited):
        inherited = {key: value for key, value in inherited.items() if key not in _FOR_ONE_HOST}
    return {**inherited, **own["fetch"]}


def _host(settings: dict[str, Any]) -> object:
    fetch = Fetch.model_validate(settings)
    return fetch.url and (Address.parse(fetch.url).server, fetch.endpoint)


def check_origins(source: Source, defaults: Fetch | None, feeds: Collection[Feed]) -> None:
    for name in _FOR_ONE_HOST:
        if defaults and not defaults.url and name in defaults.model_fields_set:
            problem = "only feeds on the same host or bucket inherit it. Add the url here"
            raise source.error(("defaults", "fetch", name), problem)
    moved_to = {
        (feed.server, feed.origin.path_of(feed.fetch.move_to)): feed.name
        for feed in feeds
        if feed.fetch and feed.fetch.move_to and feed.origin
    }
    for feed in feeds if moved_to else ():
        if feed.origin and (mover := moved_to.get((feed.server, feed.origin.path))):
            problem = f"the after_load of {mover} moves files there, so no feed may fetch from it"
            raise source.error(("feeds", feed.name, "fetch", "url"), problem)
