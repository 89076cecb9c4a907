"""Workbooks."""

from incoming_pipeline.readers.xlsx.table import read

__all__ = ["read"]
