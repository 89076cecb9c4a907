"""The models of feeds.yaml, and reading it."""

from incoming_pipeline.config.column import Column
from incoming_pipeline.config.feed import Feed
from incoming_pipeline.config.format import Format
from incoming_pipeline.config.loader import find_config, load_project
from incoming_pipeline.config.project import FeedGroup, Project
from incoming_pipeline.config.urls import DatabaseUrl

__all__ = [
    "Column",
    "DatabaseUrl",
    "Feed",
    "FeedGroup",
    "Format",
    "Project",
    "find_config",
    "load_project",
]
