"""The stream of server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress

import msgspec
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from kvist.errors import KvistError
from kvist.monitor.backend import Backend
from kvist.monitor.briefs import briefs
from kvist.monitor.calls import Call
from kvist.monitor.listing import Row
from kvist.stores.ids import checked_id
from kvist.threads import in_thread

_BATCH = 1000
_REST_SECONDS = 0.05
_LIST_SECONDS = 0.3
_LOOK_SECONDS = 2.0  # a driver's death is no write, so nothing announces it


class _Feed:
    """What one client has been told. `owes` says that there is more to tell soon."""

    def __init__(self, backend: Backend, session: str, after: int) -> None:
        self.owes = False
        self._backend, self._id, self._after = backend, session, after
        self._session: Row | None = None
        self._rows: list[Row] | None = None
        self._listed = 0.0

    def news(self) -> bytes:
        self.owes = False
        return b"".join([*self._session_news(), *self._store_news()])

    def _session_news(self) -> Iterator[bytes]:
        if not self._id:
            return
        store = self._backend.store
        record = store.find(self._id)  # if the store is away, the client connects again
        try:
            if not record or (self._session and self._session["created"] != record.created):
                raise KvistError(f"session {self._id!r} has been removed")
            if self._after < record.length:
                until = min(self._after + _BATCH, record.length)
                yield _event("entries", briefs(store, self._id, self._after, until), until)
                self._after, self.owes = until, until < record.length
            if (session := self._backend.describe(record)) != self._session:
                self._session = session
                yield _event("session", session)
        except KvistError as error:
            self._id = ""
            yield _event("gone", {"error": str(error)})

    def _store_news(self) -> Iterator[bytes]:
        listing = self._backend.listing
        due = max(self._listed + _LIST_SECONDS, listing.fresh_until)
        if self._rows is not None and time.monotonic() < due:
            self.owes = True
            return
        rows, self._listed = listing.sessions(), time.monotonic()
        if rows != self._rows:
            self._rows = rows
            yield _event("store", {"questions": sum(len(row["asked"]) for row in rows)})


async def events(request: Request) -> Response:
    call = Call(request)
    session = call.text("session") and checked_id(call.text("session"))
    last = request.headers.get("last-event-id", "")
    after = int(last) if last.isascii() and last.isdigit() and len(last) < 12 else None
    feed = _Feed(call.backend, session, call.number("after", 0) if after is None else after)
    headers = {"X-Accel-Buffering": "no"}
    return StreamingResponse(_stream(call.backend, feed), 200, headers, "text/event-stream")


async def _stream(backend: Backend, feed: _Feed) -> AsyncIterator[bytes]:
    with backend.changes.subscription() as changed, suppress(KvistError):
        while not backend.closing.is_set():
            changed.clear()
            yield await in_thread(feed.news) or b":\n\n"  # a comment shows that it is alive
            await asyncio.sleep(_REST_SECONDS)
            if not feed.owes:
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), _LOOK_SECONDS)


def _event(name: str, data: object, id: int | None = None) -> bytes:
    head = f"event: {name}\n" + ("" if id is None else f"id: {id}\n")
    return head.encode() + b"data: " + msgspec.json.encode(data) + b"\n\n"


ROUTES = [Route("/api/events", events)]
