"""The table of formats."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path

from incoming_pipeline.config import Column, Format
from incoming_pipeline.config.format import FormatType
from incoming_pipeline.model.batch import TextBatch
from incoming_pipeline.readers.request import ExtraColumns, Request

# Each has `read(request)`. They are imported on use, as openpyxl is slow to import.
_MODULES: dict[FormatType, str] = {
    "delimited": "incoming_pipeline.readers.delimited",
    "fixed": "incoming_pipeline.readers.fixed",
    "raw": "incoming_pipeline.readers.raw",
    "xlsx": "incoming_pipeline.readers.xlsx",
}


def read(
    path: Path,
    file_name: str,
    format: Format,
    columns: Sequence[Column],
    *,
    extra_columns: ExtraColumns = "ignore",
) -> Iterator[TextBatch]:
    """A file's records, in at least one batch. Raises FileFault for a fault of the whole file.

    `path` holds the bytes, and `file_name` gives their extension.
    """
    module = import_module(_MODULES[format.type_of(file_name)])
    yield from module.read(Request(path, file_name, format, columns, extra_columns))
