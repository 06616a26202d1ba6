"""Hands due sessions to Temporal. Every worker dispatches, and each session is claimed by one.

Sessions that are due together share a workflow, because a workflow costs several times as much as
a short run does.
"""

import asyncio
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.service import RPCError

from kvist.errors import StoreError
from kvist.fleet.connection import cause_of, task_queue
from kvist.stores.schedule import Schedule
from kvist.threads import in_thread

ACTIVITY = "drive"

# A retry repeats no tool: the log says what is done, and what is in doubt.
_AT_ONCE = RetryPolicy(initial_interval=timedelta(milliseconds=100), backoff_coefficient=1)

_BATCH = 16
_BATCH_WAIT_SECONDS = 0.25
_CLAIM_SECONDS = 3.0  # if this worker dies before it starts the workflow, another does after this
_REDISPATCH_SECONDS = 300.0  # in case Temporal has lost the workflow
_POLL_SECONDS = 5.0


@workflow.defn(name="kvist", sandboxed=False)
class Drive:
    """Have some worker drive these sessions, and another if that one dies."""

    @workflow.run
    async def run(self, sessions: list[str], heartbeat: float) -> None:
        await workflow.execute_activity(
            ACTIVITY,
            sessions,
            heartbeat_timeout=timedelta(seconds=heartbeat),
            start_to_close_timeout=timedelta(days=365),
            retry_policy=_AT_ONCE,
        )


async def dispatch(
    client: Client, schedule: Schedule, queue: str, heartbeat: float, warn: Callable[[str], None]
) -> None:
    """Start a workflow for each batch of sessions that comes due, until cancelled."""
    loop, due = asyncio.get_running_loop(), asyncio.Event()
    with schedule.listen(queue, lambda: loop.call_soon_threadsafe(due.set)):
        while True:
            due.clear()
            try:
                claim = await in_thread(schedule.claim, queue, _BATCH, _CLAIM_SECONDS)
                if not claim.sessions:
                    await _wait(due, await in_thread(schedule.seconds_to_next, queue))
                    continue
                await client.start_workflow(
                    Drive.run,
                    args=[claim.sessions, heartbeat],
                    id=f"kvist-{uuid.uuid4().hex}",
                    task_queue=task_queue(schedule, queue),
                    task_timeout=timedelta(seconds=min(heartbeat, _CLAIM_SECONDS)),
                    rpc_timeout=timedelta(seconds=10),
                )
                await in_thread(schedule.postpone, claim, _REDISPATCH_SECONDS)
                if len(claim.sessions) < _BATCH:
                    await asyncio.sleep(_BATCH_WAIT_SECONDS)
            except (RPCError, StoreError) as error:
                cause = cause_of(error) if isinstance(error, RPCError) else error
                warn(f"cannot hand sessions to Temporal, and will try again: {cause}")
                await asyncio.sleep(_CLAIM_SECONDS)


async def _wait(due: asyncio.Event, seconds: float | None) -> None:
    seconds = _POLL_SECONDS if seconds is None else min(max(seconds, 0.01), _POLL_SECONDS)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await due.wait()
