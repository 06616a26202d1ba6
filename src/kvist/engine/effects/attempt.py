"""What model calls and tool calls share."""

import asyncio
import time


def raise_if_cancelled() -> None:
    """Tell the driver's cancellation from one that leaked out of the user's own code."""
    task = asyncio.current_task()
    if task and task.cancelling():
        raise asyncio.CancelledError


def since(started: float) -> float:
    return round(time.perf_counter() - started, 3)
