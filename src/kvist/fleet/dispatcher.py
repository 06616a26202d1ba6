"""Tells Temporal of the sessions that are due. Every worker does, and each session goes to one.

Sessions that are due together share a workflow, which costs several times what a short drive does.
"""

import asyncio
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from temporalio.client import Client
from temporalio.service import RPCError

from kvist.errors import StoreError
from kvist.fleet.connection import cause_of, task_queue
from kvist.fleet.workflow import Drive
from kvist.stores.schedule import Schedule
from kvist.threads import in_thread

_BATCH = 16
_GATHER_SECONDS = 0.25
_CLAIM_SECONDS = 3.0  # if this worker dies before Temporal has heard, another tells it then
_REMIND_SECONDS = 300.0  # in case Temporal has lost the workflow
_LOOK_SECONDS = 5.0


class Dispatcher:
    def __init__(
        self,
        client: Client,
        schedule: Schedule,
        queue: str,
        heartbeat: float,
        warn: Callable[[str], None],
    ) -> None:
        self._client, self._schedule, self._queue = client, schedule, queue
        self._heartbeat, self._warn = heartbeat, warn

    async def run(self) -> None:
        """Until it is cancelled."""
        loop, due = asyncio.get_running_loop(), asyncio.Event()
        with self._schedule.listen(self._queue, lambda: loop.call_soon_threadsafe(due.set)):
            while True:
                due.clear()
                try:
                    await self._dispatch(due)
                except (RPCError, StoreError) as error:
                    cause = cause_of(error) if isinstance(error, RPCError) else error
                    self._warn(f"cannot hand sessions to Temporal, and will try again: {cause}")
                    await asyncio.sleep(_CLAIM_SECONDS)

    async def _dispatch(self, due: asyncio.Event) -> None:
        schedule = self._schedule
        claim = await in_thread(schedule.claim, self._queue, _BATCH, _CLAIM_SECONDS)
        if not claim.sessions:
            wait = await in_thread(schedule.seconds_to_next, self._queue)
            wait = _LOOK_SECONDS if wait is None else min(max(wait, 0.01), _LOOK_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await due.wait()
            return
        await self._client.start_workflow(
            Drive.run,
            args=[claim.sessions, self._heartbeat],
            id=f"kvist-{uuid.uuid4().hex}",
            task_queue=task_queue(schedule, self._queue),
            task_timeout=timedelta(seconds=min(self._heartbeat, _CLAIM_SECONDS)),
            rpc_timeout=timedelta(seconds=10),
        )
        await in_thread(schedule.postpone, claim, _REMIND_SECONDS)
        if len(claim.sessions) < _BATCH:
            await asyncio.sleep(_GATHER_SECONDS)
