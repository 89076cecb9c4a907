"""The `process` rules, which turn landed files into tables: in order, once."""

import logging
from contextlib import suppress

from incoming_pipeline.config import Feed, Lane, Project
from incoming_pipeline.config.feed import Rule
from incoming_pipeline.databases import Database, connect
from incoming_pipeline.folders import lock
from incoming_pipeline.folders.lane import LaneFolders
from incoming_pipeline.folders.memory import Rules
from incoming_pipeline.model.errors import CommittedMidway, DatabaseFault, Refused
from incoming_pipeline.model.ledger import Entry
from incoming_pipeline.runner import reasons
from incoming_pipeline.runner.logs import log
from incoming_pipeline.runner.watch import announce_block
from incoming_pipeline.steps.transaction import run_statements
from incoming_pipeline.steps.work import Link


def _unprocessed(lane: Lane, database: Database) -> list[Entry]:
    states = ("pending", "running", "failed")
    return database.ledger.find(
        feed=lane.name, status="loaded", rule_status=states, newest_first=False
    )


def _due(feed: Feed, entries: list[Entry]) -> list[tuple[Entry, Rule]]:
    due, held = [], []
    for entry in entries:
        rule = feed.rule_for(entry.file_name)
        if entry.rule_status != "pending":
            held.append(rule)
        elif rule and rule not in held:
            due.append((entry, rule))
    return due


def _reason(lane: Lane, entry: Entry) -> str:
    # A committed `running` means that the rule's own SQL committed it.
    midway = entry.rule_status == "running"
    cause = entry.rule_note or f"{entry.file_name}: its process rule committed midway."
    return (
        f"{lane.name} is holding back a rule's files: {cause}\n"
        f"Fix the rule, then run: {reasons.retry(lane.name)}{' --force' if midway else ''}\n"
        f'Or pass over this file: incoming skip {lane.name} --file {entry.id} --reason "..."'
    )


def refresh(lane: Lane, database: Database) -> Rules:
    """Read the rules' state from the ledger, which another machine may have written."""
    entries = _unprocessed(lane, database)
    rules = Rules(
        pending=[entry.file_name for entry in entries if entry.rule_status == "pending"],
        failed={e.file_name: _reason(lane, e) for e in entries if e.rule_status != "pending"},
    )
    folders = LaneFolders(lane)
    if rules != Rules.read(folders.state):
        with suppress(OSError):
            folders.make()
            rules.write(folders.state)
    return rules


def ask(lane: Lane) -> Rules:
    with connect(lane.database, read_only=True) as database:
        return refresh(lane, database)


def run_rules(
    project: Project, lane: Lane, run_id: str | None, duckdb_factory: object = None
) -> tuple[list[str], Rules]:
    """The files that were processed, and what is left."""
    folders, link, done = LaneFolders(lane), Link(lane.database), []
    link.duckdb_factory = duckdb_factory
    folders.make()
    with lock.hold(folders.rules_lock):
        try:
            while due := _due(lane.feeds[0], _unprocessed(lane, link.open())):
                for entry, rule in due:
                    if not _run_rule(project, lane, link, entry, rule, run_id):
                        break
                    done.append(entry.file_name)
            return done, refresh(lane, link.open())
        finally:
            link.close()


def _run_rule(
    project: Project, lane: Lane, link: Link, entry: Entry, rule: Rule, run_id: str | None
) -> bool:
    database, pending = link.open(), {"rule_status": "pending"}
    tags = {"file": entry.file_name, "run": run_id, "step": "process"}
    try:
        with database.transaction():
            if not database.ledger.update(entry.id, only_if=pending, rule_status="running"):
                return False
            run_statements(database, entry, f"the process rule for {rule.pattern}", rule.sql)
            database.ledger.update(entry.id, rule_status="done", rule_note=None)
    except DatabaseFault as error:
        link.close()
        ledger, note = link.open().ledger, project.redact(str(error))
        status = "running" if isinstance(error, CommittedMidway) else "failed"
        unfinished = {"rule_status": ("pending", "running")}
        if ledger.update(entry.id, only_if=unfinished, rule_status=status, rule_note=note):
            announce_block(project, lane, _reason(lane, ledger.get(entry.id) or entry), **tags)
        return False
    link.close()
    log(logging.INFO, f"{entry.file_name}: process done", feed=lane.name, outcome="done", **tags)
    return True


def release_rules(lane: Lane, database: Database, *, force: bool) -> None:
    """Let the failed rules run again."""
    for entry in _unprocessed(lane, database):
        if entry.rule_status == "failed" or (force and entry.rule_status == "running"):
            database.ledger.update(entry.id, rule_status="pending", rule_note=None)
    refresh(lane, database)


def skip_rule(lane: Lane, file: str, reason: str) -> str:
    with connect(lane.database) as database:
        for entry in _unprocessed(lane, database):
            if file in (entry.file_name, str(entry.id)):
                database.ledger.update(entry.id, rule_status="skipped", rule_note=reason)
                refresh(lane, database)
                return f"{lane.name}: {entry.file_name} stays landed, and no rule will run on it"
    raise Refused(f"{lane.name} has no landed file {file} that waits for a rule.")
