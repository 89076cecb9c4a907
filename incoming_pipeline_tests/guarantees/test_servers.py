"""Database servers that stop, lines that are cut, and locks that do not lock."""

import threading
from contextlib import contextmanager, suppress

import pytest

from incoming_pipeline.folders import lock
from incoming_pipeline.model.errors import DatabaseUnreachable, IncomingError
from incoming_pipeline_tests.guarantees.moments import COMMIT, trap
from incoming_pipeline_tests.guarantees.proxy import Proxy
from incoming_pipeline_tests.guarantees.trial import Trial, disturbed, each_moment
from incoming_pipeline_tests.support.site import csv

pytestmark = pytest.mark.slow

BOTH_LOADED = [("a1.csv", "loaded"), ("a2.csv", "loaded")]


@pytest.fixture(params=["postgres", "mariadb"])
def server(request):
    server = request.getfixturevalue(f"{request.param}_server")
    server.start()
    yield server
    server.start()


def send_two(trial):
    trial.send("a1.csv", csv(1, 2))
    trial.send("a2.csv", csv(3))
    return trial


def test_a_server_that_dies_in_mid_load_blocks_the_feed_until_retry(server, tmp_path):
    trial = send_two(Trial(tmp_path, server.new_database(), on_failure="continue"))
    with trap(COMMIT, server.kill):
        trial.run()
    with pytest.raises(DatabaseUnreachable):
        trial.retry()
    server.start()
    assert "incoming retry f" in trial.check_stopped()
    assert trial.check() == []
    trial.retry()
    assert trial.check_finished() == BOTH_LOADED


def test_a_server_that_is_down_before_the_claim_blocks_nothing(server, tmp_path):
    trial = send_two(Trial(tmp_path, server.new_database()))
    server.stop()
    [error] = trial.run().errors
    assert isinstance(error, DatabaseUnreachable)
    assert (trial.blocked(), trial.files("Input")) == (None, ["a1.csv", "a2.csv"])
    server.start()
    trial.run()
    assert trial.check_finished() == BOTH_LOADED


@pytest.mark.parametrize(("lost", "status"), [("request", "failed"), ("answer", "loaded")])
def test_a_line_cut_at_the_commit_blocks_and_the_ledger_settles_it(server, tmp_path, lost, status):
    with Proxy(server.port) as proxy:
        trial = send_two(Trial(tmp_path, proxy.in_place_of(server.new_database())))
        with trap(COMMIT, lambda: proxy.cut_at_next(lost)):
            trial.run()
        assert trial.check_stopped()
        assert trial.check() == [("a1.csv", status)]
        trial.retry()
        assert trial.check_finished() == BOTH_LOADED


@contextmanager
def no_lock(path, wait=True):
    yield False


def test_with_useless_file_locks_the_ledger_alone_stops_a_double_load(
    server, tmp_path, monkeypatch
):
    monkeypatch.setattr(lock, "hold", no_lock)
    monkeypatch.setattr(lock, "is_held", no_lock)
    rivals = []

    def retry_from_another_machine(trial):
        def retry():
            with suppress(IncomingError, OSError):
                trial.retry()

        rivals.append(threading.Thread(target=retry))
        rivals[-1].start()
        # It may be waiting for the first runner's transaction.
        rivals[-1].join(1)

    # Or the rule for duplicates would stop it too.
    trials = each_moment(tmp_path, server.new_database(), on_duplicate="load")
    for trial in disturbed(lambda t: t.send("a1.csv", csv(1)), retry_from_another_machine, trials):
        rivals[-1].join()
        trial.check()
        trial.retry()
        if trial.blocked():
            trial.skip()
        assert trial.check_finished().count(("a1.csv", "loaded")) == 1
