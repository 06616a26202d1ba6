"""One attempt at a tool call, from its start to the entry that records it.

The tool never runs in the task that waits for it: a sync one gets a thread, and an async one a task
of its own. So nothing that it does to its task, such as cancelling it, reaches the driver. And the
wait can move to another loop when the driver's caller leaves (see `draining`).

What the tool gave is redacted as it ends. The hooks that come after it then get a task too.
"""

import asyncio
import contextvars
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from msgspec.structs import replace

from kvist.app.redaction import RedactionError, Redactor
from kvist.core.directives import (
    Ask,
    Delegate,
    Directive,
    Fail,
    Finish,
    RunProgram,
    RunScript,
    Until,
    Wait,
)
from kvist.core.entries import Interrupted, ToolCall, ToolResult, readable
from kvist.core.messages import ToolUse
from kvist.errors import BadValueError, OutcomeUnknownError, causes_of, describe
from kvist.threads import (
    QUICK_SECONDS,
    background_loop,
    has_slot,
    is_awaitable,
    start_thread,
    thread_limit,
    until_done,
)
from kvist.tools.context import Context
from kvist.tools.definition import Tool
from kvist.tools.shared_state import SharedState
from kvist.values import as_text, storable_text, to_json

if TYPE_CHECKING:
    from kvist.engine.tool_context import Exposure

Ending: TypeAlias = ToolResult | Interrupted

CLEAN_UP_SECONDS = 0.8
_FIRST_RETRY_SECONDS = 0.1
# A thread that was given up on keeps its slot, but tools that hang must not take them all for good.
_HUNG_SECONDS = 60


