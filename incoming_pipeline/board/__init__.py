"""The board: every feed on one page. It only reads, and needs no database and no Dagster."""
