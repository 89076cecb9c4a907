"""The guards, which stop a file that is valid and yet looks wrong for its table."""

from collections.abc import Iterator

from incoming_pipeline.config import Feed
from incoming_pipeline.delivery.modes import Changes, mode_of
from incoming_pipeline.model.ledger import Counts


def failed_guards(
    feed: Feed, counts: Counts, changes: Changes | None = None, *, replaces: bool = False
) -> dict[str, str]:
    """What is wrong with a file, by a name for the guard. `max_removed` needs the `changes`.

    `replaces` says that the file takes the place of an earlier one.
    """
    found = _failures(feed, counts, changes, replaces=replaces)
    return {f"{feed.name}.{guard}": problem for guard, problem in found}


def _failures(
    feed: Feed, counts: Counts, changes: Changes | None, *, replaces: bool
) -> Iterator[tuple[str, str]]:
    if (replaces or mode_of(feed).is_whole_table) and counts.rejected and not counts.loaded:
        problem = f"every record is rejected, so it would replace rows of {feed.table_name} by none"
        yield "all_rejected", problem
    if feed.min_rows and counts.loaded < feed.min_rows:
        yield "min_rows", f"{counts.loaded:,} row(s) would load, and min_rows is {feed.min_rows:,}"
    if changes and feed.max_removed and not feed.max_removed.allows(changes.lost, changes.held):
        problem = (
            f"{feed.table_name} would lose {changes.lost:,} of its {changes.held:,} rows, and "
            f"max_removed is {feed.max_removed}"
        )
        yield "max_removed", problem
