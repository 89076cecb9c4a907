"""Assets, sensors, checks and resources: the only importer of Dagster."""
