"""The bridges between blocking code and the event loop, in both directions."""

import asyncio
import collections
import concurrent.futures
import contextlib
import contextvars
import functools
import inspect
import math
import os
import queue
import signal
import threading
import weakref
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, TypeVar

from kvist.errors import Terminated
from kvist.slots import Slots

T = TypeVar("T")
_Report = Callable[[], object]
_Work = Callable[[], _Report]

_IDLE_SECONDS = 60
# A quick job ends sooner than the loop could switch away and back, so the loop waits this long.
QUICK_SECONDS = 0.0005
_QUICK_COMMIT_SECONDS = 0.002


class Pool:
    """Daemon threads, as many as there are jobs, up to `limit`. Further jobs queue.

    The standard executor will not do: its threads are joined at exit, so a tool that hangs would
    outlast Ctrl-C.
    """

    def __init__(self, name: str, limit: float = math.inf) -> None:
        self._name, self._limit = name, limit
        self._reset()
        _pools.add(self)

    def _reset(self) -> None:
        self.busy = 0
        self._idle: list[queue.SimpleQueue[_Work | None]] = []
        self._backlog: collections.deque[_Work] = collections.deque()
        self._lock = threading.Lock()

    def submit(self, work: _Work) -> None:
        """Run `work`, and then the report that it returns, once the thread is free again."""
        with self._lock:
            if self.busy >= self._limit:
                self._backlog.append(work)
                return
            inbox = self._idle.pop() if self._idle else self._new_thread()
            self.busy += 1
        inbox.put(work)

    def _new_thread(self) -> "queue.SimpleQueue[_Work | None]":
        inbox: queue.SimpleQueue[_Work | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, args=[inbox], name=self._name, daemon=True).start()
        return inbox

    def _serve(self, inbox: "queue.SimpleQueue[_Work | None]") -> None:
        while work := self._next(inbox):
            report = work()
            with self._lock:
                if self._backlog:
                    inbox.put(self._backlog.popleft())
                else:
                    self.busy -= 1
                    self._idle.append(inbox)
            report()
            del work, report
        if loop := getattr(_local, "loop", None):
            loop.run_until_complete(loop.shutdown_asyncgens())  # closes its connections
            loop.close()

    def _next(self, inbox: "queue.SimpleQueue[_Work | None]") -> _Work | None:
        try:
            return inbox.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            with self._lock:
                if inbox in self._idle:  # or else it was just taken, and work is on its way
                    self._idle.remove(inbox)
                    return None
            return inbox.get()


class _Caller:
    """A thread that waits in `run_blocking`, and runs what is sent to it meanwhile."""

    def __init__(self) -> None:
        self.inbox: queue.SimpleQueue[_Report | None] = queue.SimpleQueue()
        self.waiting = True

    def submit(self, work: _Work) -> None:
        self.inbox.put(lambda: work()())


class Job(concurrent.futures.Future[T]):
    """Blocking code that has been sent to a thread. Any event loop can wait for it."""

    def __init__(self, function: Callable[[], T], place: Pool | _Caller | None = None) -> None:
        super().__init__()
        self.is_abandoned = False
        context = contextvars.copy_context()
        context.run(_job.set, self)

        def work() -> _Report:
            if not self.set_running_or_notify_cancel():
                return lambda: None
            try:
                return functools.partial(self.set_result, context.run(function))
            except BaseException as error:
                if isinstance(place, _Caller) and not isinstance(error, Exception):
                    raise
                return functools.partial(self.set_exception, error)

        (place or _workers).submit(work)

    async def outcome(self, patience: float = 0) -> T:
        """Its result. If the wait is cancelled, code that has started still runs to its end."""
        try:
            await until_done(self, patience)
        except asyncio.CancelledError:
            self.is_abandoned = True
            self.cancel()
            raise
        return self.result()


def start_thread(work: _Work) -> None:
    """As `Job`, for code that reports its own outcome, with what it returns. It must not raise."""
    context = contextvars.copy_context()
    context.run(_job.set, None)
    _workers.submit(functools.partial(context.run, work))


async def until_done(future: concurrent.futures.Future[Any], patience: float = 0) -> None:
    """The loop stands still for up to `patience` seconds, to see if it need not wait at all.

    Unlike with `asyncio.wrap_future`, cancelling the wait leaves the future as it is.
    """
    if patience:
        with contextlib.suppress(TimeoutError, concurrent.futures.CancelledError):
            future.exception(patience)
            return
    done = asyncio.Event()
    future.add_done_callback(waker(done))
    await done.wait()


def waker(event: asyncio.Event) -> Callable[..., None]:
    """A function that sets an event of the running loop, from any thread."""
    loop, home = asyncio.get_running_loop(), threading.get_ident()

    def wake(*_: object) -> None:
        if threading.get_ident() == home and loop.is_running():
            event.set()  # which spares a system call
            return
        with contextlib.suppress(RuntimeError):  # the loop has closed, and no one waits
            loop.call_soon_threadsafe(event.set)

    return wake


_pools: weakref.WeakSet[Pool] = weakref.WeakSet()
_workers = Pool("kvist-worker")
_loops = Pool("kvist-loop")
_local = threading.local()
_caller: contextvars.ContextVar[_Caller | None] = contextvars.ContextVar("caller", default=None)
_job: contextvars.ContextVar[Job[Any] | None] = contextvars.ContextVar("job", default=None)
# It names the loop, because a context travels with work that is sent to another one.
own_loop: contextvars.ContextVar[object] = contextvars.ContextVar("own_loop", default=None)
# The slots that `call` must wait for, and whether the running code has one already.
thread_limit: contextvars.ContextVar[Slots | None] = contextvars.ContextVar("limit", default=None)
has_slot = contextvars.ContextVar("has_slot", default=False)


