"""The text of feeds.yaml as plain data, with the line of every setting."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml
from dotenv import dotenv_values

from incoming_pipeline.model.errors import ConfigError

Location = tuple[str | int, ...]

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_WITH_VARIABLES = ("databases", "alerts", "logging", "params", "folder", "fetch", "decrypt")


def variables(folder: Path) -> dict[str, str | None]:
    """What `${VAR}` can stand for in the project in this folder."""
    return {**dotenv_values(folder / ".env"), **os.environ}


class Source:
    """Scalars stay text, for the models to read, so YAML cannot turn `007` or `no` into others."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Location, int] = {(): 1}
        self._variables = variables(path.parent)
        try:
            self._loader = yaml.CSafeLoader(path.read_bytes())
            node = self._loader.get_single_node()
            self.data = (node and self._build(node, ())) or {}
        except OSError as error:
            raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise ConfigError(
                f"{path}, line {line}: not valid YAML: {error.problem}. Check the indentation, and "
                "put single quotes around a value that holds any of * % : # { } \\"
            ) from None
        except yaml.YAMLError:
            raise ConfigError(f"{path} is not plain text. Save it as UTF-8.") from None
        except RecursionError:
            raise ConfigError(f"{path} has an alias that contains itself. Remove it.") from None

    def describe(self, location: Location, problem: str) -> str:
        """A problem with the line and the name of the setting that has it."""
        found = location
        while found not in self._lines:
            inherited = ("defaults", *found[2:])
            is_inherited = found[0] == "feeds" and len(found) > 2 and inherited in self._lines
            found = inherited if is_inherited else found[:-1]
        setting = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in location)[1:]
        sentence = problem if problem.endswith((".", "?")) else f"{problem}."
        return f"{self.path}, line {self._lines[found]}: {setting or 'the top level'}: {sentence}"

    def error(self, location: Location, problem: str) -> ConfigError:
        return ConfigError(self.describe(location, problem))

    def _build(self, node: yaml.Node, location: Location) -> Any:
        self._lines.setdefault(location, node.start_mark.line + 1)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, location)
        if isinstance(node, yaml.SequenceNode):
            return [self._build(item, (*location, index)) for index, item in enumerate(node.value)]
        setting = _setting(location)
        if setting in ("params", "logging") and not node.tag.endswith(":str"):
            return self._loader.construct_object(node)
        if node.tag.endswith(":null") and not (location and isinstance(location[-1], int)):
            return None
        is_password = setting == "format" and location[-1] == "password"
        if is_password or setting in _WITH_VARIABLES:
            return _VARIABLE.sub(lambda match: self._variable(match, location), node.value)
        return node.value

    def _mapping(self, node: yaml.MappingNode, location: Location) -> dict[str, Any]:
        written: set[str] = set()
        for key, _ in node.value:
            self._lines[*location, str(key.value)] = key.start_mark.line + 1
            if str(key.value) in written:
                raise self.error((*location, str(key.value)), "it is written twice. Remove one")
            written.add(str(key.value))
        merged = yaml.MappingNode(node.tag, list(node.value))
        self._loader.flatten_mapping(merged)
        return {str(k.value): self._build(v, (*location, str(k.value))) for k, v in merged.value}

    def _variable(self, match: re.Match[str], location: Location) -> str:
        value = self._variables.get(match[1])
        if value is None:
            raise self.error(location, f"{match[1]} is not set. Export it, or put it in .env")
        before, after = match.string[: match.start()], match.string[match.end() :]
        is_password = re.search(r"://[^/@]*:$", before) and after.startswith("@")
        return quote(value, safe="") if is_password else value


def _setting(location: Location) -> str | int | None:
    """The project's or the feed's setting that a location lies in."""
    depth = {"feeds": 2, "defaults": 1}.get(str(location[0]), 0) if location else 0
    return location[depth] if depth < len(location) else None
