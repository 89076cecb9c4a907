"""Making a blocked or stopped claim ready to go on. The ledger says whether it has committed."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from incoming_pipeline.config import Feed
from incoming_pipeline.config.feed import name_matches
from incoming_pipeline.config.file_types import is_packed, unencrypted_name
from incoming_pipeline.delivery import blocks, ledger_cache
from incoming_pipeline.delivery.claims.claim_file import delete_claim
from incoming_pipeline.delivery.claims.findings import Source
from incoming_pipeline.delivery.claims.states import Delivery, State, quote_name
from incoming_pipeline.delivery.readiness import needed_repair
from incoming_pipeline.delivery.rules.history import loaded_set_of
from incoming_pipeline.delivery.rules.sets import absent_members
from incoming_pipeline.delivery.steps import messages, stopped_claims
from incoming_pipeline.delivery.steps.archive import archive, name_in_error
from incoming_pipeline.delivery.steps.claim import move_to_process
from incoming_pipeline.delivery.work import Locked, Work
from incoming_pipeline.folders import atomic
from incoming_pipeline.folders.archives import new_archive_name
from incoming_pipeline.folders.arrivals import put_back
from incoming_pipeline.folders.content import sha256
from incoming_pipeline.folders.names import split_ending
from incoming_pipeline.model.errors import ConfigError, FeedBlocked, Refused
from incoming_pipeline.model.problems import action
from incoming_pipeline.reporting.alerts import announce_block


def resume_stopped(work: Work) -> None:
    """Do what `retry` would, with no person, for a claim whose run `serve` has killed."""
    work.folders.clear_temporaries()
    if stopped_claims.committed_midway(work):
        announce_block(work.project, work.group, messages.midway(work.group.name, work.claim))
    resume(work, work.group.name)


def resume(
    work: Work,
    name: str,
    *,
    force: bool = False,
    replacing: bool = False,
    is_named: bool = False,
    corrected: Path | None = None,
    before_change: Callable[[], None] = lambda: None,
) -> None:
    """Leave the claim paused, so that the next run finishes it or starts it again.

    `is_named` says that the person named the delivery. `corrected` is the file of `retry --with`.
    `before_change` is called once the command can no longer be refused.
    """
    claim = work.claim
    set_aside = all(d.in_error.file and not path.exists() for _, d, path in work.files())
    if stopped_claims.has_committed(work) or set_aside:
        if corrected:
            problem = Refused.code("{files} is past replacing.", files=claim.names)
            raise Refused(problem.offering(action("To finish it, run", "retry", name)))
        before_change()
        if any(delivery.in_error.file for delivery in claim.deliveries):
            archive(work)
            return
    else:
        wrong = _member_for(work, name, corrected) if corrected else None
        _start_again(work, force=force)
        before_change()
        if corrected and wrong:
            claim.has_failed = True
            _correct(work, wrong, corrected)
        elif _lacks_members(work) or _awaits_replay(work):
            delete_claim(work.folders)
            ledger_cache.rebuild(work.folders, work.database.ledger)
            put_back_all(work)
            return
    # A `--force` that is typed again must not force the next file, which was only interrupted.
    force &= claim.has_failed or is_named
    # An interruption does not take back what a person has decided.
    stands = claim.state != State.FAILED and not corrected
    # A `--replace` also stands when `--force` answers a guard that the replacement failed.
    replacing |= claim.replacing and (stands or (force and bool(claim.reported_guards)))
    claim.unblock(forced=force or (claim.forced and stands), replacing=replacing)
    work.save()


def _lacks_members(work: Work) -> bool:
    loaded_set = loaded_set_of(work.group, work.claim, work.database.ledger)
    return bool(absent_members(work.group, work.claim.deliveries, loaded_set))


def _awaits_replay(work: Work) -> bool:
    """Whether a repair must come first. It needs an idle feed, so the file returns to Input."""
    feeds = () if work.claim.is_recovered else work.group.feeds
    return any(needed_repair(work.group, feed, work.database) for feed in feeds)


def _start_again(work: Work, *, force: bool) -> None:
    if stopped_claims.committed_midway(work) and not force:
        problem = messages.midway(work.group.name, work.claim)
        blocks.write(work.folders, problem)
        raise FeedBlocked(problem)
    stopped_claims.roll_back(work)
    for feed, delivery, _ in work.files():
        folder, in_error = work.folders_of(delivery).error, delivery.in_error
        if in_error.rejects:
            (folder / in_error.rejects).unlink(missing_ok=True)
        if in_error.original and not (folder / in_error.original).exists():
            delivery.in_error = replace(in_error, original=None)
        # The settings may have changed.
        delivery.taken = replace(
            delivery.taken,
            table=feed.table_name,
            file_time=feed.date_of(delivery.name),
            file_number=feed.number_of(delivery.name),
        )
    work.claim.restart()


def put_back_all(locked: Locked) -> None:
    for file in locked.folders.in_process():
        put_back(file.feed, file.path)


def _member_for(work: Work, name: str, corrected: Path) -> Delivery:
    """The delivery that the corrected file is meant to replace."""
    files = [
        (feed, d)
        for feed, d, _ in work.files()
        if d.source is not Source.SET and d.key == work.claim.key
    ]
    named = [d for feed, d in files if feed.name == name]
    matching = [d for feed, d in files if name_matches(corrected.name, feed.pattern)]
    if not named and name in work.folders.of:
        matching = []  # The file of another member must not take its place.
    if len(named or matching) != 1:
        names = ", ".join(feed.name for feed, _ in files)
        problem = ConfigError.code("Whose file is it? FEED is one of: {names}.", names=names)
        raise ConfigError(problem.offering(action("Run", "retry", "FEED", with_=corrected)))
    return (named or matching)[0]


def _correct(work: Work, delivery: Delivery, corrected: Path) -> None:
    """Move the original to Error, and put the corrected file in its place.

    The corrected file takes the original's name, which may hold its date or number.
    """
    folders, path = work.folders_of(delivery), work.path_of(delivery)
    move_to_process(work)
    digest = sha256(corrected)
    if delivery.in_error.original and path.exists() and sha256(path) == digest:
        return
    temporary = atomic.temporary_in(folders.process)
    try:
        with corrected.open("rb") as source, atomic.synced(temporary) as file:
            shutil.copyfileobj(source, file)
        # With a hash, the claim step will not take a later file of this name from Input.
        delivery.hashed = replace(delivery.hashed, sha256=delivery.sha256 or digest)
        if path.exists():
            original = name_in_error(work, delivery)
            delivery.in_error = replace(delivery.in_error, original=original)
            work.save()
            atomic.move(path, folders.error / original)
        _rename(work, delivery, corrected)
        if delivery.source is Source.SENDER:
            delivery.source = Source.PERSON
        work.save()
        atomic.move(temporary, work.path_of(delivery))
    finally:
        temporary.unlink(missing_ok=True)


def _rename(work: Work, delivery: Delivery, corrected: Path) -> None:
    feed = work.group.feed(delivery.feed)
    full_name = delivery.taken.full_name
    delivery.taken = replace(
        delivery.taken,
        quoted_name=quote_name(_with_ending(feed, delivery.disk_name, corrected.name)),
        full_name=full_name and _with_ending(feed, full_name, corrected.name),
    )
    delivery.taken = replace(delivery.taken, archive_name=new_archive_name(feed, delivery.name))


def _with_ending(feed: Feed, name: str, corrected: str) -> str:
    """The original's name, with the corrected file's extension if that says how to unpack it."""
    plain = unencrypted_name(name), unencrypted_name(corrected)
    if feed.decrypt and plain != (name, corrected):
        return _with_ending(feed, *plain) + corrected.removeprefix(plain[1])
    stem, ending = split_ending(name)
    return stem + (
        split_ending(corrected)[1] if is_packed(name) or is_packed(corrected) else ending
    )
