"""Arrivals, faults, kills and commands in any order."""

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
    if missing := re.search(r"--missing (\S+)", trial.state("f").reason or ""):
        skip_missing(trial.project, trial.name, missing[1], "a test")


def number_in(name):
    return int(re.search(r"\d+", name)[0])


class History(RuleBasedStateMachine):
    def __init__(self, forks, folder):
        super().__init__()
        self.forks, self.folder = forks, folder
        self.trial = None
        self.keys = count()

    @initialize(kind=st.sampled_from(list(KINDS)), good=st.booleans(), ending=ENDINGS)
    def start(self, kind, good, ending):
        self.trial = Trial(self.folder, f"sqlite:///{self.folder}/ledger.sqlite", **KINDS[kind])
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
        before, ledger = self.trial.state("f"), self.trial.check()
        self.attempt(Trial.run, ending)
        if before.blocked:
            assert self.trial.check() == ledger
        elif not before.claim:
            self.trial.check_stopped()

    @rule(command=st.sampled_from([Trial.retry, Trial.skip, give_up_waiting]), ending=ENDINGS)
    def recover(self, command, ending):
        self.attempt(command, ending)

    @rule(ending=ENDINGS)
    def retry_with(self, ending):
        content, path = csv(next(self.keys)), self.folder / "fixed.csv"
        path.write_text(content)
        self.attempt(partial(Trial.unblock, corrected=path), ending)
        if self.trial.holds(content):
            self.trial.expect(content)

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

    def teardown(self):
        """Typing what `status` says leads, from any state, to an idle feed."""
        if not self.trial:
            return
        tried = []
        while reason := self.trial.state("f").reason:
            assert len(tried) < 60, reason
            offered = re.findall(r"incoming (run f|retry f$|skip f --\w+)", reason, re.MULTILINE)
            assert offered, reason
            tried.append(reason)
            try:
                WAYS_OUT[offered[min(tried.count(reason), len(offered)) - 1]](self.trial)
            except IncomingError as refusal:
                assert "incoming " in str(refusal)
            self.the_promises_hold()
        self.trial.check_finished()


WAYS_OUT = {
    "run f": Trial.run,
    "retry f": Trial.retry,
    "skip f --reason": Trial.skip,
    "skip f --missing": give_up_waiting,
}


def test_any_history_keeps_the_promises_and_has_a_way_out(forks, tmp_path):
    folders = (tmp_path / str(number) for number in count())
    run_state_machine_as_test(
        lambda: History(forks, next(folders)),
        settings=settings(
            max_examples=30,
            stateful_step_count=12,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
