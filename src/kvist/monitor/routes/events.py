"""The route that streams server-sent events, which keep the page up to date."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress

import msgspec
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from kvist.errors import KvistError
from kvist.monitor.api import ApiCall
from kvist.monitor.backend import Backend, Row
from kvist.monitor.entries import entry_previews
from kvist.monitor.lists import Pages
from kvist.stores.ids import checked_id
from kvist.threads import in_thread

_BATCH = 1000
_REST_SECONDS = 0.05
_LIST_SECONDS, _LIST_SHARE = 0.3, 4  # between looks at the store: this long, or so many looks' time
_POLL_SECONDS = 2.0  # a driver that dies writes nothing, so only polling notices it


class _Feed:
    """Tracks what one client has been sent. `has_more` means: poll again without waiting."""

    def __init__(self, backend: Backend, session: str, after: int, *, is_quick: bool) -> None:
        self.has_more = False
        self._backend, self._id, self._after = backend, session, after
        self._is_quick = is_quick
        self._session: Row | None = None
        self._seen: object = None
        self._next_look = 0.0

    def pending_events(self) -> bytes:
        self.has_more = False
        return b"".join([*self._session_events(), *self._store_events()])

    def _session_events(self) -> Iterator[bytes]:
        if not self._id:
            return
        store = self._backend.store
        record = store.find(self._id)  # a store error ends the stream, and the client reconnects
        try:
            if not record or (self._session and self._session["created"] != record.created):
                raise KvistError(f"session {self._id!r} has been removed")
            if self._after < record.length:
                until = min(self._after + _BATCH, record.length)
                yield _event("entries", entry_previews(store, self._id, self._after, until), until)
                self._after, self.has_more = until, until < record.length
            if (session := self._backend.describe(record)) != self._session:
                self._session = session
                yield _event("session", session)
        except KvistError as error:
            self._id = ""
            yield _event("gone", {"error": str(error)})

    def _store_events(self) -> Iterator[bytes]:
        backend = self._backend
        if (started := time.monotonic()) < self._next_look:
            self.has_more = True
            return
        pages = Pages(backend.store, backend.index, is_exact=not self._is_quick)
        # A driver that dies changes a row with no write.
        if (seen := (backend.changes.latest, pages.unsure_rows())) != self._seen:
            self._seen = seen
            count, is_cut = pages.question_count()
            yield _event("store", {"questions": count} | ({"is_cut": True} if is_cut else {}))
        self._next_look = started + max(_LIST_SECONDS, (time.monotonic() - started) * _LIST_SHARE)


async def events(request: Request) -> Response:
    call = ApiCall(request)
    session = call.text("session") and checked_id(call.text("session"))
    last = request.headers.get("last-event-id", "")
    after = int(last) if last.isascii() and last.isdigit() and len(last) < 12 else None
    after = call.number("after", 0) if after is None else after
    feed = _Feed(call.backend, session, after, is_quick=call.flag("quick"))
    headers = {"X-Accel-Buffering": "no"}
    return StreamingResponse(_stream(call.backend, feed), 200, headers, "text/event-stream")


async def _stream(backend: Backend, feed: _Feed) -> AsyncIterator[bytes]:
    with backend.changes.subscription() as changed, suppress(KvistError):
        while not backend.closing.is_set():
            changed.clear()
            yield (await in_thread(feed.pending_events) or b":\n\n")  # or a keep-alive comment
            await asyncio.sleep(_REST_SECONDS)
            if not feed.has_more:
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), _POLL_SECONDS)


def _event(name: str, data: object, id: int | None = None) -> bytes:
    head = f"event: {name}\n" + ("" if id is None else f"id: {id}\n")
    return head.encode() + b"data: " + msgspec.json.encode(data) + b"\n\n"


ROUTES = [Route("/api/events", events)]
