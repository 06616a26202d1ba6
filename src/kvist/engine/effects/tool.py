"""One attempt at a tool call, and its result made fit for the log."""

import asyncio
import time
from functools import partial

from kvist.core.conversation import ToolUse
from kvist.core.directives import Ask, Delegate, Directive, Fail, Finish, RunScript, Until, Wait
from kvist.core.entries import Interrupted, ToolCall, ToolResult, readable
from kvist.engine.effects.attempt import raise_if_cancelled, since
from kvist.errors import BadValueError, OutcomeUnknownError, describe
from kvist.threads import call_sync
from kvist.tools.context import Context
from kvist.tools.definition import Tool
from kvist.tools.shared_state import SharedState
from kvist.values import as_text, storable_text, to_json

_FIRST_RETRY_SECONDS = 0.1


async def run_tool(
    tool: Tool, intent: ToolCall, context: Context | None, shared: SharedState | None, attempt: int
) -> ToolResult | Interrupted:
    """`context` is None for a tool that asks for nothing."""
    started = time.perf_counter()
    injected = {
        name: context if kind is Context else shared for name, kind in tool._injected.items()
    }
    deadline = None if tool.timeout is None else asyncio.timeout(tool.timeout)
    try:
        bound = tool._bind(intent.arguments, injected)
        running = bound() if tool._is_async else call_sync(bound)
        if deadline:
            async with deadline:
                value = await running
        else:
            value = await running
    except (Exception, asyncio.CancelledError) as error:
        raise_if_cancelled()
        expired = bool(deadline and deadline.expired())
        return await _after_failure(tool, intent, attempt, error, expired, since(started))
    done = partial(
        ToolResult, stack=intent.stack, slot=intent.slot, tool=intent.tool, seconds=since(started)
    )
    where = f"the result of {intent.tool}"
    try:
        changes = (*(shared._writes() if shared else ()), *(context._changes if context else ()))
        if isinstance(value, Fail):
            return done(error=as_text(to_json(value.error, where)), changes=changes)
        if isinstance(value, Directive):
            return readable(done(then=_storable(value, where), changes=changes), where)
        return done(value=to_json(value, where), changes=changes)
    except BadValueError as error:
        return done(error=f"the tool ran, but {error}")


async def _after_failure(
    tool: Tool, intent: ToolCall, attempt: int, error: BaseException, expired: bool, seconds: float
) -> ToolResult | Interrupted:
    interrupted = partial(Interrupted, stack=intent.stack, slot=intent.slot, seconds=seconds)
    message = storable_text(describe(error))
    if expired or isinstance(error, OutcomeUnknownError):
        detail = storable_text(str(error))
        if expired:
            detail = f"it timed out after {tool.timeout:g} seconds"
            message = f"TimeoutError: {detail}"
        if not tool.idempotent or attempt <= max(tool.retries, 1):
            return interrupted(cause="timeout", detail=detail)
    elif attempt <= tool.retries:
        await asyncio.sleep(min(_FIRST_RETRY_SECONDS * 2 ** min(attempt - 1, 10), 10))
        return interrupted(cause="error", detail=message)
    # A script's `except ValueError` must also catch a tool's own subclass of it.
    bases = [kind for kind in type(error).__mro__ if kind.__module__ == "builtins"]
    base = bases[0].__name__ if intent.line and bases[0] not in (type(error), Exception) else ""
    return ToolResult(
        stack=intent.stack,
        slot=intent.slot,
        tool=intent.tool,
        error=message,
        seconds=seconds,
        base=base,
    )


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
        case Delegate() | Until() | RunScript():
            return directive


def _storable_use(use: ToolUse, where: str) -> ToolUse:
    return ToolUse(as_text(to_json(use.name, where)), to_json(use.arguments or {}, where))
