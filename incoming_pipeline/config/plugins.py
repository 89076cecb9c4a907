"""Finding the code that `transform`, `checks` and `handler` name."""

import pkgutil
import sys
import traceback
from pathlib import Path
from typing import Any

from incoming_pipeline.config.secrets import redact
from incoming_pipeline.model.errors import ConfigError, PluginFault


def resolve(reference: str, root: Path) -> Any:
    """The object named `module:name`, from beside feeds.yaml or from an installed package."""
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    try:
        return pkgutil.resolve_name(reference)
    except Exception as error:
        raise ConfigError(
            f"Cannot import {reference}: {type(error).__name__}: {redact(str(error))}. "
            "The module must be beside feeds.yaml, or installed."
        ) from None


def fault(reference: str, error: BaseException) -> PluginFault:
    """What a plug-in raised, and where in its own module."""
    module = reference.partition(":")[0].rpartition(".")[2]
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).stem == module]
    where = f" at {Path(own[-1].filename).name}, line {own[-1].lineno}" if own else ""
    return PluginFault(f"{reference} raised {type(error).__name__}{where}: {redact(str(error))}")
