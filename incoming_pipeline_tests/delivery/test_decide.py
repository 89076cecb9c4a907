"""Whether a file loads, is passed over, or blocks: a table of cases, with no database."""

from datetime import UTC, datetime

import pytest

from incoming_pipeline.delivery.claims.findings import Hashed, Read, Taken
from incoming_pipeline.delivery.claims.states import Delivery
from incoming_pipeline.delivery.rules.decide import decide, decide_once_read
from incoming_pipeline.delivery.rules.decision import File
from incoming_pipeline.delivery.rules.history import History, LoadedSet
from incoming_pipeline.folders.fetched import FetchNote
from incoming_pipeline.model.errors import IncomingError
from incoming_pipeline.model.ledger import Counts, Entry, Fetched
from incoming_pipeline_tests.support.site import COLUMNS

APPEND = {"pattern": "*.csv"}
DATED = {**APPEND, "date_in_name": "%Y%m%d"}
UPSERT = {**APPEND, "mode": "upsert", "key": ["k"]}
MARCH = {day: datetime(2026, 3, day) for day in (1, 2, 3)}
FETCH_NOTE = FetchNote(
    name="b.csv",
    versions=[Fetched("id", "origin", "version 2", datetime(2026, 3, 2, tzinfo=UTC), "batch")],
    sha256="new",
    size=9,
    modified_ns=0,
    copy_name="0",
)


def earlier(id=1, name="a.csv", status="loaded", feed="f", **facts):
    return Entry(id, feed, name, status, id, **{"sha256": "old", "rows_loaded": 3, **facts})


def arrival(feed="f", sha256="new", **taken):
    taken = Taken("b.csv", "_b.csv.gz", **taken)
    return Delivery(id=9, feed=feed, key="b.csv", taken=taken, hashed=Hashed(sha256=sha256))


def told(deciding):
    """Each file's outcome and the ids that it replaces, or the code that stops them."""
    try:
        verdicts = deciding()
    except IncomingError as stop:
        return stop.problem.code
    return ", ".join(" ".join(map(str, [v.outcome, *v.replaces])) for v in verdicts)


TWIN = earlier(sha256="new")
NAMESAKE = earlier(name="b.csv")
SAME_BYTES, SAME_NAME = History(twins=[TWIN]), History(namesakes=[NAMESAKE])
TWO_NAMESAKES = History(namesakes=[earlier(2, "b.csv"), NAMESAKE])
YESTERDAYS_BYTES = History(twins=[earlier(sha256="new", file_time=MARCH[1])])
TOMORROW_HAS_LOADED = History(later=earlier(file_time=MARCH[3]))
TODAY, FETCHED = {"file_time": MARCH[2]}, {"fetch_note": FETCH_NOTE}

# The feed's settings, the file, its history, its fate, and its fate under `retry --force`.
CASES = {
    "new": (APPEND, {}, History(), "loaded", "loaded"),
    "same bytes": (APPEND, {}, SAME_BYTES, "duplicate", "duplicate"),
    "same bytes, to load": ({"on_duplicate": "load"}, {}, SAME_BYTES, "loaded", "loaded"),
    "same bytes, to block": ({"on_duplicate": "block"}, {}, SAME_BYTES, "duplicate-file", "loaded"),
    "same bytes, with no records": (
        *(APPEND, {}, History(twins=[earlier(sha256="new", rows_loaded=0)])),
        *("loaded", "loaded"),
    ),
    "same bytes, in another table": (
        *(APPEND, {}, History(twins=[earlier(sha256="new", table_name="other")])),
        *("duplicate-file", "loaded"),
    ),
    "the latest upsert's bytes": (
        *(UPSERT, {}, History(twins=[TWIN], latest=TWIN)),
        *("duplicate", "duplicate"),
    ),
    "an older upsert's bytes": (
        *(UPSERT, {}, History(twins=[TWIN], latest=earlier(2))),
        *("would-roll-back", "loaded"),
    ),
    "yesterday's bytes": (DATED, TODAY, YESTERDAYS_BYTES, "repeated-bytes", "loaded"),
    "yesterday's bytes, to load": (
        *(DATED | {"on_repeat": "load"}, TODAY, YESTERDAYS_BYTES),
        *("loaded", "loaded"),
    ),
    "yesterday's bytes, to skip": (
        *(DATED | {"on_repeat": "skip"}, TODAY, YESTERDAYS_BYTES),
        *("duplicate", "duplicate"),
    ),
    "yesterday's bytes, in upsert": (DATED | UPSERT, TODAY, YESTERDAYS_BYTES, "loaded", "loaded"),
    "same name": (APPEND, {}, SAME_NAME, "same-name", "loaded"),
    "the feed's only name": ({"pattern": "b.csv"}, {}, SAME_NAME, "loaded", "loaded"),
    "same name, in upsert": (UPSERT, {}, SAME_NAME, "loaded", "loaded"),
    "same name, to skip": ({"on_same_name": "skip"}, {}, SAME_NAME, "skipped", "skipped"),
    "same name, to replace": ({"on_same_name": "replace"}, {}, SAME_NAME, "loaded 1", "loaded 1"),
    "two namesakes, to replace": (
        *({"on_same_name": "replace"}, {}, TWO_NAMESAKES),
        *("loaded 2 1", "loaded 2 1"),
    ),
    "two namesakes, to replace in upsert": (
        *(UPSERT | {"on_same_name": "replace"}, {}, TWO_NAMESAKES),
        *("same-name", "loaded"),
    ),
    "late": (DATED | UPSERT, TODAY, TOMORROW_HAS_LOADED, "would-roll-back", "loaded"),
    "late, for a history": (
        *(DATED | UPSERT | {"history": True}, TODAY, TOMORROW_HAS_LOADED),
        *("before-end-of-history", "before-end-of-history"),
    ),
    "fetched, and grown": (
        *({"pattern": "b.csv"}, FETCHED, History(namesakes=[NAMESAKE], beginning=NAMESAKE)),
        *("file-has-grown", "loaded"),
    ),
    "fetched, and undone before": (
        *(APPEND, FETCHED, History(versions=[earlier(status="undone", sha256="new")])),
        *("skipped", "loaded"),
    ),
    "fetched once more": (
        *(APPEND, FETCHED, History(versions=[earlier(sha256="new", origin_version="version 2")])),
        *("duplicate", "duplicate"),
    ),
}


