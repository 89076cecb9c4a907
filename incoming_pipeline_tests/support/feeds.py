"""Feeds for tests, made through feeds.yaml as a user's are."""

import yaml

from incoming_pipeline.config import load_project


def write_project(folder, **document):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "feeds.yaml"
    path.write_text(yaml.safe_dump(document, sort_keys=False), encoding="utf-8")
    project = load_project(path)
    project.require_valid()
    return project


def make_feed(folder, **settings):
    return write_project(folder, feeds={"f": settings}).feeds["f"]
