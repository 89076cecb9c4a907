"""A file's name, which need not be text, in the forms that are stored and shown."""

import os


def printable(file_name: str) -> str:
    """A file's name as text: bytes that do not decode are spelled out."""
    return os.fsencode(file_name).decode(errors="backslashreplace")
