"""Bytes to batches of text with line numbers, one module a format."""

from incoming_pipeline.readers.formats import read

__all__ = ["read"]
