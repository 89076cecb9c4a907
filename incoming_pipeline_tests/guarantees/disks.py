"""A real small file system, for a child process of the fixture `apart`."""

import os
import random
import shutil
import subprocess
from contextlib import suppress


def mount(folder, megabytes=8):
    disk = folder / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", disk], check=True)
    return disk


def fill(disk):
    """A large file's archive is being written meanwhile, and may take some of the room first."""
    with (disk / "filler").open("wb") as filler:
        while free := shutil.disk_usage(disk).free:
            with suppress(OSError):
                os.posix_fallocate(filler.fileno(), filler.seek(0, os.SEEK_END), free)


def noise(size):
    """Rows that take several pages however they are packed."""
    chance = random.Random(0)
    return "k,v\n" + "".join(f"{k},{chance.randbytes(500).hex()}\n" for k in range(size // 1000))
