"""Run sessions for the page, on a separate event loop so that no tool can block the server."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeAlias

from kvist.errors import KvistError, SessionBusyError, Terminated, describe
from kvist.history.results import Result
from kvist.monitor.compiles import Drafts
from kvist.sessions.detaching import queue_of
from kvist.sessions.hosting import HostedApp, Mender, model_of
from kvist.sessions.session import Session
from kvist.stores.protocol import SessionRecord
from kvist.threads import background_loop, in_thread
from kvist.values import storable_text

Work: TypeAlias = Callable[[Session], Awaitable[Result]]


class Runner:
    """Starts runs in the background, resumes them after timers, and keeps their last errors.

    It calls `changed` with a session's id when that session has a new `problem`, or joins or leaves
    those whose program it is `mending`. It holds no lease on these, so the store cannot tell.
    """

    def __init__(self, app: HostedApp, changed: Callable[[str], None]) -> None:
        self._app, self._changed = app, changed
        self.mending = Drafts()
        self._problems: dict[str, tuple[int, str]] = {}
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._tasks: dict[asyncio.Task[None], str] = {}
        self._stopping: Future[None] | None = None
        self._loop = background_loop("kvist-runner")

    def start(self, id: str, work: Work, *, timers: bool = True) -> "Future[None]":
        """Start `work` on a session. The future resolves at the run's first entry, end or error.

        With `timers`, a session that stops at a timer is resumed when the timer runs out.
        """
        begun: Future[None] = Future()
        self._loop.call_soon_threadsafe(self._launch, id, work, timers, begun)
        return begun

    def is_running(self, id: str) -> bool:
        return id in list(self._tasks.values())

    def problem(self, record: SessionRecord) -> str | None:
        """Return the error that stopped the session's last run, unless the log has grown since."""
        length, problem = self._problems.get(record.id, (-1, None))
        return problem if length == record.length and not record.driven else None

    def stop(self, *, terminated: bool) -> "Future[None]":
        """Stop all runs, as SIGTERM or else Ctrl-C does at the command line."""
        self._stopping = self._stopping or asyncio.run_coroutine_threadsafe(
            self._stop_all(Terminated() if terminated else None), self._loop
        )
        return self._stopping

    def _launch(self, id: str, work: Work, timers: bool, begun: "Future[None]") -> None:
        if self._stopping:
            begun.set_exception(KvistError("the monitor is stopping"))
            return
        if timer := self._timers.pop(id, None):
            timer.cancel()
            timers = timers or timer.when() > self._loop.time()  # a step must not end its sleep
        self._problems.pop(id, None)
        task = self._loop.create_task(self._run(id, work, timers, begun))
        self._tasks[task] = id
        task.add_done_callback(self._tasks.pop)

    async def _run(self, id: str, work: Work, timers: bool, begun: "Future[None]") -> None:
        def note_begun(_: object = None) -> None:
            if not begun.done():
                begun.set_result(None)

        try:
            opened = await in_thread(self._app.session, id)
            with opened as session, session.watch(on_entry=note_begun):
                session.compiler = Mender(model_of(session), partial(self._while_mending, id))
                result = await work(session)
        except BaseException as error:
            failure = error if isinstance(error, KvistError) else KvistError(describe(error))
            if not isinstance(error, SessionBusyError | asyncio.CancelledError):
                await in_thread(self._note_problem, id, failure)
            if not begun.done():
                begun.set_exception(failure)
            return
        note_begun()
        wake_at = result.wake_at if timers and result.status == "waiting" else None
        if wake_at and not await in_thread(queue_of, session._handle):  # a fleet keeps its timers
            self._timers[id] = self._loop.call_later(
                wake_at - time.time(), self._launch, id, Session.aresume, True, Future()
            )

    @contextmanager
    def _while_mending(self, id: str) -> Iterator[None]:
        try:
            with self.mending.kept(id):
                self._changed(id)
                yield
        finally:
            self._changed(id)

    def _note_problem(self, id: str, error: KvistError) -> None:
        with suppress(KvistError):
            if record := self._app.store.find(id):
                self._problems[id] = record.length, storable_text(str(error))
                self._changed(id)

    async def _stop_all(self, why: Terminated | None) -> None:
        for timer in self._timers.values():
            timer.cancel()
        for task in self._tasks:
            task.cancel(why)
        if self._tasks:
            await asyncio.wait(self._tasks)
