"""Bytes to batches of text with line numbers, one module a format."""

from incoming_pipeline.readers.formats import previews, read
from incoming_pipeline.readers.header import header_key
from incoming_pipeline.readers.preview import Preview, Row

__all__ = ["Preview", "Row", "header_key", "previews", "read"]
