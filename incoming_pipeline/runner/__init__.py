"""What loads next, and what a person can do when it does not. It needs no Dagster."""
