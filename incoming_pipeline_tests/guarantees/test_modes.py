"""kill -9 between each two states of a load, in the modes that delete some rows and keep others."""

import pytest

from incoming_pipeline_tests.guarantees.moments import AFTER_COMMIT, COMMIT
from incoming_pipeline_tests.guarantees.trial import Trial, each_moment, killed
from incoming_pipeline_tests.modes.shorthand import (
    CHANGES,
    DATED,
    REPLACE_BY,
    SNAPSHOT,
    lines,
    periods,
    replayed,
    rows,
)

pytestmark = pytest.mark.slow

FILES = {
    "20260101.csv": "op,k,v I,1,1 I,2,2 I,3,3",
    "20260102.csv": "op,k,v U,1,10 D,2,20 U,4,4",
}
BEFORE = [(1, 1), (2, 2), (3, 3)]
MODES = {
    "snapshot": (SNAPSHOT, BEFORE, [(1, 10), (2, 20), (4, 4)]),
    "changes": (CHANGES, BEFORE, [(1, 10), (3, 3), (4, 4)]),
    "replace_by": (REPLACE_BY, BEFORE, [(1, 10), (2, 20), (3, 3), (4, 4)]),
    "history": (
        CHANGES | {"history": True},
        [(1, 1, 1, None), (2, 2, 1, None), (3, 3, 1, None)],
        [(1, 1, 1, 2), (1, 10, 2, None), (2, 2, 1, 2), (3, 3, 1, None), (4, 4, 2, None)],
    ),
}


def prepare(trial, modes):
    """A feed in each of these modes, whose first file has loaded and whose second waits."""
    trial.modes = dict(zip(trial.feeds, modes, strict=True))
    groups = {trial.name: {"feeds": trial.feeds}} if trial.feeds[1:] else {}
    feeds = {feed: MODES[mode][0] for feed, mode in trial.modes.items()}
    trial.configure(defaults=DATED, feeds=feeds, groups=groups)
    for name, text in FILES.items():
        for feed in trial.feeds:
            trial.drop(name, lines(text), feed)
    trial.run_one()


def has_loaded(trial):
    """Every table is as the ledger says: wholly before the second file, or wholly after it."""
    names = ", ".join(f"'{feed}'" for feed in trial.feeds)
    sql = f"SELECT COUNT(*) FROM _incoming_files WHERE status = 'loaded' AND feed IN ({names})"
    sets = {len(trial.feeds): 1, 2 * len(trial.feeds): 2}[trial.query(sql)[0][0]]
    for feed, mode in trial.modes.items():
        assert (periods if mode == "history" else rows)(trial, feed) == MODES[mode][sets]
    return sets == 2


def finish(trial):
    """Gives whether the killed load had committed."""
    committed = has_loaded(trial)
    trial.retry()
    assert (has_loaded(trial), trial.blocked()) == (True, None)
    return committed


@pytest.mark.parametrize("modes", [*([mode] for mode in MODES), [*MODES]], ids="+".join)
def test_a_killed_load_changes_all_or_nothing_and_retry_loads_it_once(
    forks, tmp_path, sqlite_url, modes
):
    trials = each_moment(tmp_path, sqlite_url, "abcd" if modes[1:] else ())
    each = killed(forks, lambda trial: prepare(trial, modes), Trial.run_one, trials)
    assert {finish(trial) for trial in each} == {False, True}


@pytest.mark.parametrize("moment", [COMMIT, AFTER_COMMIT])
def test_on_every_database_the_commit_decides(forks, tmp_path, database_url, moment):
    trial = Trial(tmp_path, database_url, members="abcd")
    prepare(trial, MODES)
    assert forks.kill_at(moment, Trial.run_one, trial)
    assert finish(trial) == (moment == AFTER_COMMIT)
    assert forks.kill_at(moment, replayed, trial)
    assert has_loaded(trial)
