"""The commands that move files and change tables."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from incoming_pipeline.cli.app import FeedName, app, examples, open_project
from incoming_pipeline.cli.output import complain, say
from incoming_pipeline.cli.progress import display
from incoming_pipeline.cli.running import run_groups, shown_in_dagster
from incoming_pipeline.config.values import parse_duration
from incoming_pipeline.folders import arrivals
from incoming_pipeline.model.errors import ConfigError, Refused
from incoming_pipeline.model.names import printable, shown
from incoming_pipeline.status.watch import watch

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]

OnlyDelivery = Annotated[
    str | None,
    typer.Option(
        "--delivery", metavar="FILE", help="A file's name or ledger id. Act on it, or refuse."
    ),
]


def _duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


@app.command(epilog=examples("deliver online ~/Downloads/Online*.csv"))
def deliver(
    context: typer.Context,
    feed: FeedName,
    files: Annotated[list[Path], typer.Argument(metavar="FILE")],
) -> None:
    """Put copies of files into a feed's Input. Each appears whole or not at all."""
    target = open_project(context).feed(feed)
    # A checksum file goes along with its own.
    files = [f for f in files if not (f.suffix == target.checksum and f.with_suffix("") in files)]
    for file in files:
        arrivals.check_deliverable(target, file)
    # In the order of loading, so that a sensor cannot take a later file first.
    for file in sorted(files, key=lambda file: arrivals.order_key(target, file.name)):
        arrivals.deliver(target, file)
        say(f"{feed}: {shown(file.name)} is in Input")


@app.command(
    epilog=examples("run", "run online budget", "run online --wait 30m --poll 10s --max-files 1")
)
def run(
    context: typer.Context,
    feeds: Annotated[
        list[str] | None, typer.Argument(metavar="FEED", help="By default, all.")
    ] = None,
    max_files: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Stop each feed after this many files.")
    ] = None,
    wait: Annotated[
        float | None,
        typer.Option(
            parser=_duration, metavar="TIME", help="Wait this long for each feed to have a file."
        ),
    ] = None,
    poll: Annotated[
        float | None,
        typer.Option(parser=_duration, metavar="TIME", help="How often to look. By default 10s."),
    ] = None,
) -> None:
    """Fetch, load what is waiting, then exit."""
    project = open_project(context)
    groups = [project.any_group_of(name) for name in feeds or project.all_groups]
    every = 10 if poll is None else max(poll, 0.05)
    raise typer.Exit(run_groups(project, groups, max_files=max_files, wait=wait, poll=every))


@app.command(
    epilog=examples("retry online", "retry online --with fixed.csv", "retry online --force")
)
def retry(
    context: typer.Context,
    feed: FeedName,
    corrected: Annotated[
        Path | None, typer.Option("--with", metavar="FILE", help="Load this file in its place.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Load a file that a rule or a guard has stopped.")
    ] = False,
    delivery: OnlyDelivery = None,
) -> None:
    """Unblock a feed and go on loading. A file that has committed is only archived."""
    from incoming_pipeline.commands.retry import retry

    project = open_project(context)
    for line in retry(project, feed, force=force, corrected=corrected, delivery=delivery):
        say(line)
    raise typer.Exit(run_groups(project, [project.group_of(feed)]))


@app.command(
    epilog=examples(
        'skip online --reason "sent by mistake"',
        'skip nightly --missing 2026-01-31 --reason "no extract that night"',
        'skip landing --file visits_3.tsv --reason "test data"',
    )
)
def skip(
    context: typer.Context,
    feed: FeedName,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the ledger.")],
    missing: Annotated[
        str | None,
        typer.Option(metavar="DATE_OR_NUMBER", help="Give up on a file that will never come."),
    ] = None,
    file: Annotated[
        str | None,
        typer.Option(
            "--file", metavar="FILE", help="Pass over this file at the origin, or its process rule."
        ),
    ] = None,
    delivery: OnlyDelivery = None,
) -> None:
    """Set the blocking file aside and unblock the feed. The ledger records why."""
    from incoming_pipeline.commands.fetch import skip_file
    from incoming_pipeline.commands.skip import skip
    from incoming_pipeline.commands.skip_missing import skip_missing

    project, reason = open_project(context), printable(reason)
    if sum(map(bool, (missing, file, delivery))) > 1:
        raise ConfigError("Give only one of --missing, --file and --delivery.")
    if file:
        lines = [skip_file(project, feed, file, reason)]
    elif missing:
        lines = skip_missing(project, feed, missing, reason)
    else:
        lines = skip(project, feed, reason, delivery=delivery)
    watch(project, project.group_of(feed))
    say("\n".join([*lines, f"To load what is waiting, run: incoming run {feed}"]))


@app.command(epilog=examples("recover online"))
def recover(
    context: typer.Context,
    feed: FeedName,
    force: Annotated[
        bool, typer.Option("--force", help="Go on without those that were pruned.")
    ] = False,
) -> None:
    """Load the archives that a restored database has lost, in their order, and go on."""
    from incoming_pipeline.commands.recover import recover

    project = open_project(context)
    with shown_in_dagster(project, feed), display() as progress:
        recovered = recover(project, feed, progress, force=force)
    say(f"{feed}: recovered {recovered:,} file(s) from Archive")
    raise typer.Exit(run_groups(project, [project.group_of(feed)]))


def ask_first(plan: str, *, yes: bool) -> None:
    complain(plan)
    if not yes:
        complain("Go on? [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise Refused("Nothing has changed. In a script, add --yes.")


@app.command(epilog=examples("undo budget Budget2026.xlsx", "undo budget 42 --yes"))
def undo(
    context: typer.Context,
    feed: FeedName,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A file's name, or its ledger id.")],
    yes: Yes = False,
) -> None:
    """Remove one delivery's rows from an append table."""
    from incoming_pipeline.commands.undo import undo

    project = open_project(context)
    with shown_in_dagster(project, feed):
        say(undo(project, feed, file, lambda plan: ask_first(plan, yes=yes)))


@app.command(epilog=examples("replay budget", "replay releases --without 010511.txt --yes"))
def replay(
    context: typer.Context,
    feed: FeedName,
    without: Annotated[
        str | None, typer.Option(metavar="FILE", help="Undo this delivery on the way.")
    ] = None,
    with_sql: Annotated[
        bool, typer.Option("--with-sql", help="Run before_sql and after_sql too.")
    ] = False,
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            help="Lose the rows of pruned archives, and bring back those that SQL has removed.",
        ),
    ] = False,
    yes: Yes = False,
) -> None:
    """Rebuild a feed's rows from its archives. It uses today's settings, and is all or nothing."""
    from incoming_pipeline.commands.replay import replay

    project = open_project(context)
    confirm = partial(ask_first, yes=yes)
    with shown_in_dagster(project, feed):
        say(replay(project, feed, confirm, without=without, with_sql=with_sql, force=force))
