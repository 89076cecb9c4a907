"""`check`: reading and validating as a load would, and changing nothing."""

import tempfile
from pathlib import Path

from incoming_pipeline.config import Project
from incoming_pipeline.delivery.connection import read_only
from incoming_pipeline.delivery.guards import failed_guards
from incoming_pipeline.delivery.seen_before import require_date_and_number
from incoming_pipeline.delivery.staging import Source, about, require_loadable, stage, target_of
from incoming_pipeline.delivery.user_code import import_plugins
from incoming_pipeline.model.errors import ConfigError, FileFault
from incoming_pipeline.model.names import printable, shown
from incoming_pipeline.model.sections import place
from incoming_pipeline.reporting.alerts import is_destination

_REJECTS_SHOWN = 5


def check_project(project: Project) -> None:
    """What reading feeds.yaml leaves unchecked."""
    for feed in project.feeds.values():
        import_plugins(feed)
    for number, url in enumerate(project.alerts, 1):
        if not is_destination(url.get_secret_value()):
            raise ConfigError(f"{project.path}: alerts[{number}] is not a URL that Apprise knows.")


def check_file(project: Project, name: str, path: Path) -> list[str]:
    """What a load would make of the file. Raises FileFault if it would not load."""
    feed, group, file_name = project.feed(name), project.group_of(name), printable(path.name)
    if not path.is_file():
        raise ConfigError(f"There is no file {shown(str(path))}.")
    require_date_and_number(feed, file_name)
    if feed.handler:
        return [f"{shown(file_name)}: only {feed.handler} reads this feed's files, when they load"]
    with read_only(group) as database:
        target = target_of(feed, database)
    with tempfile.TemporaryDirectory(prefix="incoming-") as scratch:
        source = Source(target, path, file_name, Path(scratch))
        staged = stage(source, group_key=group.keys.get(name))
        require_loadable([source], [staged])
        counts = staged.counts
        if failed := failed_guards(feed, counts):
            raise FileFault("\n".join(about(file_name, problem) for problem in failed.values()))
        lines = [
            f"{shown(file_name)}: {counts.read:,} read: {counts.loaded:,} good, "
            f"{counts.rejected:,} rejected, {counts.skipped:,} skipped",
            *(f"  {note}" for note in (*staged.notes, *staged.notices)),
        ]
        if counts.rejected:
            for row in next(staged.plain_rejects()).head(_REJECTS_SHOWN).to_dicts():
                where = (
                    f', column {row["column_name"]}: "{row["value"]}"'
                    if row["column_name"]
                    else ":"
                )
                lines.append(f"  {place(row['line'], staged.sections)}{where} {row['reason']}")
        return lines
