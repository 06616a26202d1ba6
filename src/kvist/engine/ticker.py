"""One timer for all the drivers that share a loop and a store.

Steering, timers and leases need a look even while nothing arrives. With a timer each, thousands of
waiting drivers would ask the store one by one. On one tick, their questions form a single batch.
"""

import asyncio
import contextvars
from collections.abc import Callable

POLL_SECONDS = 0.1
_MOST_LOOKS = 500  # a second, unless a lease needs more


class Ticker:
    def __init__(self) -> None:
        self._looks: dict[Callable[[], None], float] = {}
        self._timer: asyncio.TimerHandle | None = None

    def add(self, look: Callable[[], None], longest_gap: float) -> None:
        self._looks[look] = longest_gap
        self._tick_within(longest_gap)

    def remove(self, look: Callable[[], None]) -> None:
        del self._looks[look]
        if self._timer and not self._looks:
            self._timer.cancel()
            self._timer = None

    def _tick(self) -> None:
        self._timer = None
        self._tick_within(min(self._looks.values()))
        for look in self._looks:
            look()

    def _tick_within(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        due = loop.time() + min(max(len(self._looks) / _MOST_LOOKS, POLL_SECONDS), seconds)
        if self._timer and self._timer.when() <= due:
            return
        if self._timer:
            self._timer.cancel()
        # It outlasts the driver that set it, so it must not hold on to that one's context.
        self._timer = loop.call_at(due, self._tick, context=contextvars.Context())
