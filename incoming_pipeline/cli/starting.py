"""The commands that start things: a project, a feed and the example."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from incoming_pipeline.cli.app import app, examples, open_project
from incoming_pipeline.cli.output import say
from incoming_pipeline.config.document import Document
from incoming_pipeline.config.loader import CONFIG_NAME
from incoming_pipeline.model.errors import ConfigError

Directory = Annotated[
    Path, typer.Argument(metavar="DIR", help="By default, this folder.", show_default=False)
]

SCHEMA_NAME = "feeds.schema.json"
_EMPTY_PROJECT = f"""\
# yaml-language-server: $schema={SCHEMA_NAME}

databases:
  default: duckdb:///warehouse.duckdb

# To add a feed for a file: incoming infer FILE >> feeds.yaml
feeds:
"""
_IGNORED = ".env\n.incoming/\nfeeds/\nwarehouse.duckdb*\n"


def schema() -> str:
    return json.dumps(Document.model_json_schema(), indent=2) + "\n"


@app.command(epilog=examples("init", "init partners"))
def init(directory: Directory = Path()) -> None:
    """Start an empty project."""
    if (directory / CONFIG_NAME).exists():
        raise ConfigError(f"{directory / CONFIG_NAME} exists already, and is left as it is.")
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in {
        SCHEMA_NAME: schema(),
        ".gitignore": _IGNORED,
        CONFIG_NAME: _EMPTY_PROJECT,
    }.items():
        if not (directory / name).exists():
            (directory / name).write_text(text, "utf-8")
    say(
        f"Made {directory / CONFIG_NAME}. To add a feed, run there: incoming infer FILE >> "
        "feeds.yaml"
    )


@app.command("schema", epilog=examples(f"schema > {SCHEMA_NAME}"))
def print_schema() -> None:
    """Print the JSON Schema of feeds.yaml, for editors."""
    say(schema().rstrip())


@app.command(epilog=examples("infer sales.csv >> feeds.yaml", "infer old.txt --encoding cp1252"))
def infer(
    file: Annotated[Path, typer.Argument(metavar="FILE", exists=True, dir_okay=False)],
    encoding: Annotated[
        str, typer.Option(help="The text's encoding, which is never detected.")
    ] = "utf-8",
) -> None:
    """Print a feed that loads this file, to paste under `feeds:`."""
    from incoming_pipeline.commands.infer import infer

    sys.stdout.buffer.write(infer(file, encoding=encoding).encode())


@app.command(epilog=examples("demo", "demo /tmp/try"))
def demo(context: typer.Context, directory: Directory = Path()) -> None:
    """Make an example project, load it, and show its tables."""
    from incoming_pipeline.cli import example
    from incoming_pipeline.cli.running import run_lanes

    project = open_project(context, example.copy_to(directory))
    example.deliver_samples(project)
    code = run_lanes(project, list(project.lanes.values()))
    example.show(project, directory)
    raise typer.Exit(code)
