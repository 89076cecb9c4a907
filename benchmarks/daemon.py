"""How long a dropped file waits under the daemon, among many idle feeds.

python -m benchmarks.daemon FOLDER FEEDS REPEATS
"""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import duckdb
import yaml

ROWS = 100
PATIENCE_SECONDS = 600
# The daemon looks at its sensors this often, so the drops are spread over one such round.
ROUND_SECONDS = 5


def latency(folder: Path, feeds: int, repeats: int, settle: str = "5s") -> list[float]:
    """Seconds from each drop until the file leaves Input, under `incoming dev`.

    The time includes `settle`, by default the 5s of a feed that does not set it.
    """
    names = [f"feed{number}" for number in range(feeds)]
    _write_project(folder, names, settle)
    inputs = [folder / "feeds" / name / "Input" for name in names]
    chosen = [number * feeds // (repeats + 1) for number in range(repeats + 1)]
    with _daemon(folder) as wait_for:
        # Each feed's first tick makes its folders. The first load, which is not timed, makes
        # the database.
        wait_for(lambda: all(path.exists() for path in inputs))
        seconds = []
        for turn, index in enumerate(chosen):
            time.sleep(ROUND_SECONDS * (1 + turn / len(chosen)))
            seconds.append(_drop(inputs[index], turn, wait_for))
    _check_rows(folder, [names[index] for index in chosen])
    return seconds[1:]


def _write_project(folder: Path, names: list[str], settle: str) -> None:
    columns = [{"name": "turn", "type": "integer"}, {"name": "number", "type": "integer"}]
    feeds = {name: {"settle": settle, "columns": columns} for name in names}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "feeds.yaml").write_text(yaml.safe_dump({"feeds": feeds}))


def _drop(folder: Path, turn: int, wait_for: Callable[[Callable[[], bool]], None]) -> float:
    hidden, path = folder / ".dropping", folder / f"drop{turn}.csv"
    hidden.write_text("turn,number\n" + "".join(f"{turn},{number}\n" for number in range(ROWS)))
    hidden.rename(path)
    started = time.monotonic()
    wait_for(lambda: not path.exists())
    seconds = time.monotonic() - started
    wait_for(lambda: any(folder.with_name("Archive").glob(f"_{path.stem}_*")))
    return seconds


def _check_rows(folder: Path, tables: list[str]) -> None:
    with closing(duckdb.connect(folder / "warehouse.duckdb")) as connection:
        for turn, table in enumerate(tables):
            rows = connection.sql(f"SELECT number FROM {table} WHERE turn = {turn} ORDER BY 1")
            if rows.fetchall() != [(number,) for number in range(ROWS)]:
                raise RuntimeError(f"{table} does not hold the rows of drop{turn}.csv")


@contextmanager
def _daemon(folder: Path) -> Iterator[Callable[[Callable[[], bool]], None]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    unset = ("DAGSTER_HOME", "INCOMING_CONFIG")
    with (folder / "daemon.log").open("wb") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "incoming_pipeline", "dev", "--port", str(port)],
            cwd=folder,
            env={name: value for name, value in os.environ.items() if name not in unset},
            stdout=log,
            stderr=log,
            start_new_session=True,
        )

    def wait_for(is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not is_done():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The daemon has stopped or stalled. See {log.name}")
            time.sleep(0.05)

    try:
        yield wait_for
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


if __name__ == "__main__":
    for taken in latency(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])):
        print(f"{taken:.1f} s")
