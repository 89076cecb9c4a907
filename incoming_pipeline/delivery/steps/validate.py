"""The second step: from the claimed bytes to typed rows, or to the reason why not."""

from collections.abc import Callable
from dataclasses import replace

from incoming_pipeline.delivery.changed_settings import protection
from incoming_pipeline.delivery.claims.findings import Read, Unwrapped
from incoming_pipeline.delivery.erasing import apply_erasures
from incoming_pipeline.delivery.readiness import require_no_repair
from incoming_pipeline.delivery.references.lookups import Tables
from incoming_pipeline.delivery.restores.forgotten_rows import take_over_rows
from incoming_pipeline.delivery.rows.staging import (
    Target,
    as_first_judged,
    parts_of,
    require_loadable,
    source_of,
    stage_set,
    target_of,
)
from incoming_pipeline.delivery.rows.wrapping import check_wrapping
from incoming_pipeline.delivery.rules.decide import (
    decide,
    decide_once_read,
    require_date_and_number,
)
from incoming_pipeline.delivery.rules.decision import File
from incoming_pipeline.delivery.rules.history import History, history_of, loaded_set_of
from incoming_pipeline.delivery.rules.notices import earlier_files, notices_of
from incoming_pipeline.delivery.steps.claim import add_to_set
from incoming_pipeline.delivery.steps.overlap import Overlap, RowStream
from incoming_pipeline.delivery.steps.transaction import commit
from incoming_pipeline.delivery.work import Work, still_written
from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.validation import streams

FIRST_REJECTS = 20


def validate(work: Work, on_progress: Callable[[float], None], overlap: Overlap | None) -> None:
    """The validate step. With an `overlap`, a large file may start to load while it is read."""
    require_no_repair(work.group, work.database, is_recovered=work.claim.is_recovered)
    apply_erasures(work)
    _note_protection(work)
    if work.claim.is_batch and not work.claim.is_recovered:
        return _confirm_batch(work)
    for feed, delivery, _ in work.files():
        require_date_and_number(feed, delivery.name)
    try:
        check_wrapping(work)
        _decide(work)
        stage_claim(work, on_progress, overlap)
    except FileFault:
        # Half a file looks like a bad file, and must not be set aside as one.
        work.require_unchanged()
        raise


def _note_protection(work: Work) -> None:
    is_recovered, ledger = work.claim.is_recovered, work.database.ledger
    for feed in work.group.feeds:
        found = protection.for_a_delivery(feed, ledger, is_recovered=is_recovered)
        for delivery in (each for each in work.claim.deliveries if each.feed == feed.name):
            delivery.protection = found


def _decide(work: Work) -> None:
    claim, group, ledger = work.claim, work.group, work.database.ledger
    # `recover` goes by the manifest alone, if the manifest has every file.
    is_known = all(delivery.lost for delivery in claim.deliveries)
    files = [
        File(feed, d, History() if is_known else history_of(feed, d, path, ledger))
        for feed, d, path in work.files()
    ]
    decision = decide(
        group,
        files,
        loaded_set_of(group, claim, ledger),
        forced=claim.forced,
        replacing=claim.replacing,
        is_recovered=claim.is_recovered,
    )
    for file, verdict in zip(files, decision.verdicts, strict=True):
        file.delivery.verdict = verdict
    for entry in decision.from_archive:
        add_to_set(work, entry)


def _confirm_batch(work: Work) -> None:
    """A batch was validated in Input. Accept those results if the bytes are still the same."""
    [feed] = work.group.feeds
    for delivery in work.claim.deliveries:
        delivery.unwrapped = Unwrapped(feed.format.member, feed.format.compression)
        digest, work.staged[delivery.id] = work.read_ahead[delivery.id]
        if digest != delivery.sha256:
            raise still_written(delivery)
    work.columns = {feed.name: target_of(feed, work.database).columns}
    _take_results(work, {feed.name: earlier_files(feed, work.database.ledger)})


