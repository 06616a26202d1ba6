"""What every route handler uses: the request wrapper, the route maker and the error replies."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import unquote

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from kvist.errors import KvistError, ProgramError, SessionBusyError, StoreError, nearest
from kvist.stores.ids import new_id
from kvist.stores.lists import likely_ids
from kvist.stores.protocol import SessionRecord, Store
from kvist.threads import in_thread
from kvist.values import storable_text

if TYPE_CHECKING:
    from kvist.monitor.backend import Backend

_MAX_BODY_BYTES = 1_000_000
_T = TypeVar("_T")


class HTTPError(KvistError):
    """An error with its own HTTP status. Other errors get theirs from `error_reply`."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Body(msgspec.Struct, forbid_unknown_fields=True):
    """The base class of request bodies. An unknown field is an error."""


@dataclass
class ApiCall:
    """One API request, with checked access to its path, query and body."""

    request: Request
    content: bytes = b""

    @property
    def backend(self) -> "Backend":
        backend: Backend = self.request.app.state.backend
        return backend

    @property
    def store(self) -> Store:
        return self.backend.store

    @property
    def key(self) -> str:
        """The `Idempotency-Key` of a `POST`, or nothing."""
        is_post = self.request.method == "POST"
        return self.request.headers.get("idempotency-key", "") if is_post else ""

    @property
    def digest(self) -> str:
        """The same for each repeat of the request, and different for any other."""
        head = f"{self.key}\n{self.request.scope['path']}\n".encode()
        return hashlib.sha256(head + self.content).hexdigest()

    def new_id(self) -> str:
        """An id for the session that the request makes.

        With a key it is the same for each repeat, which so finds that session after a restart too.
        """
        return self.digest[:12] if self.key else new_id()

    def part(self, name: str) -> str:
        """Return a path parameter.

        A browser would drop the ids `.` and `..` from a URL, so the page adds a tab to them.
        """
        return unquote(self.request.path_params[name]).removesuffix("\t")

    def session(self, name: str = "id") -> SessionRecord:
        """Return the session that the path names, or raise a 404."""
        id = self.part(name)
        if id.isprintable() and (record := self.store.find(id)):
            return record
        close = nearest(id, likely_ids(self.store, id))
        hint = f"; did you mean {close!r}?" if close else ""
        raise HTTPError(404, f"there is no session {id[:200]!r}{hint}")

    def text(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    def flag(self, name: str) -> bool:
        return self.text(name) not in ("", "0")

    def number(self, name: str, default: int, most: float = math.inf) -> int:
        if not (text := self.text(name)):
            return default
        if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text) <= most):
            upper = "up" if most == math.inf else f"to {most}"
            raise KvistError(f"{name} is a whole number from 0 {upper}, not {text[:40]!r}")
        return int(text)

    def body(self, shape: type[_T]) -> _T:
        try:
            return msgspec.json.decode(self.content.strip() or b"{}", type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise KvistError(f"the body does not fit: {error}") from None
        except RecursionError:
            raise KvistError("the body is nested too deeply") from None


def route(method: str, path: str, handler: Callable[[ApiCall], object]) -> Route:
    """Make a route. `handler` runs on a thread, and returns a `Response` or JSON data.

    A `POST` that repeats an `Idempotency-Key` gets the first reply, and is not handled again.
    """

    def respond(call: ApiCall) -> Response:
        if not call.key:
            return given if isinstance(given := handler(call), Response) else reply(given)
        replies = call.request.app.state.replies
        kept = replies.once(call.key, call.digest, lambda: msgspec.json.encode(handler(call)))
        return reply(msgspec.Raw(kept))

    async def endpoint(request: Request) -> Response:
        content = await _content(request) if method == "POST" else b""
        return await in_thread(lambda: respond(ApiCall(request, content)))

    return Route(f"/api/{path}", endpoint, methods=[method])


def reply(data: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(data), status, media_type="application/json")


def error_reply(error: KvistError) -> Response:
    data: dict[str, object] = {"error": storable_text(str(error))}
    match error:
        case HTTPError():
            return reply(data, error.status)
        case SessionBusyError():
            return reply(data, 409)
        case StoreError():
            return reply(data, 503)
        case ProgramError():
            data["problems"] = error.problems
    return reply(data, 400)


async def _content(request: Request) -> bytes:
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > _MAX_BODY_BYTES:
            raise HTTPError(413, f"a body has at most {_MAX_BODY_BYTES:,} bytes")
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if content and kind != "application/json":
        raise HTTPError(415, "the body is JSON: send Content-Type: application/json")
    return bytes(content).removeprefix(b"\xef\xbb\xbf")
