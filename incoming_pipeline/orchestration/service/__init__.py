"""`serve` and `dev`: Dagster's processes for one project, started, watched and stopped."""