def needs_rows(work: Work) -> bool:
    return any(d.outcome == "loaded" and not feed.handler for feed, d, _ in work.files())


def stage_claim(
    work: Work,
    on_progress: Callable[[float], None] = lambda share: None,
    overlap: Overlap | None = None,
) -> None:
    """Validate the files into typed rows. The rows wait on disk, unless `overlap` loads them."""
    if not needs_rows(work):
        return
    work.folders.clear_work()
    feeds = {feed.name: feed for feed, _, _ in work.files()}
    targets = {name: target_of(feed, work.database) for name, feed in feeds.items()}
    sources = [
        source_of(targets[feed.name], work.claim.entry(delivery), path, work.scratch_of(delivery))
        for feed, delivery, path in work.files()
    ]
    work.columns = {source.target.feed.name: source.target.columns for source in sources}
    earlier = {feed.name: earlier_files(feed, work.database.ledger) for feed in work.group.feeds}
    if work.claim.is_recovered:
        sources = [
            as_first_judged(source, delivery.archive_name)
            for source, (_, delivery, _) in zip(sources, work.files(), strict=True)
        ]
    replaced = [id for delivery in work.claim.deliveries for id in delivery.verdict.replaces]
    tables = Tables(work.group, work.connection.borrowed, replaced)
    stream = _start_load(work, sources[0].target, tables, overlap) if overlap else None
    if work.is_large or any(feed.transform or feed.checks for feed in work.group.feeds):
        work.connection.release()
    staged = stage_set(work.group, sources, tables, on_progress, stream.put if stream else None)
    work.staged = {d.id: rows for (_, d, _), rows in zip(work.files(), staged, strict=True)}
    _take_results(work, earlier)
    require_loadable(sources, staged)
    for feed, delivery, _ in work.files():
        delivery.verdict = decide_once_read(feed, delivery, forced=work.claim.forced)
        if work.claim.is_recovered and not (delivery.lost or work.claim.rows_are_there):
            take_over_rows(work, feed, delivery, forced=work.claim.forced)


def _start_load(work: Work, target: Target, tables: Tables, overlap: Overlap) -> RowStream | None:
    """Start loading a large file while it is validated, if a rollback would leave no trace."""
    feed, database, delivery = target.feed, work.database, work.claim.deliveries[0]
    if (
        work.is_large
        and not work.group.is_declared
        and streams(feed)
        and not (feed.before_sql or feed.approve)
        and not (feed.hung_on and target.erased)
        and not (delivery.verdict.replaces or work.claim.is_recovered)
        and (all(each.exists for each in target.table.each) or database.sql.rolls_back_ddl)
        # While others queue for a DuckDB file, they get it during the validation.
        and not database.is_awaited()
        # The load takes the connection, so `references` must be answered from memory.
        and tables.read_all(feed)
    ):
        for name in feed.table_names:
            work.database.sql.create_schema(name)
        return overlap.start_load(work, lambda rows: commit(work, {delivery.id: rows}))
    return None


def _take_results(work: Work, earlier: dict[str, list[Read]]) -> None:
    """Copy counts and notices into the deliveries.

    `earlier` has what was found in each feed's latest deliveries, newest first.
    """
    for feed, delivery, _ in work.files():
        staged = work.staged[delivery.id]
        if staged.counts.rejected:
            work.first_rejects[delivery.id] = next(staged.rejects()).head(FIRST_REJECTS).to_dicts()
        if delivery.outcome == "loaded":
            read = Read(staged.counts, staged.header or None, feed.table_name, filled=staged.filled)
            notices = (*notices_of(feed, read, earlier[feed.name]), *staged.notices)
            delivery.read = replace(read, notices=notices, parts=parts_of(feed, staged))
            earlier[feed.name].insert(0, read)
    if any(delivery.notices for delivery in work.claim.deliveries):
        # Saved now, so that the notices are still announced after an interruption.
        work.save()
