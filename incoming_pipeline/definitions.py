"""The code location: feeds.yaml in, Dagster definitions out."""

import sys
from pathlib import Path

from incoming_pipeline.config import find_config, load_project
from incoming_pipeline.orchestration.build import standalone_definitions

# Dagster puts a code location's working directory first on the path, without changing to it.
defs = standalone_definitions(load_project(find_config(also_in=[Path(sys.path[0])])))
