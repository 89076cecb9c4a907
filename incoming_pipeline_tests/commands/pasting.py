"""Doing what `infer` prints, as a person would."""

import re
import shlex

import yaml
from typer.testing import CliRunner

from incoming_pipeline.cli import app
from incoming_pipeline.commands.infer import infer
from incoming_pipeline.config import load_project
from incoming_pipeline.config.feed import name_matches
from incoming_pipeline_tests.reading.staging import rows_of, stage_file


def feed_of(text, path):
    config = path.with_name("feeds.yaml")
    config.write_text(f"feeds:\n{text}", encoding="utf-8")
    (feed,) = load_project(config).feeds.values()
    assert name_matches(path.name, feed.pattern)
    return feed


def pasted(path, **options):
    """The printed text, its feed, and the rows that the feed loads from the same file."""
    text = infer(path, **options)
    feed = feed_of(text, path)
    return text, feed, rows_of(stage_file(path, feed))


def inferred(folder, content, name="f.csv", **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return pasted(folder / name, **options)


def rows_by_offer(text, path, name):
    """For each offer in this column's comment, the rows that load once it is pasted."""
    offers = re.search(rf"- {{name: {name},.*  # (?:[a-z ,]+; )?(.*)", text)[1]
    if " to dmy or mdy" in offers:
        offers = "; or ".join(offers.replace("dmy or mdy", order) for order in ("dmy", "mdy"))
    return [_rows_with(offer, text, path, name) for offer in offers.split("; or ")]


def _rows_with(offer, text, path, name):
    type, needs = re.fullmatch(
        r"(?:or )?(\S+)(?:, if you set (.*)|: every value .*)", offer
    ).groups()
    (feed,) = yaml.safe_load(text).values()
    column = next(column for column in feed["columns"] if column["name"] == name)
    column["type"] = yaml.safe_load(type)
    for need in needs.split(" and ") if needs else ():
        if need == "format.skip_lines as above":
            need = re.search(r"set (format\.skip_lines: .*)", text)[1]
        setting = yaml.safe_load(need.removeprefix("format.").replace(" to ", ": ", 1))
        (feed.setdefault("format", {}) if need.startswith("format.") else column).update(setting)
    feed.pop("max_rejected", None)
    return rows_of(
        stage_file(
            path, feed_of(f"  f: {yaml.safe_dump(feed, default_flow_style=True, width=9999)}", path)
        )
    )


def feeds_by_flags(text, path):
    """For each way to "infer again" that the comments give, the feed that is then printed."""
    found = []
    for ways in re.findall("infer again with (.*)", text):
        for flags in re.split(" or (?=--)", ways):
            result = CliRunner().invoke(app, ["infer", str(path), *shlex.split(flags)])
            assert result.exit_code == 0, result.exception
            found.append(feed_of(result.stdout, path))
    return found
