"""A feed for a file: what the whole file proves, and a comment where a person must choose."""

from incoming_pipeline.commands.infer.proposal import infer

__all__ = ["infer"]
