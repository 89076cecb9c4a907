"""Running pandera schemas."""

import threading
from types import ModuleType
from typing import Any

import polars as pl

# pandera registers its back ends, and turns models into schemas, with no guard of its own.
SETTING_UP = threading.Lock()


def load_pandera() -> ModuleType:
    """Imported on demand: it takes longer than a small file takes to load."""
    with SETTING_UP:
        import pandera.polars

        pandera.polars.DataFrameSchema.register_default_backends(pl.DataFrame)
    return pandera.polars


def failures(schema: Any, frame: pl.DataFrame) -> list[Any]:
    """Every SchemaError, even where pandera's environment variables would turn checking off."""
    from pandera.config import ValidationDepth, config_context
    from pandera.errors import SchemaErrors

    with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
        try:
            schema.validate(frame, lazy=True)
        except SchemaErrors as errors:
            return list(errors.schema_errors)
    return []


def failed_rows(error: Any, height: int) -> pl.Series | None:
    """The positions of the rows that a failure names, if it names any."""
    passed = error.check_output
    if not isinstance(error.failure_cases, pl.DataFrame) or passed is None:
        return None
    outcome: pl.Series = passed.lazy().collect().to_series(-1)
    return (~outcome).arg_true() if len(outcome) == height else None
