"""The settings of a service: noticing that they change, and outlasting a mistake in them."""

import pickle
from pathlib import Path

from incoming_pipeline.config import Project, find_config, load_project
from incoming_pipeline.delivery.stopping import service_folder
from incoming_pipeline.folders import atomic
from incoming_pipeline.model.errors import ConfigError

_LAST_READ = "project.pickle"


class Settings:
    def __init__(self, project: Project, folder: Path) -> None:
        self.project, self._folder = project, folder
        """The latest that could be read."""
        self._seen = self._tried = project.stamp
        self._keep()

    def have_changed(self) -> bool:
        """Only once two looks agree, since an editor may be halfway through saving."""
        before, self._seen = self._seen, self.project.current_stamp()
        return before == self._seen != self._tried

    def read(self) -> None:
        self._tried = self._seen
        self.project = load_project(self.project.path)
        self._tried = self._seen = self.project.stamp
        self._keep()

    def _keep(self) -> None:
        with atomic.writing(self._folder / _LAST_READ, replace=True) as file:
            pickle.dump(self.project, file)


def current_project() -> Project:
    """For a child process: the settings as they stand, or else as the service last read them."""
    try:
        return load_project(find_config())
    except ConfigError:
        if not (folder := service_folder()):
            # This is a cluster's worker.
            raise
        # Only this user can write in the folder.
        project: Project = pickle.loads((folder / _LAST_READ).read_bytes())
        return project
