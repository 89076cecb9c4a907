"""The rules for a file that is recovered, or fetched again."""

from incoming_pipeline.delivery.claims.findings import Source, Unwrapped, Verdict
from incoming_pipeline.delivery.claims.states import Delivery
from incoming_pipeline.delivery.rules import codes
from incoming_pipeline.delivery.rules.decision import File
from incoming_pipeline.model.ledger import Entry
from incoming_pipeline.model.problems import action


def as_before(lost: Entry) -> Verdict:
    """A recovered file gets the outcome in the manifest, whatever today's rules would say."""
    if lost.status == "loaded":
        return Verdict(is_in_place=lost.is_in_place)
    return Verdict("duplicate" if lost.status == "duplicate" else "skipped", "as it was before")


def _is_fetched_unasked(delivery: Delivery) -> bool:
    """Whether a fetch took the file by itself, with no `fetch --again` or `retry --with`."""
    fetch_note = delivery.fetch_note
    return bool(fetch_note and not fetch_note.again and delivery.source is not Source.PERSON)


def given_up_before(file: File) -> Verdict | None:
    """Skip a fetched file that was skipped or undone before.

    When a server is moved, every file there gets a new time, and so is fetched again.
    """
    feed, delivery, history = file
    same = (
        entry
        for entry in history.versions
        if entry.status in ("loaded", "skipped", "undone")
        # Its bytes may have been right, and its checksum file wrong.
        and not Unwrapped.of(entry).checksum_failed
        and (delivery.sha256 == entry.sha256 or delivery.content_id == entry.content_id)
    )
    entry = next(same, None)
    if not entry or entry.status == "loaded" or not _is_fetched_unasked(delivery):
        return None
    notice = codes.GIVEN_UP_BEFORE(
        "it is not loaded, as it has the bytes of a file that was {status}.", status=entry.status
    ).offering(action("To load it, run", "fetch", feed.name, again=delivery.name))
    # If a setting skipped the earlier file, it would skip this file too, so that is no news.
    is_news = entry.status == "undone" or not entry.archive_name
    note = f"has the bytes of id {entry.id}, which is {entry.status}"
    return Verdict("skipped", note, notices=(notice,) if is_news else ())


def fetched_once_more(file: File) -> Verdict | None:
    """Pass over a file that is fetched again because a restored ledger forgot its fetch."""
    _, delivery, history = file
    same = (
        entry
        for entry in history.versions
        if entry.status in ("loaded", "duplicate") and entry.sha256 == delivery.sha256
    )
    entry, fetch_note = next(same, None), delivery.fetch_note
    if not (entry and fetch_note and _is_fetched_unasked(delivery)):
        return None
    # A file that came after the recovery was sent anew.
    there_since = min(fetch_note.version.fetched_at.timestamp(), fetch_note.modified_ns / 1e9)
    came_later = entry.loaded_at and there_since > entry.loaded_at.timestamp()
    # `recover` also brings back the duplicate that an earlier loss of the ledger led to.
    is_this_version = entry.origin_version == fetch_note.version.origin_version
    if is_this_version or (entry.is_recovered and not came_later):
        return Verdict("duplicate", f"is id {entry.id}, fetched once more")
    return None
