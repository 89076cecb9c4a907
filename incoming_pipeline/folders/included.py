"""Keeping a copy of the included files, for the day when one of them cannot be read."""

import os
from contextlib import suppress

from incoming_pipeline.config import Project
from incoming_pipeline.config.files import COPIES, Copies, read_copies
from incoming_pipeline.folders import atomic


def remember_included(project: Project) -> None:
    known = read_copies(project.root)
    texts = {
        name: known.get(name, "") if text is None else text.decode(errors="replace")
        for name, text in project.included.items()
    }
    if texts != known:
        # Without it, a spoiled file is reported under its own name, and not under its feeds'.
        with suppress(OSError, ValueError):
            (project.root / COPIES).parent.mkdir(exist_ok=True)
            with atomic.writing(project.root / COPIES, replace=True) as file:
                # A file may hold a password.
                os.fchmod(file.fileno(), 0o600)
                file.write(Copies.dump_json(texts))
