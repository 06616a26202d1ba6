"""The bridges between blocking code and the event loop, in both directions."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import os
import queue
import threading
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")
_Job = Callable[[], None]

_IDLE_SECONDS = 60
_QUICK_SECONDS = 0.0005


class _Pool:
    """Daemon threads, as many as there are jobs.

    The standard executor will not do: its threads are joined at exit, so a tool that hangs would
    outlast Ctrl-C, and its size is fixed, so nested blocking calls could starve each other.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._idle: list[queue.SimpleQueue[Callable[[], _Job]]] = []

    def submit(self, work: Callable[[], _Job]) -> None:
        """Run `work`, and then the report that it returns, once the thread is free again."""
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            threading.Thread(target=self._serve, args=[inbox], name=self._name, daemon=True).start()
        inbox.put(work)

    def _serve(self, inbox: "queue.SimpleQueue[Callable[[], _Job]]") -> None:
        while True:
            try:
                report = inbox.get(timeout=_IDLE_SECONDS)()
            except queue.Empty:
                try:
                    self._idle.remove(inbox)
                except ValueError:
                    continue  # just taken: work is on its way
                if loop := getattr(_local, "loop", None):
                    loop.run_until_complete(loop.shutdown_asyncgens())  # closes its connections
                    loop.close()
                return
            self._idle.append(inbox)
            report()
            del report


class _Caller:
    """A thread that waits in `run_blocking`, and runs what is sent to it meanwhile."""

    def __init__(self) -> None:
        self.inbox: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self.waiting = True

    def submit(self, work: Callable[[], _Job]) -> None:
        self.inbox.put(lambda: work()())


_workers = _Pool("kvist-worker")
_loops = _Pool("kvist-loop")
_local = threading.local()
_caller: contextvars.ContextVar[_Caller | None] = contextvars.ContextVar("caller", default=None)
_awaited: contextvars.ContextVar[asyncio.Future[Any] | None] = contextvars.ContextVar(
    "awaited", default=None
)


async def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Run blocking code off the loop. If the wait is cancelled, the code still runs to its end."""
    return await _run_on(_workers, lambda: function(*args, **kwargs))


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function, sync or async, without blocking the loop."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    return await call_sync(lambda: function(*args, **kwargs))


async def call_sync(function: Callable[[], Any]) -> Any:
    """It may still turn out to be a wrapper that returns something to await."""
    result = await _run_on(_workers, function, _QUICK_SECONDS)
    return await result if hasattr(type(result), "__await__") else result


async def on_calling_thread(function: Callable[[], T]) -> T:
    """Run blocking code on the thread that waits in `run_blocking`, where Ctrl-C can reach it."""
    caller = _caller.get()
    return await _run_on(caller if caller and caller.waiting else _workers, function)


class Background:
    """Blocking code on a thread, for a caller that is no coroutine and can only wait a moment."""

    def __init__(self, function: Callable[[], object], on_late: Callable[[], object]) -> None:
        """`on_late` is called on that thread, if the code ends after `is_done` has said no."""
        self._outcome: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
        self._is_late = False

        def report(error: BaseException | None) -> None:
            self._outcome.put(error)
            if self._is_late:
                on_late()

        def work() -> _Job:
            try:
                function()
            except BaseException as error:
                return functools.partial(report, error)
            return lambda: report(None)

        _workers.submit(work)

    def is_done(self, patience: float | None) -> bool:
        """True once, or the code's exception."""
        try:
            error = self._outcome.get(timeout=patience)
        except queue.Empty:
            self._is_late = True
            return not self._outcome.empty() and self.is_done(0)
        if error:
            raise error
        return True


def background_loop(name: str) -> asyncio.AbstractEventLoop:
    """One that runs on a thread of its own for as long as the process does."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while True:
            with contextlib.suppress(SystemExit, KeyboardInterrupt):  # a tool's; its task holds it
                loop.run_forever()

    threading.Thread(target=serve, name=name, daemon=True).start()
    return loop


def is_abandoned() -> bool:
    """Whether the loop has stopped waiting for the blocking code that asks this."""
    future = _awaited.get()
    return future is not None and future.cancelled()


async def _run_on(place: _Pool | _Caller, function: Callable[[], T], patience: float = 0) -> T:
    """The loop stands still for up to `patience` seconds, to see if it need not wait at all."""
    loop = asyncio.get_running_loop()
    finished: asyncio.Future[None] = loop.create_future()
    outcomes: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
    context, is_awaited = contextvars.copy_context(), not patience
    context.run(_awaited.set, finished)

    def work() -> _Job:
        value, error = None, None
        try:
            if not finished.cancelled():
                value = context.run(function)
        except BaseException as caught:
            if isinstance(place, _Caller) and not isinstance(caught, Exception):
                raise
            error = caught

        def report() -> None:
            outcomes.put((value, error))
            if is_awaited:
                with contextlib.suppress(RuntimeError):  # the loop has closed, and no one waits
                    loop.call_soon_threadsafe(_finish, finished)

        return report

    place.submit(work)
    if patience:
        try:
            value, error = outcomes.get(timeout=patience)
        except queue.Empty:
            is_awaited = True
    if is_awaited:
        if not patience or outcomes.empty():  # a report may have come just too early to see that
            await finished
        value, error = outcomes.get()
    if error:
        raise error
    return value  # type: ignore[no-any-return]


def _finish(future: "asyncio.Future[None]") -> None:
    if not future.done():
        future.set_result(None)


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end from any thread, also one whose own loop is running.

    It gets a loop thread to itself. Loops are reused, so connections last from call to call.
    Ctrl-C cancels the coroutine, and is raised once that has cleaned up.
    """
    caller = _Caller()
    context = contextvars.copy_context()
    context.run(_caller.set, caller)
    started: queue.SimpleQueue[asyncio.Task[T]] = queue.SimpleQueue()

    def work() -> _Job:
        if not hasattr(_local, "loop") or _local.loop.is_closed():
            _local.loop = asyncio.new_event_loop()
            weakref.finalize(threading.current_thread(), _close, _local.loop, os.getpid())
        task = _local.loop.create_task(coroutine, context=context)
        started.put(task)
        while not task.done():
            with contextlib.suppress(BaseException):  # the task holds it for the caller
                _local.loop.run_until_complete(task)
        return lambda: caller.inbox.put(None)

    _loops.submit(work)
    task = started.get()
    try:
        while job := caller.inbox.get():
            job()
    except BaseException:
        task.get_loop().call_soon_threadsafe(task.cancel)
        while not task.done() and caller.inbox.get():
            pass
        raise
    finally:
        caller.waiting = False
    return task.result()


def _close(loop: asyncio.AbstractEventLoop, owner: int) -> None:
    """Left to the collector at exit, a loop may lose its sockets first and print a traceback."""
    if owner == os.getpid() and not loop.is_running():
        loop.close()
