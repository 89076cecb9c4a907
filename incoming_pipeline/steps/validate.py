"""From the claimed bytes to typed rows in Process, or to the reason why not."""

from incoming_pipeline.config import Feed
from incoming_pipeline.model.delivery import Delivery
from incoming_pipeline.model.errors import FileFault, RuleStop
from incoming_pipeline.model.ledger import Counts
from incoming_pipeline.steps import seen
from incoming_pipeline.steps.early import EarlyLoad, can_load_early
from incoming_pipeline.steps.sets import judge_set
from incoming_pipeline.steps.stage import Source, require_loadable, stage, stage_set, target_of
from incoming_pipeline.steps.work import Work
from incoming_pipeline.validation import Staged

FIRST_REJECTS = 20


def validate(work: Work, *, loads_next: bool = False) -> None:
    """`loads_next` says that the load step follows in this process."""
    for feed, delivery, _ in work.members():
        seen.require_date_and_number(feed, delivery.name)
    if work.lane.is_group:
        judge_set(work)
    else:
        ledger = work.link.open().ledger
        seen.judge(work.lane.feeds[0], work.flight.deliveries[0], ledger, forced=work.flight.forced)
    if not has_rows_to_load(work):
        return
    try:
        stage_flight(work, loads_next=loads_next)
    except FileFault:
        # Half a file looks like a bad file, and must not be set aside as one.
        work.require_unchanged()
        raise


def has_rows_to_load(work: Work) -> bool:
    return any(d.outcome == "loaded" and not feed.handler for feed, d, _ in work.members())


def stage_flight(work: Work, *, loads_next: bool = False) -> None:
    database = work.link.open()
    work.folders.clear_work()
    sources = [
        Source(target_of(feed, database), path, delivery.name, work.folders.of[feed.name].work)
        for feed, delivery, path in work.members()
    ]
    work.columns = {source.target.feed.name: source.target.columns for source in sources}
    if loads_next and can_load_early(work, sources[0].target):
        staged = [_stage_into_the_table(work, sources[0])]
    else:
        if work.is_large or any(feed.transform or feed.checks for feed in work.lane.feeds):
            work.link.close()
        staged = stage_set(work.lane, sources, work.on_progress)
    for (feed, delivery, _), member in zip(work.members(), staged, strict=True):
        _take_note(work, feed, delivery, member)
    require_loadable(sources, staged)
    for feed, delivery, _ in work.members():
        _judge_emptiness(feed, delivery, forced=work.flight.forced)


def _stage_into_the_table(work: Work, source: Source) -> Staged:
    early = EarlyLoad(work, source.target)
    staged = stage(source, work.on_progress, on_rows=early.put)
    early.end()
    work.early = early if early.began else None
    return staged


def _take_note(work: Work, feed: Feed, delivery: Delivery, staged: Staged) -> None:
    work.staged[feed.name] = staged
    if staged.counts.rejected:
        work.first_rejects[feed.name] = next(staged.rejects()).head(FIRST_REJECTS).to_dicts()
    delivery.counts = staged.counts if delivery.outcome == "loaded" else Counts()


def _judge_emptiness(feed: Feed, delivery: Delivery, *, forced: bool) -> None:
    if delivery.outcome != "loaded" or delivery.counts.loaded + delivery.counts.rejected:
        return
    policy = feed.on_empty or ("block" if feed.mode == "replace" else "load")
    if policy == "block" and not forced:
        effect = f", so it would empty {feed.table_name}" if feed.mode == "replace" else ""
        raise RuleStop(f"{delivery.name} has no records{effect}. on_empty can be load or skip.")
    if policy == "skip":
        delivery.outcome, delivery.note, delivery.replaces = "skipped", "has no records", []
