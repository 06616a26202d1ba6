"""Handing a session to a fleet, and waiting for what its workers make of it."""

import asyncio
import re
import time
from contextlib import suppress

from kvist.core.budget import Budget
from kvist.engine import openings
from kvist.engine.keeper import Keeper
from kvist.engine.overview import is_queued
from kvist.engine.runtime import Runtime
from kvist.errors import KvistError
from kvist.stores.schedule import schedule_of
from kvist.threads import in_thread

DEFAULT_QUEUE = "default"
_LOOK_SECONDS = 1.0  # a driver's death is no write, so nothing announces it


def checked_queue(queue: str) -> str:
    if not isinstance(queue, str) or not re.fullmatch(r"[A-Za-z0-9._-]{1,100}", queue):
        raise KvistError(f"a queue's name is up to 100 letters, digits, . _ or -, not {queue!r}")
    return queue


def queue_of(keeper: Keeper) -> str | None:
    """Whose workers must do the session's work, unless this is one of them."""
    if keeper.terms.worker or not hasattr(keeper.store, "schedule"):
        return None
    record = keeper.store.find(keeper.id)
    return record.queue if record else None


def hand_over(keeper: Keeper, runtime: Runtime, queue: str | None, budget: Budget | None) -> None:
    schedule = schedule_of(keeper.store)
    queue = checked_queue(queue) if queue is not None else queue_of(keeper) or DEFAULT_QUEUE
    keeper.steer_with_scope(runtime, lambda state: openings.resuming(state, budget))
    schedule.hand_over(keeper.id, queue)


async def until_at_rest(keeper: Keeper, timeout: float | None = None) -> None:
    """Until no driver has the session and none is due. Raises `TimeoutError`."""
    loop, changed = asyncio.get_running_loop(), asyncio.Event()

    def note(session: str | None) -> None:
        if session in (None, keeper.id):
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(changed.set)

    if await in_thread(_is_at_rest, keeper):
        return
    with keeper.store.listen(note):
        async with asyncio.timeout(timeout):
            while not await in_thread(_is_at_rest, keeper):
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), _LOOK_SECONDS)
                changed.clear()


def _is_at_rest(keeper: Keeper) -> bool:
    record = keeper.store.find(keeper.id)
    if not record or not record.queue:
        return not (record and record.driven)
    wake_at, is_waiting = record.summary.get("wake_at"), record.summary.get("status") == "waiting"
    wakes_soon = is_waiting and wake_at is not None and wake_at < time.time() + keeper.terms.hold
    return not (record.driven or is_queued(record) or wakes_soon)
