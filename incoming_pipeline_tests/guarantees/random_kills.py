"""kill -9 at random instants on each database: too long for every build.

python -m incoming_pipeline_tests.guarantees.random_kills [--kills 200] [--seed 0] [DATABASE...]
"""

import argparse
import logging
import random
import shutil
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from incoming_pipeline.delivery.work import LARGE_FILE
from incoming_pipeline_tests.guarantees.forks import Forks
from incoming_pipeline_tests.guarantees.trial import Trial
from incoming_pipeline_tests.support.servers import MariaDBServer, PostgresServer
from incoming_pipeline_tests.support.site import csv

SERVERS = {"postgres": PostgresServer, "mariadb": MariaDBServer}
DATABASES = ("duckdb", "sqlite", *SERVERS)
KINDS = {
    "append": {},
    "replace": {"mode": "replace"},
    "group": {"members": "ab", "date_in_name": "%Y%m%d"},
    "large": {},
    "batch": {},
}


@contextmanager
def database(kind, folder):
    if kind in SERVERS:
        with SERVERS[kind]() as server:
            yield server.new_database()
    else:
        yield f"{kind}:///{folder}/warehouse.{kind}"


def send(trial, kind):
    """Gives the ledger that the files are to end in."""
    names = []
    for day in range(1, 9 if kind == "batch" else 3):
        width = LARGE_FILE // 2000 if kind == "large" and day == 1 else 1
        for member in range(len(trial.feeds)):
            names.append(f"a2026010{day}.csv")
            trial.send(names[-1], csv(*range(day, 2000 + day), v="x" * width), member)
    return [(name, "loaded") for name in names]


def torment(forks, folder, url, kills, chance):
    """A kill that blocks the kind is followed by a `retry`, which may be killed in its turn."""
    tally, seconds = Counter(), {}
    while tally["kills"] < kills:
        tally["trials"] += 1
        kind = chance.choices(list(KINDS), [3, 3, 3, 1, 3])[0]
        trial = Trial(folder, url, f"f{tally['trials']}", **KINDS[kind])
        expected = send(trial, kind)
        if kind not in seconds:
            started = time.monotonic()
            forks.call(Trial.run, trial)
            seconds[kind] = time.monotonic() - started
        command = Trial.run
        while any(map(trial.files, ["Input", "Process"])) and tally["kills"] < kills:
            if not forks.call(command, trial, kill_after=chance.uniform(0, seconds[kind])):
                break
            tally["kills"] += 1
            tally["of a retry"] += command is Trial.retry
            # A `retry` that is killed once it has unblocked leaves its file for any run to take.
            paused = (claim := trial.state(trial.name).claim) and claim.state == "paused"
            blocked = trial.blocked() if paused else trial.check_stopped()
            tally["left a block"] += bool(blocked)
            last = claim and claim.deliveries[0].name
            tally["fell between commit and end"] += (last, "loaded") in trial.check()
            command = Trial.retry if blocked else Trial.run
            if chance.random() < 0.5:
                break
        trial.retry()
        assert trial.check_finished() == expected
        for feed in trial.feeds:
            trial.query(f"DROP TABLE {feed}")
        shutil.rmtree(trial.root)
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("databases", nargs="*", default=DATABASES, help=", ".join(DATABASES))
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    with Forks() as forks:
        for kind in options.databases:
            # Kept if a promise is broken, to be looked at.
            folder = Path(tempfile.mkdtemp(prefix="incoming-kills-"))
            with database(kind, folder) as url:
                tally = torment(forks, folder, url, options.kills, random.Random(options.seed))
            shutil.rmtree(folder)
            counts = ", ".join(f"{number} {what}" for what, number in tally.items())
            print(f"{kind}: {counts}. Each row is there once, and each archive whole.", flush=True)


if __name__ == "__main__":
    main()
