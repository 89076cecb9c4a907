"""Driving a run from the command line, and turning its outcome into an exit code."""

import os
import threading
import traceback
from collections.abc import Sequence
from typing import TYPE_CHECKING

from incoming_pipeline.cli.output import complain, say
from incoming_pipeline.cli.progress import Display, display
from incoming_pipeline.config import Lane, Project
from incoming_pipeline.model.errors import IncomingError
from incoming_pipeline.runner.drive import Driver, Launcher, Outcome

if TYPE_CHECKING:
    from incoming_pipeline.runner.turn import Turn

WAIT_RAN_OUT = 3
INTERRUPTED = 130


class _LazyLauncher:
    """Imports Dagster at the first file, so that a run with nothing to do is quick."""

    def __init__(self, project: Project, shown: Display) -> None:
        self._project, self._shown = project, shown
        self._starting = threading.Lock()
        self._launcher: Launcher | None = None

    def _started(self) -> Launcher:
        with self._starting:
            if self._launcher is None:
                from incoming_pipeline.orchestration.launcher import DagsterLauncher

                self._launcher = DagsterLauncher(self._project, self._shown)
            return self._launcher

    def load(self, turn: "Turn", key: str) -> None:
        self._started().load(turn, key)

    def process(self, lane: Lane) -> None:
        self._started().process(lane)


def run_lanes(
    project: Project,
    lanes: Sequence[Lane],
    *,
    max_files: int | None = None,
    wait: float | None = None,
    poll: float = 10,
) -> int:
    try:
        with display() as shown:
            driver = Driver(project, _LazyLauncher(project, shown), shown, max_files)
            outcome = driver.run(lanes, wait, poll)
    except KeyboardInterrupt:
        complain("Interrupted. A feed that had a file in hand is now blocked. See: incoming status")
        # As a kill would: open transactions roll back, and no thread carries on meanwhile.
        os._exit(INTERRUPTED)
    code = _report(project, outcome)
    if not code and not shown.files:
        say("Nothing to load.")
    return code


def _report(project: Project, outcome: Outcome) -> int:
    codes = [0]
    for error in outcome.errors:
        expected = isinstance(error, IncomingError | OSError)
        complain(
            project.redact(str(error) if expected else "".join(traceback.format_exception(error)))
        )
        codes.append(error.exit_code if isinstance(error, IncomingError) else 1)
    for name, seen in sorted(outcome.looks.items()):
        if seen.blocked or seen.rules.failed:
            complain(seen.blocked or "\n".join(seen.rules.failed.values()))
            codes.append(1)
        elif seen.overdue or (seen.upcoming and seen.upcoming.hold):
            complain(f"{name}: {seen.reason}".replace(f"{name}: {name} ", f"{name} ", 1))
    for name in outcome.unserved:
        complain(f"{name}: no file loaded before --wait ran out. See: incoming status")
    return max(codes) or (WAIT_RAN_OUT if outcome.unserved else 0)
