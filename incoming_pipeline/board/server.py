"""The board's four paths, and the thread that serves them."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import uvicorn
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from incoming_pipeline.board.links import DagsterLinks
from incoming_pipeline.board.page import render_page
from incoming_pipeline.board.settings import FollowedSettings
from incoming_pipeline.status.metrics import as_metrics
from incoming_pipeline.status.report import FeedReport, project_report, report_as_json

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
}
_STOP_SECONDS = 2


def board_app(config: Path, ui_port: int, daemon_is_alive: Callable[[], bool]) -> Starlette:
    settings = FollowedSettings(config)

    def is_alive() -> bool:
        # The answer may come from a database of Dagster's, and the board must outlast that.
        with suppress(Exception):
            return daemon_is_alive()
        return False

    def page(request: Request) -> Response:
        project, mistake = settings.now()
        links = DagsterLinks(request.url.hostname or "", ui_port, project.retain_runs)
        html = render_page(project, links, mistake=mistake, daemon_is_alive=is_alive())
        return Response(html, headers=_HEADERS, media_type="text/html")

    def printed(spell: Callable[[list[FeedReport]], str], media_type: str) -> Response:
        project, mistake = settings.now()
        if mistake:
            # `status` fails too, and a monitor must not take the old settings' feeds for all.
            return PlainTextResponse(f"{mistake}\n", 503, _HEADERS)
        return Response(spell(project_report(project)), headers=_HEADERS, media_type=media_type)

    def health(_: Request) -> Response:
        if is_alive():
            return PlainTextResponse("The daemon is alive.\n", 200, _HEADERS)
        return PlainTextResponse("The daemon is not running.\n", 503, _HEADERS)

    routes = [
        Route("/", page),
        Route("/status.json", lambda _: printed(report_as_json, "application/json")),
        Route("/metrics", lambda _: printed(as_metrics, CONTENT_TYPE_PLAIN_0_0_4)),
        Route("/healthz", health),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
    ]
    return Starlette(routes=routes, middleware=[Middleware(GZipMiddleware, compresslevel=1)])


@contextmanager
def running_board(
    config: Path, listener: socket.socket, *, ui_port: int, daemon_is_alive: Callable[[], bool]
) -> Iterator[None]:
    """Serves from a thread until the block ends, and then closes the listener."""
    options = uvicorn.Config(
        board_app(config, ui_port, daemon_is_alive),
        log_config=None,
        log_level="error",
        lifespan="off",
        loop="asyncio",
        ws="none",
        timeout_graceful_shutdown=_STOP_SECONDS,
    )
    server = uvicorn.Server(options)
    thread = threading.Thread(target=server.run, args=([listener],), name="board", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(2 * _STOP_SECONDS)
        listener.close()
