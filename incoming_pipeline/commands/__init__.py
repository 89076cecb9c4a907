"""What a person can ask for, one module a command. They need no Dagster and print nothing."""
