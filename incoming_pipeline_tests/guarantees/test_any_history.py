"""Arrivals, faults, kills, restores, renames and commands in any order."""

import errno
import re
import shutil
from contextlib import suppress
from functools import partial
from itertools import count, product

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from incoming_pipeline.commands.replay import replay
from incoming_pipeline.commands.skip_missing import skip_missing
from incoming_pipeline.commands.undo import undo
from incoming_pipeline.model.errors import IncomingError
from incoming_pipeline_tests.guarantees.moments import trap
from incoming_pipeline_tests.guarantees.trial import Trial
from incoming_pipeline_tests.support.site import csv

pytestmark = pytest.mark.slow

KINDS = {
    "append": {},
    "replace": {"mode": "replace", "max_rejected": 1},
    "continue": {"on_failure": "continue"},
    "group": {"members": "ab", "date_in_name": "%Y%m%d"},
}
# Sampled, since `integers` favours the small ones, before which nothing has happened.
ENDINGS = st.sampled_from([*product(["kill", "fault", "finish"], range(1, 17))])


def perform(command, trial):
    """A command may be refused, or meet a fault. Anything else that it raises is a bug."""
    with suppress(IncomingError, OSError):
        command(trial)


def fault():
    raise OSError(errno.EIO, "Input/output error")


def rewind(file, trial):
    if trial.project.feeds[trial.feeds[0]].mode == "append":
        undo(trial.project, trial.name, file, lambda plan: None)
    else:
        replay(trial.project, trial.name, lambda plan: None, without=file)


def replay_all(trial):
    replay(trial.project, trial.name, lambda plan: None)


def give_up_waiting(trial):
    if missing := re.search(r"--missing (\S+)", trial.state(trial.name).reason or ""):
        skip_missing(trial.project, trial.name, missing[1], "a test")


def number_in(name):
    return int(re.search(r"\d+", name)[0])