def fate(site, settings, taken, history, **answer):
    group = site.feed(**settings).project.group_of("f")
    file = File(group.feeds[0], arrival(**taken), history)
    return told(lambda: decide(group, [file], LoadedSet(), **answer).verdicts)


@pytest.mark.parametrize("case", CASES)
def test_a_files_fate(site, case):
    *given, unasked, forced = CASES[case]
    assert (fate(site, *given), fate(site, *given, forced=True)) == (unasked, forced)


@pytest.mark.parametrize("settings", [APPEND, UPSERT, UPSERT | {"history": True}])
def test_a_person_can_have_it_replace_its_latest_namesake(site, settings):
    assert fate(site, settings, {}, TWO_NAMESAKES, replacing=True) == "loaded 2"


@pytest.mark.parametrize(
    ("sent", "loaded", "pruned", "unasked", "replacing"),
    [
        ({"f": "new", "g": "new"}, "", (), "loaded, loaded", "loaded, loaded"),
        ({"f": "new"}, "", (), "incomplete-set", "incomplete-set"),
        ({"f": "old"}, "fg", (), "duplicate", "duplicate"),
        ({"f": "new"}, "fg", (), "corrected-set", "loaded 1"),
        ({"f": "new", "g": "old"}, "fg", (1, 2), "corrected-set", "loaded 1, loaded 2"),
        ({"f": "new"}, "fg", (2,), "set-was-pruned", "set-was-pruned"),
    ],
)
def test_a_sets_fate(site, sent, loaded, pruned, unasked, replacing):
    feeds = {name: {"columns": COLUMNS, **DATED} for name in "fg"}
    group = site.configure(feeds=feeds, groups={"day": {"feeds": ["f", "g"]}}).project.group_of("f")
    files = [File(group.feed(n), arrival(n, sha, **TODAY), History()) for n, sha in sent.items()]
    entries = {name: earlier(id, feed=name) for id, name in enumerate(loaded, 1)}
    before = LoadedSet(entries, frozenset(pruned))
    assert told(lambda: decide(group, files, before).verdicts) == unasked
    assert told(lambda: decide(group, files, before, replacing=True).verdicts) == replacing


@pytest.mark.parametrize(
    ("settings", "counts", "unasked", "forced"),
    [
        ({}, Counts(), "loaded", "loaded"),
        ({"on_empty": "skip"}, Counts(), "skipped", "skipped"),
        ({"on_empty": "block"}, Counts(), "empty-file", "loaded"),
        ({"mode": "replace"}, Counts(), "empty-file", "loaded"),
        ({"mode": "replace"}, Counts(rejected=1), "loaded", "loaded"),
    ],
)
def test_the_fate_of_a_file_with_no_rows(site, settings, counts, unasked, forced):
    feed, delivery = site.feed(**settings).project.feeds["f"], arrival()
    delivery.read = Read(counts)
    assert told(lambda: [decide_once_read(feed, delivery, forced=False)]) == unasked
    assert told(lambda: [decide_once_read(feed, delivery, forced=True)]) == forced
