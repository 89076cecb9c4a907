"""`incoming dev` or `incoming cluster`, running for as long as a test needs it."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress

from incoming_pipeline_tests.support.site import clean_environment

PATIENCE_SECONDS = 240
_RUNS = "{runsOrError {... on Runs {results {id jobName status parentRunId tags {key value}}}}}"
_TICKS = """query($name: String!) {
  sensorOrError(sensorSelector: {
    repositoryLocationName: "incoming", repositoryName: "__repository__", sensorName: $name
  }) {... on Sensor {sensorState {ticks(limit: 5) {skipReason}}}}
}"""


class Served:
    def __init__(self, site, process, port):
        self.site, self.process, self.url = site, process, f"http://127.0.0.1:{port}"

    @property
    def output(self):
        return (self.site.root / "served.log").read_text(errors="replace")

    def wait_for(self, find):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := find()):
            assert self.process.poll() is None, self.output[-6000:]
            assert time.monotonic() < deadline, self.output[-6000:]
            time.sleep(0.5)
        return found

    def ask(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        request = urllib.request.Request(
            f"{self.url}/graphql", body, {"Content-Type": "application/json"}
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=PATIENCE_SECONDS) as response:
            return json.load(response)["data"]

    def answers(self):
        with suppress(OSError):
            return self.ask("{version}")

    def runs(self, job):
        """Oldest first."""
        found = reversed(self.ask(_RUNS)["runsOrError"]["results"])
        return [
            run | {"tags": {tag["key"]: tag["value"] for tag in run["tags"]}}
            for run in found
            if run["jobName"] == job
        ]

    def ended(self, job, number=1):
        """The job's run of this number, once it has ended."""

        def find():
            runs = self.runs(job)[number - 1 :]
            return runs and runs[0]["status"] in ("SUCCESS", "FAILURE", "CANCELED") and runs[0]

        return self.wait_for(find)

    def skip_reasons(self, sensor):
        ticks = self.ask(_TICKS, name=sensor)["sensorOrError"]["sensorState"]["ticks"]
        return "\n".join(tick["skipReason"] or "" for tick in ticks)

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE_SECONDS)


@contextmanager
def serving(site, command):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (site.root / "served.log").open("wb") as log:
        process = subprocess.Popen(
            # As after a script's `&`, which has the command ignore SIGINT.
            [
                "sh",
                "-c",
                'trap "" INT; exec "$@"',
                "sh",
                sys.executable,
                "-m",
                "incoming_pipeline",
                command,
                "--port",
                str(port),
            ],
            cwd=site.root,
            env=clean_environment(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    served = Served(site, process, port)
    try:
        served.wait_for(served.answers)
        yield served
    finally:
        try:
            served.stop()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
