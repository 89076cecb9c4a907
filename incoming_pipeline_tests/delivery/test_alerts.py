import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from incoming_pipeline_tests.support.site import COLUMNS, csv


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.told.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.answer)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.told, server.answer = [], 200
        server.url = f"json://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def alerting(site, webhook, **settings):
    return site.configure(alerts=[webhook.url], feeds={"f": {"columns": COLUMNS, **settings}})


def test_a_block_is_told_once_with_its_reason_and_the_next_command(site, webhook):
    alerting(site, webhook).load("a.csv", csv("<b>many</b>"))
    site.run()
    [told] = webhook.told
    assert told["title"] == "incoming: f is blocked"
    assert '"<b>many</b>"' in told["message"]
    assert "incoming retry f" in told["message"]


def test_a_missed_deadline_is_told_once(site, webhook):
    alerting(site, webhook, expect="0 0 1 1 *").run()
    site.run()
    assert [told["title"] for told in webhook.told] == ["incoming: f is overdue"]


def test_each_file_set_aside_is_told_and_a_failing_destination_fails_no_load(site, webhook):
    webhook.answer = 500
    alerting(site, webhook, on_failure="continue").drop("a.csv", csv("one"))
    site.drop("b.csv", csv("two"))
    site.load("c.csv", csv(3))
    assert [told["title"] for told in webhook.told] == ["incoming: f set a file aside"] * 2
    assert site.keys() == [3]
