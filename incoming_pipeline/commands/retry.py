"""`retry`: unblocking a feed, so that the next run takes up its file again."""

import logging
import shutil
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from incoming_pipeline.commands.process import release_rules
from incoming_pipeline.commands.stopped_delivery import ambiguous, does_not_apply, lock_for_repair
from incoming_pipeline.config import Project
from incoming_pipeline.delivery import action_log, blocks
from incoming_pipeline.delivery.claims.states import Claim
from incoming_pipeline.delivery.restores import ledger_check
from incoming_pipeline.delivery.restores.disagreements import disagreement
from incoming_pipeline.delivery.rules.history import has_file_to_replace
from incoming_pipeline.delivery.steps.resuming import put_back_all, resume
from incoming_pipeline.delivery.work import Locked
from incoming_pipeline.folders import actions, atomic, fetched
from incoming_pipeline.folders.arrivals import files_in
from incoming_pipeline.folders.block import Block
from incoming_pipeline.folders.cache import RuleQueue
from incoming_pipeline.folders.content import sha256
from incoming_pipeline.folders.group import GroupFolders
from incoming_pipeline.folders.layout import Folders
from incoming_pipeline.model.actors import UNNAMED, About, Actor
from incoming_pipeline.model.errors import ConfigError, Refused
from incoming_pipeline.model.problems import action
from incoming_pipeline.reporting.logs import log
from incoming_pipeline.status.feed_state import FeedState, feed_state


def retry(
    project: Project,
    name: str,
    *,
    force: bool = False,
    replace: bool = False,
    corrected: Path | None = None,
    delivery: str | None = None,
    by: Actor = UNNAMED,
) -> list[str]:
    """Unblock the feed. Returns a line for each lost archive that `force` has given up on.

    `force` overrides whatever blocks: a rule, a guard, SQL that committed midway, or archives that
    the ledger has lost. With `replace`, the file takes the place of the loaded file of the same
    name or, in a group, of the same date. `corrected` is a file to load instead.
    """
    group = project.group_of(name)
    if corrected and not corrected.is_file():
        raise ConfigError(f"There is no file {corrected}.")
    decides, lines = force or replace or bool(corrected), []
    # Only a plain `retry` makes lost folders anew. A command that was copied before a share went
    # away must not make them on the bare mount point.
    GroupFolders(group).make(anew=not decides and not delivery)
    with lock_for_repair(project, group, delivery, decides=decides) as found:
        locked, claim = found
        if corrected and not claim:
            problem = Refused.code("{feed} has no file to replace.", feed=name)
            raise Refused(problem.offering(action("Run", "deliver", name, corrected)))
        if replace and (claim or not locked.folders.in_process()):
            _require_file_to_replace(locked, claim, is_named=bool(delivery))
        if claim and corrected and not delivery:
            _require_meant(locked, claim, corrected)
        state = feed_state(project, group, locked=True)
        what = action_log.with_flags("retry", force=force, replace=replace, with_=corrected)
        about, passed = _about(name, claim, corrected), _stopped_by(state) if force else None
        note = cache(partial(action_log.record, group, by, what, about, passed=passed))
        if state.rules.failed:
            note()
        if force and not delivery and _asks_to_go_on_without(locked, claim):
            if any(disagreement(locked, feed) for feed in group.feeds):
                note()
            lines, force = ledger_check.go_on_without(locked), False
        if group.feeds[0].process:
            release_rules(group, locked.database, force=force)
        if group.database.lake:
            # Connecting brings the ledger up to date with an interrupted commit.
            locked.connection.open()
        _empty_the_unused_folder(locked)
        awaits_approval = claim and claim.proposal
        if not (feed_state(project, group, locked=True).blocked or corrected or awaits_approval):
            return lines
        locked.folders.clear_temporaries()
        if claim:
            work = locked.work_on(claim)
            resume(
                work,
                name,
                force=force,
                replacing=replace,
                is_named=bool(delivery),
                corrected=corrected,
                before_change=note,
            )
        else:
            note()
            put_back_all(locked)
            if blocks.has_disagreed(locked.folders):
                ledger_check.require_agreement(locked)
        blocks.unblock(locked.folders)
        log(logging.INFO, f"{group.name} is unblocked by retry", feed=group.name)
    return lines


def _about(name: str, claim: Claim | None, corrected: Path | None) -> About | None:
    if not claim:
        return None
    named = next((d for d in claim.deliveries if d.feed == name), claim.deliveries[0])
    return About(named.feed, named.name, named.id, sha256(corrected) if corrected else None)


def _stopped_by(state: FeedState) -> str | None:
    """Return the block's code and its guards' names, for the log of actions."""
    problem = state.blocked or next(iter(state.rules.failed.values()), None)
    guards = state.claim.reported_guards if state.claim else []
    return action_log.rules_passed(problem, guards) if problem else None


def _empty_the_unused_folder(locked: Locked) -> None:
    """Merge the folder that a renamed feed made before it had `was` into the feed's real one."""
    for feed in locked.group.feeds:
        left, own = Folders(feed.root / "feeds" / feed.name), locked.folders.of[feed.name]
        if feed.was and left.root != own.root and Block.of(left.state).disagreement:
            fetched.hand_over(left, own)
            actions.hand_over(left, own)
            for name in sorted(files_in(left.input)):
                with suppress(FileExistsError):
                    atomic.move_among_rivals(left.input / name, own.input / name)
            left.blocked.unlink(missing_ok=True)
            if not files_in(left.archive):
                left.manifest.unlink(missing_ok=True)
            shutil.rmtree(left.state)
            for folder in (*left.all, left.fetched, left.root):
                with suppress(OSError):
                    folder.rmdir()


def _require_file_to_replace(locked: Locked, claim: Claim | None, *, is_named: bool) -> None:
    name = locked.group.name
    if not claim:
        raise Refused(f"{name} is not blocked by a file, so there is nothing to replace with.")
    if not (claim.has_failed or is_named):
        raise ambiguous(locked.group, claim, "nothing was found wrong with it")
    if not has_file_to_replace(locked.group, claim, locked.database.ledger):
        raise does_not_apply(f"No loaded file is there for {claim.names} to replace.")


def _require_meant(locked: Locked, claim: Claim, corrected: Path) -> None:
    """Refuse if a repeated `retry --with` would put its file in the place of the next delivery."""
    own = {delivery.id for delivery in claim.deliveries}
    for entry in locked.database.ledger.loaded_with_bytes(
        *locked.folders.of, sha256=sha256(corrected)
    ):
        if entry.id not in own:
            why = f"that file has loaded already, as {entry.label} (id {entry.id})"
            raise ambiguous(locked.group, claim, why)
    if not claim.has_failed and all(d.disk_name != corrected.name for d in claim.deliveries):
        raise ambiguous(locked.group, claim, "nothing was found wrong with it")


def _asks_to_go_on_without(locked: Locked, claim: Claim | None) -> bool:
    """Whether `--force` means "go on without the lost archives", and not "load this file"."""
    if blocks.has_disagreed(locked.folders):
        return not (claim and claim.is_recovered)
    rules = RuleQueue.read(locked.folders.state) or RuleQueue()
    return not (
        claim or locked.folders.block_reason() or locked.folders.in_process() or rules.failed
    )
