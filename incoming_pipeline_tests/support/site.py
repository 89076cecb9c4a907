"""A project in a folder, driven as a user drives it."""

import os
import subprocess
import sys

from incoming_pipeline.config import load_project
from incoming_pipeline.model.errors import IncomingError
from incoming_pipeline.runner import recovery
from incoming_pipeline.runner.drive import Driver
from incoming_pipeline.runner.look import look
from incoming_pipeline.runner.rules import run_rules
from incoming_pipeline_tests.support.feeds import write_project
from incoming_pipeline_tests.support.sql import query

COLUMNS = [{"name": "k", "type": "integer"}, {"name": "v", "type": "text"}]


def csv(*keys, v="x"):
    return "k,v\n" + "".join(f"{key},{v}\n" for key in keys)


class PlainLauncher:
    """The same steps as a Dagster run takes, without the seconds that Dagster costs."""

    def __init__(self, project):
        self.project = project

    def load(self, turn, key):
        try:
            turn.complete(key)
        except IncomingError:
            assert turn.error

    def process(self, lane):
        run_rules(self.project, lane, None)


def clean_environment(**variables):
    unset = ("DAGSTER_HOME", "INCOMING_CONFIG")
    programs = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])  # noqa: PTH120
    return {k: v for k, v in os.environ.items() if k not in unset} | {"PATH": programs} | variables


class Site:
    def __init__(self, root, url=None):
        self.root = root
        self.url = url or f"duckdb:///{root}/warehouse.duckdb"

    def configure(self, **document):
        defaults = {"settle": "0s", **document.pop("defaults", {})}
        databases = {"default": self.url, **document.pop("databases", {})}
        write_project(self.root, databases=databases, defaults=defaults, **document)
        return self

    def feed(self, **settings):
        """One feed, `f`, with the columns k and v unless it declares others."""
        return self.configure(feeds={"f": {"columns": COLUMNS, **settings}})

    @property
    def project(self):
        return load_project(self.root / "feeds.yaml")

    def folder(self, name, feed="f"):
        return self.project.feeds[feed].path / name

    def names(self, folder, feed="f"):
        path = self.folder(folder, feed)
        return sorted(child.name for child in path.iterdir()) if path.exists() else []

    def drop(self, name, content, feed="f"):
        folder = self.folder("Input", feed)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".dropping").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return (folder / ".dropping").rename(folder / name)

    def run(self, *names, max_files=None, wait=None):
        project = self.project
        lanes = [project.lane(name) for name in names] or list(project.lanes.values())
        outcome = Driver(project, PlainLauncher(project), None, max_files).run(lanes, wait, 0.05)
        for error in outcome.errors:
            if not isinstance(error, IncomingError):
                raise error
        return outcome

    def load(self, name, content, feed="f"):
        self.drop(name, content, feed)
        return self.run(feed)

    def retry(self, name="f", **options):
        recovery.retry(self.project, name, **options)
        return self.run(name)

    def skip(self, name="f", reason="a test"):
        return recovery.skip(self.project, name, reason)

    def look(self, name="f"):
        project = self.project
        return look(project, project.lane(name))

    def blocked(self, name="f"):
        return self.look(name).blocked

    def query(self, sql):
        return query(self.url, sql)

    def keys(self, table="f"):
        return [row[0] for row in self.query(f"SELECT k FROM {table} ORDER BY _file_id, _line")]

    def ledger(self, columns="file_name, status"):
        return self.query(f"SELECT {columns} FROM _incoming_files ORDER BY id")

    def start(self, *arguments, **variables):
        return subprocess.Popen(
            [sys.executable, "-m", "incoming_pipeline", *map(str, arguments)],
            cwd=self.root,
            env=clean_environment(**variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def command(self, *arguments, answer="", **variables):
        """The real `incoming`, in a process of its own."""
        with self.start(*arguments, **variables) as process:
            try:
                out, err = process.communicate(answer, timeout=180)
            finally:
                process.kill()
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)
