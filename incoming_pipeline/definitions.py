"""The code location: feeds.yaml in, Dagster definitions out."""

import sys
from pathlib import Path

from incoming_pipeline.orchestration.build import read_settings, standalone_definitions

# Dagster puts a code location's working directory first on the path, without changing to it.
defs = standalone_definitions(read_settings(also_in=[Path(sys.path[0])]))
