"""Workbooks."""

from incoming_pipeline.readers.xlsx.preview import preview
from incoming_pipeline.readers.xlsx.table import read

__all__ = ["preview", "read"]
