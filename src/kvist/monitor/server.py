"""Put the routes and the page together as one web app, and serve it until Ctrl-C."""

import errno
import logging
import mimetypes
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FrameType

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from kvist.errors import KvistError
from kvist.monitor.api import error_reply, reply
from kvist.monitor.backend import Backend
from kvist.monitor.idempotency import KeptReplies
from kvist.monitor.log_cache import sweeping
from kvist.monitor.routes import (
    actions,
    compare,
    compile,
    events,
    files,
    memory,
    new_turn,
    saved,
    sessions,
    stops,
)
from kvist.monitor.security import AccessPolicy, SecurityMiddleware
from kvist.stores.search.sessions import SessionSearch

_PAGE = Path(__file__).parent / "page"
ROUTE_MODULES = sessions, stops, events, actions, new_turn, compile, compare, memory, saved, files


def bound_socket(host: str, port: int) -> socket.socket:
    if not host.strip():  # which to a socket means every address
        raise KvistError("--host is empty; give an address, such as 127.0.0.1")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host.strip("[]"), port), family=family)
    except (OSError, ValueError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise KvistError(f"port {port} is in use; give another with --port, or 0") from None
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise KvistError(f"cannot listen on {host[:100]!r}, port {port}: {cause}") from None
    # Connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = socket.gethostname() if host in ("0.0.0.0", "::") else host
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def serve(
    backend: Backend, access: AccessPolicy, listener: socket.socket, on_ready: Callable[[], None]
) -> None:
    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            on_ready()

        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            backend.runner.stop(terminated=sig == signal.SIGTERM)
            super().handle_exit(sig, frame)

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            backend.closing.set()  # or it would wait for the streams, which never end
            backend.changes.announce()
            await super().shutdown(sockets)

    search = SessionSearch(backend.store)
    config = uvicorn.Config(
        SecurityMiddleware(_web_app(backend, search), access),
        lifespan="off",
        ws="none",
        log_config=None,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=2,
    )
    logging.getLogger("uvicorn.error").addFilter(lambda _: not backend.closing.is_set())
    try:
        with (
            suppress(KeyboardInterrupt),
            backend.store.listen(backend.changes.announce),
            search.indexing(),
            sweeping(backend.store),
        ):
            Server(config).run([listener])
    finally:
        backend.runner.stop(terminated=False).result()


def _web_app(backend: Backend, search: SessionSearch) -> Starlette:
    mimetypes.add_type("text/javascript", ".js")  # some systems say otherwise
    routes = [route for part in ROUTE_MODULES for route in part.ROUTES]
    app = Starlette(
        routes=[*routes, Mount("/page", StaticFiles(directory=_PAGE)), Route("/{_:path}", _page)],
        exception_handlers=dict.fromkeys([KvistError, HTTPException, ClientDisconnect], _failure),
    )
    app.state.replies = KeptReplies()
    app.state.backend, app.state.search = backend, search
    return app


async def _page(request: Request) -> Response:
    if request.scope["path"].startswith("/api/"):
        raise HTTPException(404)
    return FileResponse(_PAGE / "index.html")


async def _failure(request: Request, error: Exception) -> Response:
    if isinstance(error, KvistError):
        return error_reply(error)
    return reply(
        {"error": f"there is no route {request.method} {request.scope['path'][:200]}"}, 404
    )
