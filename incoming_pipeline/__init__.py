"""Load the files that partners drop in folders: whole, once, in order and exactly."""

from importlib import import_module
from typing import Any

# Imported on demand, so that commands which need no Dagster do not pay for it.
_PUBLIC = {
    "build_definitions": "orchestration.build",
    "FileFault": "model.errors",
    "IncomingComponent": "orchestration.component",
    "JsonFormatter": "reporting.logs",
    "Transaction": "delivery.user_code",
}
__all__ = [*_PUBLIC]


def __dir__() -> list[str]:
    """`dg` finds components by it."""
    return [*globals(), *_PUBLIC]


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_PUBLIC[name]}"), name)
