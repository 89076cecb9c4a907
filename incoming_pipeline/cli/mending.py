"""The commands that follow a feed's changes: to its layout, and to its rejected records."""

from typing import Annotated

import typer

from incoming_pipeline.cli.app import app, examples, open_project
from incoming_pipeline.cli.loading import Yes, ask_first
from incoming_pipeline.cli.output import say


@app.command(epilog=examples("migrate", "migrate online --yes"))
def migrate(
    context: typer.Context,
    feeds: Annotated[
        list[str] | None, typer.Argument(metavar="FEED", help="By default, all.")
    ] = None,
    yes: Yes = False,
) -> None:
    """Add and widen tables' columns to suit the settings. It shows its SQL and asks first."""
    from incoming_pipeline.commands.migrate import migrate

    project = open_project(context)
    for name, group in [(name, project.group_of(name)) for name in feeds or project.groups]:
        for feed in (feed for feed in group.feeds if name in (feed.name, group.name)):
            say(migrate(project, feed, lambda plan: ask_first(plan, yes=yes)))
