"""One call of the compiler's model: metered, retried after an outage, shown, and cancellable."""

import asyncio
import dataclasses
import re
import time
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from kvist.compiler.protocol import GIVEN_UP, ON_DRAFT
from kvist.core.budget import Meter
from kvist.core.decide import back_off
from kvist.core.messages import Reply, Request, Usage
from kvist.errors import KvistError, OracleError
from kvist.oracles.protocol import CALLER, Caller, Oracle
from kvist.threads import run_blocking

_NOT_SCRIPT = re.compile(r"<think>.*?(?:</think>|\Z)|^[ \t]*```\w*\n?", re.DOTALL | re.MULTILINE)


def ask(oracle: Oracle, request: Request, meter: Meter) -> Reply | None:
    """None if the budget is spent, perhaps on replies that could not be used."""
    return run_blocking(_unless_given_up(_retried(oracle, request, meter)))


async def _unless_given_up(reply: Awaitable[Reply | None]) -> Reply | None:
    if not (given_up := GIVEN_UP.get()):
        return await reply
    work, loop = asyncio.ensure_future(reply), asyncio.get_running_loop()
    given_up.add_done_callback(lambda _: work.done() or loop.call_soon_threadsafe(work.cancel))
    try:
        return await work
    except asyncio.CancelledError:
        raise KvistError("the compile was cancelled") from None


async def _retried(oracle: Oracle, request: Request, meter: Meter) -> Reply | None:
    failures = 0
    while not meter.exhausted():
        if on_draft := ON_DRAFT.get():
            request = dataclasses.replace(request, on_text=_drafting(on_draft))
        try:
            return await _metered(oracle, request, meter)
        except OracleError as error:
            delay = back_off(failures := failures + 1, error.retry_after)
            if error.kind != "outage" or delay is None:
                raise
        await asyncio.sleep(delay)
    return None


def _drafting(on_draft: Callable[[str], None]) -> Callable[[str], None]:
    written = ""

    def on_text(piece: str) -> None:
        nonlocal written
        written += piece
        on_draft(_NOT_SCRIPT.sub("", written).lstrip("\n"))

    return on_text


async def _metered(oracle: Oracle, request: Request, meter: Meter) -> Reply:
    CALLER.set(caller := Caller(id(meter)))
    started, usage = time.perf_counter(), Usage()
    try:
        reply = await oracle.reply(request)
        usage = replace(reply.usage, calls=1)
        return reply
    except OracleError as error:
        if isinstance(error.usage, Usage):
            usage = replace(error.usage, calls=1)
        raise
    finally:
        meter.add(usage, round(time.perf_counter() - started - caller.queued_seconds, 6))
