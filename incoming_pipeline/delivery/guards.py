"""The guards, which stop a file that is valid and yet looks wrong for its table."""

from collections.abc import Iterator

from incoming_pipeline.config import Feed
from incoming_pipeline.databases import Database
from incoming_pipeline.delivery.modes import mode_of
from incoming_pipeline.model.ledger import Changed, Counts


def failed_guards(feed: Feed, counts: Counts, *, replaces: bool = False) -> dict[str, str]:
    """What is wrong with a file's counts, by a name for the guard.

    `replaces` says that the file takes the place of an earlier one.
    """
    found = _failures(feed, counts, replaces=replaces)
    return {f"{feed.name}.{guard}": f"{problem}." for guard, problem in found}


def _failures(feed: Feed, counts: Counts, *, replaces: bool) -> Iterator[tuple[str, str]]:
    if (replaces or mode_of(feed).replaces_rows) and counts.rejected and not counts.loaded:
        problem = f"every record is rejected, so it would replace rows of {feed.table_name} by none"
        yield "all_rejected", problem
    if feed.min_rows and counts.loaded < feed.min_rows:
        yield "min_rows", f"{counts.loaded:,} row(s) would load, and min_rows is {feed.min_rows:,}"


def too_many_removed(
    database: Database, feed: Feed, changed: Changed, *, is_written: bool
) -> str | None:
    """The guard `max_removed`. `is_written` says whether the table has these changes already."""
    mode = mode_of(feed)
    limit, lost = feed.max_removed or mode.max_removed, mode.lost(changed)
    if not limit or not lost or not (table := database.describe(feed.table_name)):
        return None
    held = database.count_current(table, history=feed.history)
    if is_written:
        held = (
            changed.deleted if mode.only_last_counts else held - changed.inserted + changed.deleted
        )
    if limit.allows(lost, held):
        return None
    return (
        f"{feed.table_name} would lose {lost:,} of its {held:,} rows, and max_removed is {limit}: "
        f"{changed}"
    )
