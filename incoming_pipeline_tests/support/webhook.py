"""A webhook on loopback, which keeps what it is told."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        told = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.told.append(told)
        self.server.before_answering()
        self.send_response(self.server.answer)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def listening():
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.told, server.answer, server.before_answering = [], 200, lambda: None
        server.url = f"json://127.0.0.1:{server.server_port}/hook"
        server.titles = lambda: [told["title"].removeprefix("incoming: ") for told in server.told]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
