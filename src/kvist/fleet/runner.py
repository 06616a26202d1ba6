"""Runs the sessions that Temporal gives this worker.

They run on an event loop of their own. If a tool or the database blocks that loop, the worker's
heartbeats go on, and Temporal does not take it for dead.
"""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress

from kvist.engine.driver import DriverOptions
from kvist.errors import KvistError, SessionBusyError, StoreError, Terminated, describe
from kvist.sessions.hosting import Mender
from kvist.sessions.session import Session
from kvist.stores.protocol import SessionRecord, Store
from kvist.stores.schedule import schedule_of
from kvist.threads import background_loop, in_thread

_BUSY_SECONDS = 0.2
_RETRY_SECONDS = 30.0


class SessionRunner:
    """Drives up to `concurrency` sessions at once. `load` also counts those that wait a turn."""

    def __init__(
        self,
        store: Store,
        open: Callable[[str], Session],
        queue: str,
        options: DriverOptions,
        concurrency: int,
        grace: float,
        warn: Callable[[str], None],
    ) -> None:
        self._store, self._open, self._options, self._warn = store, open, options, warn
        self._schedule, self._queue, self._grace = schedule_of(store), queue, grace
        self._loop = background_loop("kvist-sessions")
        self._slots = asyncio.Semaphore(concurrency)
        self._drives: set[asyncio.Task[None]] = set()
        self._is_stopping = False

    @property
    def load(self) -> int:
        return len(self._drives)

    def start(self, sessions: Sequence[str], *, taking_over: bool) -> "Future[None]":
        """Drive the sessions. `taking_over` says that an earlier worker failed to finish them."""
        return asyncio.run_coroutine_threadsafe(self._serve_all(sessions, taking_over), self._loop)

    async def renew_leases_if_blocked(self, sessions: Sequence[str]) -> None:
        """Drivers renew their own leases, unless their loop is blocked. Call from another loop."""
        probe = asyncio.run_coroutine_threadsafe(asyncio.sleep(0), self._loop)
        answered, _ = await asyncio.wait(
            [asyncio.wrap_future(probe)], timeout=self._options.lease / 8
        )
        if not answered:
            with suppress(StoreError):
                await in_thread(self._schedule.prolong, sessions, self._options.lease)

    def stop(self) -> "Future[None]":
        """Start no further effect, let running tools finish, and make the sessions due again."""
        return asyncio.run_coroutine_threadsafe(self._stop(), self._loop)

    async def _serve_all(self, sessions: Sequence[str], taking_over: bool) -> None:
        await asyncio.gather(*(self._serve(id, taking_over) for id in sessions))

    async def _serve(self, id: str, taking_over: bool) -> None:
        self._drives.add(drive := asyncio.create_task(self._drive(id, taking_over)))
        if self._is_stopping:
            drive.cancel()
        await asyncio.wait([drive])
        self._drives.remove(drive)
        if drive.cancelled():
            await in_thread(self._schedule.defer, id, 0)
        elif error := drive.exception():
            cause = error if isinstance(error, KvistError) else describe(error)
            self._warn(f"session {id!r} is tried again in {_RETRY_SECONDS:.0f} s: {cause}")
            await in_thread(self._schedule.defer, id, _RETRY_SECONDS)

    async def _drive(self, id: str, taking_over: bool) -> None:
        while not await self._try_drive(id):
            if not taking_over:  # its driver sees new entries, but may not be a worker
                await in_thread(self._schedule.defer, id, self._options.lease)
                return
            await asyncio.sleep(_BUSY_SECONDS)  # the dead worker's lease is about to end

    async def _try_drive(self, id: str) -> bool:
        """Run the session as far as it goes. Return False if someone else is driving it."""
        async with self._slots:
            record = await in_thread(self._store.find, id)
            if not record or record.queue != self._queue:  # removed or moved since it was due
                return True
            if record.driven:
                return False
            try:
                await self._resume(record)
            except SessionBusyError:
                return False
            return True

    async def _resume(self, record: SessionRecord) -> None:
        session = await in_thread(self._open, record.id)
        session._handle.options, runtime = self._options, session.runtime
        session._handle.resources.grace = self._grace
        runtime._model = runtime._model or record.origin.get("model")
        if model := runtime._model or record.origin.get("default_model"):  # the one that compiled
            session.compiler = Mender(str(model))
        state = session._handle.last_seen
        has_work = not state.open_turn.halt if state.open_turn else bool(state.active)
        if has_work or (state.queue and not state.open_turn):  # only a person resumes a halted turn
            await session.aresume()
            state = session._handle.last_seen
        wake_at = min(state.timers.values(), default=None) if state.status == "waiting" else None
        await in_thread(self._schedule.settle, record.id, session._handle.seen_length, wake_at)

    async def _stop(self) -> None:
        self._is_stopping = True
        for drive in self._drives:
            drive.cancel(Terminated())
        while self._drives:
            await asyncio.sleep(0.02)
