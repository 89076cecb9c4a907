"""A queue for a database file that admits one connection at a time: first come, first served.

Each connection locks a numbered ticket in `<database>.lock/` and waits until no earlier ticket is
locked. The system frees a dead process's locks. A single lock would not be fair: whoever lets go
of it is the best placed to take it again.
"""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

NUMBERING = "numbering"
"""The file that is locked while a ticket is given its number."""


@contextmanager
def queue_for(database: Path, pause: Callable[[], None]) -> Iterator[Callable[[], bool]]:
    """Call `pause` until this is first in the queue. Yields a test of whether anyone is behind."""
    queue = Path(f"{database.resolve()}.lock")
    queue.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        with _locked(queue / NUMBERING):
            earlier = _tickets(queue)
            number = max(earlier, default=0) + 1
            ticket = queue / str(number)
            held.enter_context(_locked(ticket))
            held.callback(ticket.unlink, missing_ok=True)
        for ahead in earlier:
            while _is_held(queue / str(ahead)):
                pause()
            (queue / str(ahead)).unlink(missing_ok=True)
        yield lambda: any(_is_held(queue / str(n)) for n in _tickets(queue) if n > number)


def _tickets(queue: Path) -> list[int]:
    return sorted(int(path.name) for path in queue.iterdir() if path.name.isdecimal())


def _is_held(ticket: Path) -> bool:
    try:
        with suppress(FileNotFoundError), ticket.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    # NFS gives an exclusive lock only on a descriptor that can write.
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        # Closing alone would leave the lock with a forked child.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)
