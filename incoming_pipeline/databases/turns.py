"""First come, first served, for a database file that admits one connection at a time.

Each comer locks a numbered ticket in `<database>.lock/` and waits for the locks on all earlier
tickets. The system frees a dead process's locks. A single lock would not be fair: whoever lets go
of it is the best placed to take it again.
"""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def take_turn(database: Path) -> Iterator[Callable[[], bool]]:
    """Wait for as long as it takes. Yields a function that tells if anyone is waiting behind."""
    queue = Path(f"{database.resolve()}.lock")
    queue.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        with _locked(queue, fcntl.LOCK_EX):
            earlier = _tickets(queue)
            number = max(earlier, default=0) + 1
            ticket = queue / str(number)
            held.enter_context(_locked(ticket, fcntl.LOCK_EX, os.O_CREAT))
            held.callback(ticket.unlink, missing_ok=True)
        for ahead in earlier:
            with suppress(FileNotFoundError), _locked(queue / str(ahead), fcntl.LOCK_SH):
                (queue / str(ahead)).unlink()
        yield lambda: any(_is_held(queue / str(n)) for n in _tickets(queue) if n > number)


def _tickets(queue: Path) -> list[int]:
    return sorted(int(path.name) for path in queue.iterdir() if path.name.isdecimal())


def _is_held(ticket: Path) -> bool:
    try:
        with suppress(FileNotFoundError), _locked(ticket, fcntl.LOCK_SH | fcntl.LOCK_NB):
            pass
    except BlockingIOError:
        return True
    return False


@contextmanager
def _locked(path: Path, operation: int, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY | flags, 0o666)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        # Closing alone would leave the lock with a forked child.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)
