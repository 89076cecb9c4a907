"""Running contenders in turn, each time from nothing."""

import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

# A child's peak memory starts from its parent's size, so the parent must be a small process.
_METER = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=2).pid, 0)
print(time.perf_counter() - started, usage.ru_maxrss * 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""

Contender = Callable[[Path], AbstractContextManager[list[str]]]
"""Prepares an empty folder, gives the command to time there, then checks what it loaded."""


@dataclass
class Result:
    times: list[float] = field(default_factory=list)
    megabytes: float = 0

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({min(self.times):.2f} to {max(self.times):.2f})"


def measure(command: list[str], folder: Path) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    meter = [sys.executable, "-S", "-c", _METER, *command]
    done = subprocess.run(meter, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stderr[-4000:]}")
    seconds, size = map(float, done.stdout.split())
    return seconds, size / 1e6


def race(contenders: Mapping[str, Contender], folder: Path, repeats: int) -> dict[str, Result]:
    results = {name: Result() for name in contenders}
    for _ in range(repeats):
        for name, contender in contenders.items():
            folder.mkdir()
            with contender(folder) as command:
                subprocess.run("sync", check=True)
                seconds, megabytes = measure(command, folder)
            shutil.rmtree(folder)
            results[name].times.append(seconds)
            results[name].megabytes = max(results[name].megabytes, megabytes)
    for name, result in results.items():
        print(f"  {name}: {result}, {result.megabytes:.0f} MB", file=sys.stderr)
    return results
