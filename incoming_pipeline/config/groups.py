"""Groups and `after`: the settings that tie feeds to each other."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from incoming_pipeline.config.document import Group
from incoming_pipeline.config.feed import Feed
from incoming_pipeline.config.project import FeedGroup, nearest
from incoming_pipeline.config.source import Source
from incoming_pipeline.config.urls import DatabaseUrl


def build_groups(
    source: Source,
    feeds: Mapping[str, Feed],
    groups: Mapping[str, Group],
    databases: Mapping[str, DatabaseUrl],
) -> dict[str, FeedGroup]:
    group_of: dict[str, FeedGroup] = {}
    for name, settings in groups.items():
        members = _members(source, name, settings, feeds)
        keys = _keys(source, name, settings, members)
        group = FeedGroup(
            name, members, databases[members[0].database], True, keys, settings.after_sql
        )
        group_of[name] = group
        for member in members:
            if member.name in group_of:
                problem = f"{member.name} is already in {group_of[member.name].name}. List it once"
                raise source.error(("groups", name, "feeds"), problem)
            group_of[member.name] = group
    for name, feed in feeds.items():
        group_of.setdefault(name, FeedGroup(name, (feed,), databases[feed.database]))
    return {name: group_of[name] for name in _order(source, feeds, group_of)}


def _members(
    source: Source, name: str, settings: Group, feeds: Mapping[str, Feed]
) -> tuple[Feed, ...]:
    if name in feeds:
        raise source.error(("groups", name), "a feed has this name. Choose another")
    where = ("groups", name, "feeds")
    for listed in settings.feeds:
        if listed not in feeds:
            raise source.error(where, f"{listed} is not a feed. {nearest(listed, [*feeds])}")
    members = tuple(feeds[member] for member in settings.feeds)
    for member in members:
        if member.handler or member.is_raw:
            raise source.error(where, f"{member.name} has a handler or is raw, so it cannot join")
        if member.on_failure == "continue":
            problem = f"a failure blocks the whole group {name}. Set it to block"
            raise source.error(("feeds", member.name, "on_failure"), problem)
    for shared, values in (
        ("one database", {member.database for member in members}),
        ("one schedule", {(m.schedule, m.schedule and m.timezone) for m in members}),
        ("a date_in_name, or none", {bool(member.date_in_name) for member in members}),
    ):
        if len(values) > 1:
            raise source.error(where, f"give all the members {shared}")
    return members


def _keys(source: Source, name: str, settings: Group, members: tuple[Feed, ...]) -> dict[str, str]:
    where = ("groups", name, "key")
    keys = (
        dict.fromkeys(settings.feeds, settings.key)
        if isinstance(settings.key, str)
        else settings.key or {}
    )
    if keys and {*keys} != {*settings.feeds}:
        raise source.error(where, f"name a column for each of: {', '.join(settings.feeds)}")
    kinds = set()
    for member in members:
        columns = {column.name: column for column in member.columns}
        if keys and columns:
            if (key := keys[member.name]) not in columns:
                problem = f"{member.name} has no column {key}. {nearest(key, [*columns])}"
                raise source.error(where, problem)
            kinds.add(columns[key].type.kind)
    if len(kinds) > 1:
        raise source.error(
            where, f"give it one type in every member, not {' and '.join(sorted(kinds))}"
        )
    return keys


def _order(
    source: Source, feeds: Mapping[str, Feed], group_of: Mapping[str, FeedGroup]
) -> list[str]:
    sorter: TopologicalSorter[str] = TopologicalSorter({group_of[name].name: () for name in feeds})
    for feed in feeds.values():
        for name in feed.after:
            if name not in group_of:
                problem = f"{name} is not a feed. {nearest(name, [*group_of])}"
                raise source.error(("feeds", feed.name, "after"), problem)
            sorter.add(group_of[feed.name].name, group_of[name].name)
    try:
        return list(sorter.static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        feed = next(feed for feed in group_of[cycle[0]].feeds if feed.after)
        problem = f"this is a cycle: {' after '.join(cycle)}. Remove one of its links"
        raise source.error(("feeds", feed.name, "after"), problem) from None