class History(RuleBasedStateMachine):
    def __init__(self, forks, folder, url):
        super().__init__()
        self.forks, self.folder, self.url = forks, folder, url
        self.trial = self.neighbour = self.backed_up = self.fixed = self.stopped_at = None
        self.was_restored = False
        self.keys = count()

    @initialize(kind=st.sampled_from(list(KINDS)), good=st.booleans(), ending=ENDINGS)
    def start(self, kind, good, ending):
        self.trial = Trial(self.folder, self.url, **KINDS[kind])
        self.kind = kind
        self.members = range(len(self.trial.feeds))
        # Names pass from 9 to 10 and change their case, so only the natural order is right.
        self.numbers = [count(20260101 if kind == "group" else 9) for _ in self.members]
        self.latest = {}
        self.files_arrive(good=good, whole_set=True)
        self.files_arrive(good=True, whole_set=True)
        self.run(ending)

    def attempt(self, command, ending):
        how, moment = ending
        if how == "kill":
            self.forks.kill_at(moment, perform, command, self.trial)
            return
        with trap(moment if how == "fault" else None, fault):
            perform(command, self.trial)

    @rule(good=st.booleans(), whole_set=st.booleans())
    def files_arrive(self, good, whole_set):
        for member in self.members if whole_set else [0]:
            number = next(self.numbers[member])
            content = csv(next(self.keys), next(self.keys) if good or member else "1.5")
            self.latest[member] = f"{'aA'[number % 2]}{number}.csv", content
            self.trial.send(*self.latest[member], member)

    @rule()
    def the_latest_file_comes_again(self):
        self.trial.send(*self.latest[0])

    @rule(ending=ENDINGS)
    def run(self, ending):
        before, ledger = self.trial.state(self.trial.name), self.trial.check()
        self.attempt(Trial.run, ending)
        if before.blocked:
            assert self.trial.check() == ledger
        elif not before.claim:
            self.trial.check_stopped()

    @rule(
        command=st.sampled_from([Trial.retry, Trial.skip, give_up_waiting, Trial.recover]),
        ending=ENDINGS,
    )
    def repair(self, command, ending):
        self.note_where_it_stands()
        self.attempt(command, ending)

    @rule(ending=ENDINGS)
    def retry_with(self, ending):
        content, path = csv(next(self.keys)), self.folder / "fixed.csv"
        path.write_text(content)
        self.attempt(partial(Trial.unblock, corrected=path), ending)
        self.fixed = None
        if self.trial.holds(content):
            self.trial.expect(content)
            self.fixed = path, self.trial.state(self.trial.name).claim.deliveries[0].id

    def note_where_it_stands(self):
        if claim := self.trial.state(self.trial.name).claim:
            self.stopped_at = claim.deliveries[0].id

    @rule()
    def an_earlier_repair_is_typed_again(self):
        trial, claim = self.trial, self.trial.state(self.trial.name).claim
        ledger, files = trial.check(), (trial.files("Process"), trial.files("Error"))
        if not claim or self.was_restored:
            return
        if self.stopped_at not in (None, claim.deliveries[0].id):
            perform(partial(Trial.skip, delivery=str(self.stopped_at)), trial)
        if self.fixed and self.fixed[1] != claim.deliveries[0].id:
            perform(
                partial(Trial.retry, corrected=self.fixed[0], delivery=str(self.fixed[1])), trial
            )
        assert (trial.check(), (trial.files("Process"), trial.files("Error"))) == (ledger, files)

    @rule()
    def the_database_is_backed_up_or_restored(self):
        tables = self.trial.tables.values()
        if self.backed_up:
            self.trial.restore(*tables)
            self.was_restored, self.backed_up = True, False
        elif any(status == "loaded" for _, status in self.trial.check()):
            self.trial.back_up(*tables)
            self.backed_up = True

    @precondition(lambda self: self.kind != "group")
    @rule()
    def the_feed_is_renamed(self):
        self.trial.rename("g" if self.trial.name == "f" else "f")

    @precondition(lambda self: self.kind in ("append", "continue"))
    @rule()
    def another_feed_appends_to_the_table(self):
        if not self.neighbour:
            self.neighbour = Trial(self.folder, self.url, "n")
            self.neighbour.tables = {"n": "f"}
            self.neighbour.set()
        self.neighbour.recover()
        self.neighbour.send(f"a{(key := next(self.keys))}.csv", csv(key))
        self.neighbour.run()
        self.neighbour.check_finished()

    @rule(only_one=st.booleans(), ending=ENDINGS)
    def undo_or_replay(self, only_one, ending):
        loaded = [name for name, status in self.trial.check() if status == "loaded"]
        self.attempt(partial(rewind, loaded[-1]) if loaded and only_one else replay_all, ending)

    @rule(state=st.booleans())
    def somebody_deletes(self, state):
        for member in self.members:
            if state:
                shutil.rmtree(self.trial.path(".state", member), ignore_errors=True)
            else:
                self.trial.path("BLOCKED", member).unlink(missing_ok=True)

    @invariant()
    def the_promises_hold(self):
        loaded = [number_in(name) for name, status in self.trial.check() if status == "loaded"]
        assert loaded == sorted(loaded)
        if self.neighbour:
            self.neighbour.check()

    def teardown(self):
        """Typing what `status` says leads, from any state, to an idle feed."""
        if not self.trial:
            return
        tried = []
        if self.was_restored:
            perform(Trial.recover, self.trial)
        while reason := self.trial.state(self.trial.name).reason:
            assert len(tried) < 60, reason
            advice = reason.replace(" g", " f")
            offered = re.findall(r"incoming (run f|retry f$|recover f|skip f --\w+)", advice, re.M)
            assert offered, reason
            tried.append(reason)
            try:
                WAYS_OUT[offered[min(tried.count(reason), len(offered)) - 1]](self.trial)
            except IncomingError as refusal:
                assert "incoming " in str(refusal)
            self.the_promises_hold()
        # A restore may lose the ledger row of a duplicate, whose archive nobody needs.
        self.trial.check_finished(at_rest=not self.was_restored)
        assert self.trial.problems(self.trial.name) == []


WAYS_OUT = {
    "run f": Trial.run,
    "retry f": Trial.retry,
    "recover f": Trial.recover,
    "skip f --reason": Trial.skip,
    "skip f --missing": give_up_waiting,
}


@pytest.mark.parametrize(("kind", "examples"), [("sqlite", 30), ("postgres", 10)])
def test_any_history_keeps_the_promises_and_has_a_way_out(forks, tmp_path, request, kind, examples):
    folders = (tmp_path / str(number) for number in count())

    def history():
        folder = next(folders)
        if kind == "sqlite":
            return History(forks, folder, f"sqlite:///{folder}/ledger.sqlite")
        server = request.getfixturevalue("postgres_server")
        server.start()
        return History(forks, folder, server.new_database())

    run_state_machine_as_test(
        history,
        settings=settings(
            max_examples=examples,
            stateful_step_count=16,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
