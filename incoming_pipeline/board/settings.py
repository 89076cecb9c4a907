"""The settings as they are now, for a process that outlives changes to them."""

from pathlib import Path

from incoming_pipeline.config import Project, load_project
from incoming_pipeline.model.errors import ConfigError


class FollowedSettings:
    def __init__(self, config: Path) -> None:
        self._project = load_project(config)

    def now(self) -> tuple[Project, str | None]:
        """The last settings that could be read, and what is wrong with those that came since."""
        try:
            self._project = load_project(self._project.path)
        except ConfigError as error:
            return self._project, str(error)
        return self._project, None
