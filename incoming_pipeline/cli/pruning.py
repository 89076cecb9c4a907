"""The command that removes what is no longer to be kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import typer

from incoming_pipeline.cli.app import app, examples, open_project
from incoming_pipeline.cli.asking import Yes, ask_first
from incoming_pipeline.cli.output import complain, say
from incoming_pipeline.model.errors import IncomingError


@app.command(epilog=examples("prune", "prune --yes"))
def prune(context: typer.Context, yes: Yes = False) -> None:
    """Remove old archives, rejects and runs. It goes by retain and retain_runs, and asks first."""
    from incoming_pipeline.commands.prune import Due, plan, prune
    from incoming_pipeline.orchestration.run_history import RunHistory

    project, now, codes = open_project(context), datetime.now(UTC), [0]
    history, runs, planned = RunHistory(project, now), 0, list[Due]()

    @contextmanager
    def apart(name: str) -> Iterator[None]:
        """One feed's failure holds up no other."""
        try:
            yield
        except (IncomingError, OSError) as error:
            complain(f"{name}: {error}")
            codes.append(error.exit_code if isinstance(error, IncomingError) else 1)

    for group in project.groups.values():
        with apart(group.name):
            planned += plan(project, group, now)
    with apart("run history"):
        runs = len(history.old_runs())
    lines = [f"{due.feed.name}: {due}" for due in planned]
    lines += [f"run history: {runs:,} run(s)"] * bool(runs)
    if lines:
        ask_first("\n  ".join(["This removes, for good:", *lines]), yes=yes)
    elif codes == [0]:
        say("No archive, reject or run is old enough to prune.")
    with apart("run history"):
        if runs := history.prune():
            say(f"run history: pruned {runs:,} run(s)")
    for due in planned:
        with apart(due.feed.name):
            say(prune(project, due, now))
    project.require_valid()
    raise typer.Exit(max(codes))
