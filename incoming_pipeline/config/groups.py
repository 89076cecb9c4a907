"""Groups and `after`: the settings that tie feeds to each other, and so pass a stall on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter

from incoming_pipeline.config.entries import FeedEntry, GroupEntry
from incoming_pipeline.config.project import FeedGroup, nearest


@dataclass
class _Draft:
    name: str
    members: list[FeedEntry] = field(default_factory=list)
    declared: GroupEntry | None = None
    behind: str | None = None
    """The feed or group that it comes `after`, if only that one's mistakes stall it."""
    inherited: list[str] = field(default_factory=list)

    @property
    def mistakes(self) -> list[str]:
        entries = filter(None, [self.declared, *self.members])
        return [*dict.fromkeys(m for entry in entries for m in entry.mistakes)] or self.inherited

    def finished(self) -> FeedGroup:
        behind = f"it comes after {self.behind}, which its settings stall. " if self.behind else ""
        return FeedGroup(
            name=self.name,
            feeds=tuple(member.feed for member in self.members),
            database=self.members[0].database,
            is_declared=bool(self.declared),
            keys=_keys(self.declared) if self.declared and not self.mistakes else {},
            after_sql=self.declared.settings.after_sql if self.declared else (),
            mistake=behind + "\n".join(self.mistakes) or None,
            knows_tables=all(member.knows_table for member in self.members)
            and len({member.database for member in self.members}) == 1,
            is_file=any(member.is_file for member in self.members),
        )


def build_groups(
    feeds: Mapping[str, FeedEntry], groups: Mapping[str, GroupEntry]
) -> list[FeedGroup]:
    """Each that can load comes after those that it waits for. Mistakes are added to the entries."""
    draft_of: dict[str, _Draft] = {}
    for name, group in groups.items():
        draft_of.setdefault(name, _declared(name, group, feeds, groups, draft_of))
    for name, entry in feeds.items():
        draft_of.setdefault(name, _Draft(name, [entry]))
    for entry in feeds.values():
        for name in (name for name in entry.feed.after if name not in draft_of):
            entry.add(f"{name} is not a feed. {nearest(name, [*draft_of])}", "after")
    drafts = {draft_of[name].name: draft_of[name] for name in feeds}
    order = _order(drafts, draft_of)
    for draft in order:
        for name in (name for member in draft.members for name in member.feed.after):
            if not draft.mistakes and draft_of[name].mistakes:
                draft.behind, draft.inherited = name, draft_of[name].mistakes
    return [draft.finished() for draft in order]


def _declared(
    name: str,
    group: GroupEntry,
    feeds: Mapping[str, FeedEntry],
    groups: Mapping[str, GroupEntry],
    draft_of: dict[str, _Draft],
) -> _Draft:
    draft, listed = _Draft(name, declared=group), [*group.settings.feeds]
    for absent in [each for each in listed if each not in feeds]:
        group.add(f"{absent} is not a feed. {nearest(absent, [*feeds])}", "feeds")
        # The feed that was meant must not load without the others.
        grouped = {member for each in groups.values() for member in each.settings.feeds}
        listed += get_close_matches(absent, [*feeds.keys() - grouped], n=1)
    if name in feeds:
        group.add(f"a feed has this name, in {feeds[name].place}. Choose another")
        listed += [] if name in listed else [name]
    for member in (each for each in listed if each in feeds):
        if other := draft_of.get(member):
            group.add(f"{member} is already in {other.name}. List it once", "feeds")
            feeds[member].mistakes.append(group.mistakes[-1])
        else:
            draft_of[member] = draft
            draft.members.append(feeds[member])
    if not draft.mistakes:
        _check_members(name, group, draft.members)
        _check_keys(group, draft.members)
    return draft


def _check_members(name: str, group: GroupEntry, entries: list[FeedEntry]) -> None:
    for entry in entries:
        if entry.feed.handler or entry.feed.is_raw:
            group.add(f"{entry.feed.name} has a handler or is raw, so it cannot join", "feeds")
        if entry.feed.on_failure == "continue":
            entry.add(f"a failure blocks the whole group {name}. Set it to block", "on_failure")
    members = [entry.feed for entry in entries]
    for shared, values in (
        ("one database", {member.database for member in members}),
        ("one schedule", {(m.schedule, m.schedule and m.timezone) for m in members}),
        ("a date_in_name, or none", {bool(member.date_in_name) for member in members}),
    ):
        if len(values) > 1:
            group.add(f"give all the members {shared}", "feeds")


def _keys(group: GroupEntry) -> dict[str, str]:
    key = group.settings.key
    return dict.fromkeys(group.settings.feeds, key) if isinstance(key, str) else key or {}


def _check_keys(group: GroupEntry, entries: list[FeedEntry]) -> None:
    keys, kinds = _keys(group), set()
    if keys and {*keys} != {*group.settings.feeds}:
        group.add(f"name a column for each of: {', '.join(group.settings.feeds)}", "key")
        return
    for member in (entry.feed for entry in entries if keys and entry.feed.columns):
        columns = {column.name: column for column in member.columns}
        if (key := keys[member.name]) in columns:
            kinds.add(columns[key].type.kind)
        else:
            group.add(f"{member.name} has no column {key}. {nearest(key, [*columns])}", "key")
    if len(kinds) > 1:
        group.add(f"give it one type in every member, not {' and '.join(sorted(kinds))}", "key")


def _order(drafts: Mapping[str, _Draft], draft_of: Mapping[str, _Draft]) -> list[_Draft]:
    """One that has a mistake waits for nothing, so each cycle that is found is broken by that."""
    while True:
        sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(drafts, ()))
        for draft in (draft for draft in drafts.values() if not draft.mistakes):
            awaited = (draft_of[name] for member in draft.members for name in member.feed.after)
            sorter.add(draft.name, *(each.name for each in awaited if each.name in drafts))
        try:
            return [drafts[name] for name in sorter.static_order()]
        except CycleError as error:
            cycle = error.args[1][::-1]
            entry = next(member for member in drafts[cycle[0]].members if member.feed.after)
            entry.add(f"this is a cycle: {' after '.join(cycle)}. Remove one of its links", "after")
