"""A site's board, running for as long as a test needs it."""

import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection

from incoming_pipeline.board.server import running_board


class Board(ExitStack):
    def __init__(self, site, ui_port=3000):
        super().__init__()
        self.site, self.ui_port, self.port, self.daemon_is_alive = site, ui_port, 0, True

    def start(self):
        """Again on the same port, after `close`."""
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        options = {"ui_port": self.ui_port, "daemon_is_alive": lambda: self.daemon_is_alive}
        self.enter_context(running_board(self.site.root / "feeds.yaml", listener, **options))
        return self

    __enter__ = start

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/"

    def ask(self, path, method="GET", **headers):
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            return response.status, response.read().decode()