class ToolRun:
    """`context` is None for a tool that asks for none. `release` gives back its thread's slot."""

    def __init__(
        self,
        tool: Tool,
        intent: ToolCall,
        attempt: int,
        context: Context | None,
        shared: SharedState | None,
        release: Callable[[], None] | None,
        exposure: "Exposure | None" = None,
    ) -> None:
        self.intent, self.attempt, self.started = intent, attempt, 0.0
        self._tool, self._context, self._shared = tool, context, shared
        self._exposure = exposure
        self._releases = [release] if release else []
        self._task: asyncio.Task[None] | None = None
        self._ended: Future[Ending | None] = Future()  # None if its task was cancelled
        self.redactor: Redactor | None = None
        self.after_hooks: Callable[[ToolResult], Awaitable[ToolResult]] | None = None
        self._hooking: _Hooking | None = None

    @property
    def is_on_a_thread(self) -> bool:
        return not (self._tool._is_async or self._task or self._hooking)

    @property
    def has_result(self) -> bool:
        """Whether the tool has ended, and only its hooks were left."""
        return self._hooking is not None

    async def run(self) -> Ending:
        """Start the tool, and give its entry. Only a crash, such as `SystemExit`, is raised."""
        self.started = time.perf_counter()
        if self._tool._is_async:
            self._start_task(self._call)
        else:
            start_thread(partial(self._run_on_thread, asyncio.get_running_loop()))
        ending = await self.ending() or self._failure(asyncio.CancelledError())
        if isinstance(ending, Interrupted) and ending.cause == "error":
            await asyncio.sleep(min(_FIRST_RETRY_SECONDS * 2 ** min(self.attempt - 1, 10), 10))
        # Only now, so that the next call is logged after this one's result.
        self._ended.add_done_callback(self._release)
        return ending

    async def ending(self) -> Ending | None:
        """Wait for the tool and its hooks, on any loop. None if its task was cancelled."""
        if not self._hooking:
            ending = await self._tool_ending()
            if not (self.after_hooks and isinstance(ending, ToolResult) and ending.then is None):
                return ending
            self._hooking = _Hooking(self.after_hooks, ending)
        await until_done(self._hooking.result)
        return self._hooking.result.result()

    async def _tool_ending(self) -> Ending | None:
        patience = QUICK_SECONDS if self.is_on_a_thread else 0
        if self._tool.timeout is None:
            await until_done(self._ended, patience)
            return self._ended.result()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._tool.timeout - time.perf_counter() + self.started):
                await until_done(self._ended, patience)
            return self._ended.result()
        self.stop()
        await self.cleaned_up()
        if self._ended.done() and (late := self._ended.result()) and not _is_failure(late):
            return late
        detail = f"it timed out after {self._tool.timeout:g} seconds"
        return self._unknown(detail, f"TimeoutError: {detail}", TimeoutError)

    def stop(self) -> None:
        """Cancel an async tool, from any thread. Python cannot stop a thread, so that runs on."""
        self._ended.add_done_callback(self._release)
        if self._hooking:
            self._hooking.stop()
        if not self.started:
            self._release()
        elif self._task:
            with suppress(RuntimeError):  # its loop has closed
                self._task.get_loop().call_soon_threadsafe(self._task.cancel)
        if self._releases:
            timers = background_loop("kvist-drain")
            timers.call_soon_threadsafe(timers.call_later, _HUNG_SECONDS, self._release)

    async def cleaned_up(self) -> None:
        """After `stop`, an async tool gets a moment for its `finally` blocks."""
        if self._task:
            with suppress(TimeoutError):
                await asyncio.wait_for(until_done(self._ended), CLEAN_UP_SECONDS)

    def _call(self) -> Any:
        injected = {
            name: self._context if kind is Context else self._shared
            for name, kind in self._tool._injected.items()
        }
        bind = self._tool._bind_shown if self.intent.change else self._tool._bind
        return bind(self.intent.arguments, injected)()

    def _run_on_thread(self, loop: asyncio.AbstractEventLoop) -> Callable[[], None]:
        """The loop is woken last of all, or it would at once have to wait for this thread again."""
        has_slot.set(True)
        try:
            if is_awaitable(value := self._call()):
                context = contextvars.copy_context()
                loop.call_soon_threadsafe(self._start_task, lambda: value, context=context)
                return lambda: None
        except BaseException as error:
            return self._report_of(partial(self._failure, error))
        return self._report_of(partial(self._success, value))

    def _start_task(self, call: Callable[[], Awaitable[Any]]) -> None:
        async def run() -> None:
            try:
                value = await call()
            except asyncio.CancelledError:
                raise
            except BaseException as error:
                is_main = threading.current_thread() is threading.main_thread()
                if isinstance(error, KeyboardInterrupt) and is_main:
                    raise  # it may be the person's, and meant for the whole process
                self._end(partial(self._failure, error))
            else:
                self._end(partial(self._success, value))

        def end_if_cancelled(_: object) -> None:
            if not self._ended.done():
                self._end(lambda: None)

        self._task = asyncio.create_task(run())
        self._task.add_done_callback(end_if_cancelled)

    def _end(self, ending: Callable[[], Ending | None]) -> None:
        self._report_of(ending)()

    def _report_of(self, ending: Callable[[], Ending | None]) -> Callable[[], None]:
        try:
            return partial(self._ended.set_result, self._redacted(ending()))
        except BaseException as crash:
            return partial(self._ended.set_exception, crash)

    def _redacted(self, ending: Ending | None) -> Ending | None:
        if not (self.redactor and ending):
            return ending
        if isinstance(ending, Interrupted):
            return replace(ending, detail=self.redactor.error(ending.detail))
        self.redactor.learn(self._shared._touched() if self._shared is not None else None)
        try:
            return self.redactor.result(ending)
        except RedactionError as error:
            return withheld(replace(ending, changes=()), f"{error} on its result")

    def _release(self, *_: object) -> None:
        with suppress(IndexError):
            self._releases.pop()()

    def _success(self, value: object) -> ToolResult:
        shared, context, where = self._shared, self._context, f"the result of {self.intent.tool}"
        try:
            changes = *(shared._writes() if shared else ()), *(context._changes if context else ())
            if isinstance(value, Fail):
                return self._result(error=as_text(to_json(value.error, where)), changes=changes)
            if isinstance(value, Directive):
                return readable(self._result(then=_storable(value, where), changes=changes), where)
            note = context._note if context else ""
            return self._result(value=to_json(value, where), changes=changes, note=note)
        except Exception as error:
            cause = error if isinstance(error, BadValueError) else f"{where}: {describe(error)}"
            return self._result(error=storable_text(f"the tool ran, but {cause}"))

    def _failure(self, error: BaseException) -> Ending:
        """An error result; or `Interrupted`, if the call is in doubt or will be tried again."""
        message, causes = describe(error), causes_of(error)
        for cause in causes:
            if isinstance(cause, SystemExit | KeyboardInterrupt):
                raise cause
        for cause in causes:
            if isinstance(cause, OutcomeUnknownError):
                return self._unknown(str(cause), message, type(error))
        if self.attempt <= self._tool.retries:
            return self._interrupted(cause="error", detail=storable_text(message))
        return self._error(message, type(error))

    def _unknown(self, detail: str, message: str, kind: type[BaseException]) -> Ending:
        if not self._tool.idempotent or self.attempt <= max(self._tool.retries, 1):
            return self._interrupted(cause="timeout", detail=storable_text(detail))
        return self._error(message, kind)

    def _error(self, message: str, kind: type[BaseException]) -> ToolResult:
        # A script's `except ValueError` must also catch a tool's own subclass of it.
        base = next(base for base in kind.__mro__ if base.__module__ == "builtins")
        is_told = self.intent.line and base not in (kind, Exception, BaseException)
        return self._result(error=storable_text(message), base=base.__name__ if is_told else "")

    def _result(self, **fields: Any) -> ToolResult:
        call, seconds = self.intent, seconds_since(self.started)
        if self._exposure and self._exposure.has_read_untrusted():
            fields["untrusted"] = True
        if self._context and self._context._files:
            fields["files"] = tuple(file._reference for file in self._context._files)
        return ToolResult(
            stack=call.stack, slot=call.slot, tool=call.tool, seconds=seconds, **fields
        )

    def _interrupted(self, **fields: Any) -> Interrupted:
        call, seconds = self.intent, seconds_since(self.started)
        return Interrupted(stack=call.stack, slot=call.slot, seconds=seconds, **fields)


