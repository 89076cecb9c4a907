"""The commands that keep running: the UI with its daemon, and a cluster on one machine."""

import os
import signal
import socket
import sys
import time
from contextlib import suppress
from typing import Annotated

import typer

from incoming_pipeline.cli.app import app, examples, open_project
from incoming_pipeline.cli.output import complain, say
from incoming_pipeline.model.errors import ConfigError, IncomingError
from incoming_pipeline.orchestration.home import HOST, dagster_home, dev_command, environment

Port = Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="The UI's port.")]


def _require_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise ConfigError(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0)}. "
            "Choose another with --port."
        ) from None


@app.command(epilog=examples("dev", "dev --port 3001"))
def dev(context: typer.Context, port: Port = 3000) -> None:
    """Start the Dagster UI on 127.0.0.1, with the sensors on."""
    project = open_project(context)
    _require_free(port)
    home = dagster_home(project)
    complain(f"The UI will be at http://{HOST}:{port} in a few seconds. Ctrl-C stops it.")
    command = dev_command(home, port, verbose=context.obj.verbose)
    # A script's `&` ignores SIGINT, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(project.root)
    os.execve(sys.executable, command, environment(project, home))


@app.command(epilog=examples("cluster", "cluster --workers 3", "cluster --settings > dagster.yaml"))
def cluster(
    context: typer.Context,
    port: Port = 3000,
    workers: Annotated[int, typer.Option(min=1, metavar="N", help="How many workers.")] = 2,
    settings: Annotated[
        bool, typer.Option("--settings", help="Only print the dagster.yaml for real machines.")
    ] = False,
) -> None:
    """Start PostgreSQL, Redis, Celery workers and the Dagster UI, all on 127.0.0.1."""
    from incoming_pipeline.orchestration.cluster import instance_settings, on_loopback

    project = open_project(context)
    if settings:
        return say(instance_settings(project).rstrip())
    _require_free(port)
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, _interrupt_once)
    complain("Starting. Ctrl-C stops everything.")
    with suppress(KeyboardInterrupt), on_loopback(project, port, workers) as started:
        running = dict(started.processes)
        for name, process in running.items():
            say(f"{name}: process {process.pid}, log {started.log_of(name)}")
        say(f"The UI is at http://{HOST}:{port}")
        say(f"For commands to share its run history: source {started.home / 'env'}")
        while True:
            time.sleep(1)
            for name in [name for name, process in running.items() if process.poll() is not None]:
                del running[name]
                ended = f"{name} has ended. See {started.log_of(name)}"
                if not name.startswith("worker") or not any("worker" in left for left in running):
                    raise IncomingError(ended)
                complain(f"{ended}. The other workers go on.")


def _interrupt_once(*_: object) -> None:
    # A second Ctrl-C would cut the stopping short, and leave servers behind.
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.SIG_IGN)
    raise KeyboardInterrupt