def owns_loop() -> bool:
    """Whether the running task has its loop to itself, so that no one suffers if it blocks."""
    return own_loop.get() is asyncio.get_running_loop()


async def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Run blocking code off the loop. If the wait is cancelled, the code still runs to its end."""
    return await Job(lambda: function(*args, **kwargs)).outcome()


async def off_loop(
    pool: Pool,
    function: Callable[..., T],
    /,
    *args: Any,
    if_cancelled: Callable[[Job[T]], object] | None = None,
) -> T:
    """Run code that uses a store, on that store's threads unless the loop is ours to block."""
    if owns_loop():
        return function(*args)
    patience = 0 if pool.busy else _QUICK_COMMIT_SECONDS  # a stuck store must not cost each that
    job = Job(lambda: function(*args), pool)
    try:
        return await job.outcome(patience)
    except asyncio.CancelledError:
        if if_cancelled and not job.cancelled():
            if_cancelled(job)
        raise


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function, sync or async, without blocking the loop."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)

    def run() -> Any:
        has_slot.set(True)
        return function(*args, **kwargs)

    slots = None if has_slot.get() else thread_limit.get()
    release = await slots.acquire() if slots else lambda: None
    (job := Job(run)).add_done_callback(lambda _: release())
    result = await job.outcome(QUICK_SECONDS)
    return await result if is_awaitable(result) else result


def is_awaitable(result: object) -> bool:
    """A sync function may turn out to be a wrapper around an async one."""
    return hasattr(type(result), "__await__")


async def on_calling_thread(function: Callable[[], T]) -> T:
    """Run blocking code on the thread that waits in `run_blocking`, where Ctrl-C can reach it."""
    caller = _caller.get()
    return await Job(function, caller if caller and caller.waiting else None).outcome()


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

        def work() -> _Report:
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


@functools.cache
def background_loop(name: str) -> asyncio.AbstractEventLoop:
    """The loop of this name. It runs on a thread of its own for as long as the process does."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while True:
            with contextlib.suppress(SystemExit, KeyboardInterrupt):  # a tool's; its task holds it
                loop.run_forever()

    threading.Thread(target=serve, name=name, daemon=True).start()
    return loop


def is_abandoned() -> bool:
    """Whether the loop has stopped waiting for the blocking code that asks this."""
    job = _job.get()
    return job is not None and job.is_abandoned


def is_on_a_loop() -> bool:
    with contextlib.suppress(RuntimeError):
        return bool(asyncio.get_running_loop())
    return False


def run_blocking(coroutine: Coroutine[Any, Any, T], *, shared: bool = False) -> T:
    """Run a coroutine to its end from any thread, also one whose own loop is running.

    It gets a loop thread to itself. Loops are reused, so connections last from call to call.
    Ctrl-C cancels the coroutine, and is raised once that has cleaned up. The cancellation has the
    exception as its argument. A coroutine that serves many at once must say that it is `shared`.
    """
    caller = _Caller()
    context = contextvars.copy_context()
    context.run(_caller.set, caller)
    started: queue.SimpleQueue[asyncio.Task[T]] = queue.SimpleQueue()

    def work() -> _Report:
        if not hasattr(_local, "loop") or _local.loop.is_closed():
            _local.loop = asyncio.new_event_loop()
            weakref.finalize(threading.current_thread(), _close, _local.loop, os.getpid())
        context.run(own_loop.set, None if shared else _local.loop)
        task = _local.loop.create_task(coroutine, context=context)
        started.put(task)
        while not task.done():
            with contextlib.suppress(BaseException):  # the task holds it for the caller
                _local.loop.run_until_complete(task)
        return lambda: caller.inbox.put(None)

    _loops.submit(work)
    task = started.get()
    with _sigterm_deferred():
        try:
            while job := caller.inbox.get():
                job()
        except BaseException as error:
            task.get_loop().call_soon_threadsafe(task.cancel, error)
            while not task.done() and caller.inbox.get():
                pass
            raise
        finally:
            caller.waiting = False
    return task.result()


def _terminate(*_: object) -> None:
    raise Terminated


@contextlib.contextmanager
def _sigterm_deferred() -> Iterator[None]:
    """If SIGTERM would end the process at once, have it do so only after the block has unwound."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    except Terminated:
        _restore_sigterm()
        signal.raise_signal(signal.SIGTERM)
        raise SystemExit(128 + signal.SIGTERM) from None  # process 1 of a container ignores it
    finally:
        _restore_sigterm()


def _restore_sigterm() -> None:
    if signal.getsignal(signal.SIGTERM) is _terminate:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _close(loop: asyncio.AbstractEventLoop, owner: int) -> None:
    """Left to the collector at exit, a loop may lose its sockets first and print a traceback."""
    if owner == os.getpid() and not loop.is_running():
        loop.close()


def _after_fork() -> None:
    """A child has none of the threads, and must not inherit a handler that waits for them."""
    for pool in _pools:
        pool._reset()
    background_loop.cache_clear()
    _restore_sigterm()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