class _Hooking:
    """The hooks at work on a result. However they end, the call that has run gets a `result`."""

    def __init__(
        self, hooks: Callable[[ToolResult], Awaitable[ToolResult]], raw: ToolResult
    ) -> None:
        async def run() -> None:
            thread_limit.set(None)  # the tool still has its slot, and may have the only one
            self._end(await hooks(raw))

        self.result: Future[ToolResult] = Future()
        self._unseen = withheld(raw, "the run stopped before a hook had passed its result")
        self._task = asyncio.create_task(run())
        self._task.add_done_callback(lambda _: self._end(self._unseen))

    def stop(self) -> None:
        """From any thread."""
        self._end(self._unseen)
        with suppress(RuntimeError):  # its loop has closed
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    def _end(self, result: ToolResult) -> None:
        with suppress(InvalidStateError):
            self.result.set_result(result)


def withheld(result: ToolResult, why: str) -> ToolResult:
    """What the tool did stands, with its changes. Whoever called it must not think otherwise."""
    if result.error is not None:
        return replace(result, error=f"the tool failed, and {why}", note="")
    error = f"the tool ran, and must not be called again for this, but {why}"
    return replace(result, value=None, error=error, then=None, note="", withheld=True)


def seconds_since(started: float) -> float:
    return round(time.perf_counter() - started, 3)


def _is_failure(ending: Ending) -> bool:
    return isinstance(ending, Interrupted) or ending.error is not None


def _storable(directive: Directive, where: str) -> Directive:
    match directive:
        case ToolUse():
            return _storable_use(directive, where)
        case Ask(text, choices, then):
            listed = tuple(as_text(choice) for choice in to_json(list(choices or ()), where))
            use = _storable_use(then, where) if then else None
            return Ask(as_text(to_json(text, where)), listed or None, use)
        case Wait(seconds, then):
            return Wait(seconds, _storable_use(then, where) if then else None)
        case Finish(answer, error):
            return Finish(to_json(answer, where), to_json(error, where))
        case Delegate() | Until() | RunScript() | RunProgram():
            return directive


def _storable_use(use: ToolUse, where: str) -> ToolUse:
    return ToolUse(as_text(to_json(use.name, where)), to_json(use.arguments or {}, where))
