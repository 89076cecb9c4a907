"""New processes, forked from one that has done the imports, which take a second or more."""

import gc
import logging
import os
import pickle
import pkgutil
import select
import signal
import subprocess
import sys
import traceback
from importlib import import_module
from pathlib import Path

LIBRARIES = (
    "sqlalchemy.dialects.sqlite",
    "sqlalchemy.dialects.postgresql",
    "sqlalchemy.dialects.mysql",
    "pandera.polars",
    "psycopg",
    "pymysql",
    "pgpq",
)
_PACKAGES = ("cli", "commands", "delivery", "origins", "readers", "sql")
"""Dagster is left out, since it would make every fork slower."""
_MOST_SECONDS = 300


def clean_environment(**variables):
    unset = ("DAGSTER_HOME", "INCOMING_CONFIG")
    programs = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])  # noqa: PTH120
    return {k: v for k, v in os.environ.items() if k not in unset} | {"PATH": programs} | variables


class ForkServer:
    """Calls functions that can be pickled, one at a time, each in a process of its own."""

    def __init__(self, *wrapper, also_importing=()):
        self._server = subprocess.Popen(
            [*wrapper, sys.executable, "-m", __name__, *also_importing],
            cwd=Path(__file__).parents[2],
            env=clean_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.communicate()

    def run(self, function, *arguments, kill_after=None):
        """Gives the exit code, and the traceback of whatever the function raised."""
        self._server.stdin.write(pickle.dumps((function, arguments, kill_after)))
        self._server.stdin.flush()
        return pickle.load(self._server.stdout)


def _fork(function, arguments, kill_after):
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        signal.alarm(_MOST_SECONDS)
        try:
            function(*arguments)
        except BaseException:
            os.write(writing, traceback.format_exc().encode())
            os._exit(1)
        os._exit(0)
    os.close(writing)
    # The pipe can be read once the process has ended.
    if kill_after is not None and not select.select([reading], [], [], kill_after)[0]:
        os.kill(pid, signal.SIGKILL)
    with os.fdopen(reading) as pipe:
        complaint = pipe.read()
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), complaint


def _preload():
    for name in (*LIBRARIES, "incoming_pipeline.lake_transactions", *sys.argv[1:]):
        import_module(name)
    for name in _PACKAGES:
        package = import_module(f"incoming_pipeline.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    # The product builds these at their first use, which would be a tenth of each fork's work.
    for model in ("document:Document", "feed:Feed", "feed_settings:FeedSettings"):
        pkgutil.resolve_name(f"incoming_pipeline.config.{model}").model_rebuild()


def _serve():
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    logging.disable(logging.WARNING)
    gc.disable()
    _preload()
    # Otherwise each fork's collector would walk, and so copy, all that was imported.
    gc.freeze()
    gc.enable()
    while sys.stdin.buffer.peek(1):
        answers.write(pickle.dumps(_fork(*pickle.load(sys.stdin.buffer))))


if __name__ == "__main__":
    _serve()
