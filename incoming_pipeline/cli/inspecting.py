"""The commands that only look."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from incoming_pipeline.cli.app import AsJson, app, examples, open_project
from incoming_pipeline.cli.output import complain, indented, say, table
from incoming_pipeline.config import Project
from incoming_pipeline.folders.origin_notes import OriginState
from incoming_pipeline.model.errors import ConfigError, FileFault, PluginFault
from incoming_pipeline.model.names import printable, shown
from incoming_pipeline.status.feed_state import FeedState, feed_state
from incoming_pipeline.status.notices import notices

AnyFeed = Annotated[str | None, typer.Argument(metavar="FEED")]
_NEEDS_A_PERSON = ("blocked", "stalled", "overdue")
_HISTORY_SHOWN = 50
_UNMATCHED_SHOWN = 5


def _print_json(value: object) -> None:
    say(json.dumps(value, indent=2, default=lambda moment: moment.isoformat()))


def _feed_states(project: Project, state: FeedState) -> list[dict[str, Any]]:
    return [
        {
            "name": listing.feed.name,
            "state": state.of_feed(listing.feed.name),
            "waiting": len(listing.waiting),
            "reason": state.reason,
            "group": state.group.name if state.group.is_declared else None,
            "unmatched": [printable(name) for name in listing.unmatched],
            "unmatched_at_origin": OriginState.of(listing.feed).unmatched,
            "notices": notices(project, listing.feed),
        }
        for listing in state.listings
    ]


@app.command(epilog=examples("status", "status --json"))
def status(context: typer.Context, as_json: AsJson = False) -> None:
    """Show each feed's state and what to do next. Exits 1 if one needs a person."""
    project = open_project(context)
    feeds = [
        state
        for group in project.groups.values()
        for state in _feed_states(project, feed_state(project, group))
    ]
    if as_json:
        _print_json({"feeds": feeds})
    else:
        _print_status(project, feeds)
    raise typer.Exit(int(any(feed["state"] in _NEEDS_A_PERSON for feed in feeds)))


def _print_status(project: Project, feeds: list[dict[str, Any]]) -> None:
    labels = [f"{f['group']}/{f['name']}" if f["group"] else f["name"] for f in feeds]
    rows = [
        (label, feed["state"], feed["waiting"]) for label, feed in zip(labels, feeds, strict=True)
    ]
    header, *lines = table(("FEED", "STATE", "WAITING"), rows)
    say(header)
    for line, feed in zip(lines, feeds, strict=True):
        say(line)
        for place, key in ("In Input", "unmatched"), ("At the origin", "unmatched_at_origin"):
            if names := [shown(name) for name in feed[key]]:
                first, rest = ", ".join(names[:_UNMATCHED_SHOWN]), names[_UNMATCHED_SHOWN:]
                more = f" and {len(rest)} more" if rest else ""
                pattern = project.feeds[feed["name"]].pattern
                say(indented(f"{place}, not matching {pattern}: {first}{more}"))
        for notice in feed["notices"]:
            say(indented(f"Notice: {notice}"))
        # A group's reason stands once, under its last member.
        if feed["reason"] and project.group_of(feed["name"]).feeds[-1].name == feed["name"]:
            say(indented(feed["reason"]))


@app.command(
    epilog=examples("history", "history online --json", "history online --rejects Online7.csv")
)
def history(
    context: typer.Context,
    feed: AnyFeed = None,
    rejects: Annotated[
        str | None, typer.Option(metavar="FILE", help="Show the rejects of this name or ledger id.")
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help=f"By default {_HISTORY_SHOWN}; all with --json."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the ledger, newest first."""
    from incoming_pipeline.commands.history import history

    project = open_project(context)
    limit = limit or (None if as_json else _HISTORY_SHOWN)
    if rejects:
        _print_rejects(project, feed, rejects, limit, as_json=as_json)
        return
    entries = history(project, feed, limit=limit)[:limit]
    if as_json:
        _print_json([asdict(entry) for entry in entries])
        return
    counts = ("LOADED", "REJECTED", "SKIPPED", "INSERTED", "UPDATED", "DELETED")
    header = ("ID", "FEED", "FILE", "STATUS", *counts, "AT (UTC)")
    rows = [
        (
            e.id,
            e.feed,
            e.file_name,
            e.status,
            e.rows_loaded,
            e.rows_rejected,
            e.rows_skipped,
            *(e.changed or ("", "", "")),
            f"{e.loaded_at:%Y-%m-%d %H:%M}",
        )
        for e in entries
    ]
    first, *lines = table(header, rows)
    say(first)
    for line, entry in zip(lines, entries, strict=True):
        say(f"{line}\n{indented(entry.note)}" if entry.note else line)
    if len(entries) == limit:
        complain(f"These are the newest {limit}. For more, add --limit N.")


def _print_rejects(
    project: Project, feed: str | None, file: str, limit: int | None, *, as_json: bool
) -> None:
    from itertools import islice

    from incoming_pipeline.commands.history import history, pick, rejects_of

    entry = pick(history(project, feed), file, "The ledger has no delivery")
    rows = list(islice(rejects_of(project.group_of(entry.feed), entry), limit))
    if as_json:
        fields = ("line", "column_name", "value", "reason", "record")
        _print_json([dict(zip(fields, row, strict=True)) for row in rows])
    else:
        say("\n".join(table(("LINE", "COLUMN", "VALUE", "REASON"), [row[:4] for row in rows])))
    if len({row[0] for row in rows}) < entry.rows_rejected:
        rest = "the rejects CSV in Error" if entry.status != "loaded" else "--limit N, or --json"
        complain(
            f"{entry.label} has {entry.rows_rejected:,} rejected records. For all, use {rest}."
        )


@app.command(epilog=examples("check", "check online Online7.csv", "check stock s.csv --diff"))
def check(
    context: typer.Context,
    feed: AnyFeed = None,
    files: Annotated[list[Path] | None, typer.Argument(metavar="FILE")] = None,
    diff: Annotated[
        bool,
        typer.Option("--diff", help="Show the rows that each would insert, update and delete."),
    ] = False,
) -> None:
    """Check the configuration, or validate files as a load would. Changes nothing."""
    from incoming_pipeline.commands.check import check_file, check_project

    project = open_project(context)
    if diff and not feed:
        raise ConfigError("Name a feed and a file: incoming check FEED FILE --diff")
    if not feed:
        check_project(project)
        say(f"{project.path} is valid: {len(project.feeds)} feed(s).")
        return
    if not files:
        raise ConfigError(f"Name the files to check: incoming check {project.feed(feed).name} FILE")
    failed = False
    for file in files:
        try:
            say("\n".join(check_file(project, feed, file, diff=diff)))
        except (FileFault, PluginFault) as fault:
            complain(str(fault))
            failed = True
    raise typer.Exit(int(failed))


@app.command(epilog=examples("doctor"))
def doctor(context: typer.Context) -> None:
    """Check that ledger, rows and archives agree. Also folders, space, connections and tables."""
    from incoming_pipeline.commands.doctor import examine, latest_changes

    project, healthy = open_project(context), True
    for group in project.groups.values():
        problems = list(examine(project, group))
        say(f"{group.name}: {f'{len(problems)} problem(s)' if problems else 'ok'}")
        for problem in problems:
            say(indented(problem))
        for line in latest_changes(group):
            say(indented(line))
        healthy = healthy and not problems
    raise typer.Exit(int(not healthy))
