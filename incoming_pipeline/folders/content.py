"""Telling whether a file's bytes are the ones that were claimed."""

import hashlib
from pathlib import Path

from incoming_pipeline.folders.archives import chunks
from incoming_pipeline.model.delivery import Delivery, Fingerprint


def fingerprint(path: Path) -> Fingerprint:
    stat = path.stat()
    return Fingerprint(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def sha256(path: Path) -> str:
    # In pieces larger than file_digest's, since after each a thread waits for the interpreter.
    digest = hashlib.sha256()
    for chunk in chunks(path):
        digest.update(chunk)
    return digest.hexdigest()


def is_unchanged(path: Path, delivery: Delivery) -> bool:
    # A chmod or a backup moves ctime too, so a new fingerprint alone proves nothing.
    return fingerprint(path) == delivery.fingerprint or sha256(path) == delivery.sha256
