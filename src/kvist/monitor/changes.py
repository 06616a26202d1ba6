"""Carries the news of a write from any thread to the streams that wait for it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class Changes:
    def __init__(self) -> None:
        self._waiting: dict[asyncio.Event, asyncio.AbstractEventLoop] = {}

    def announce(self, _session: str | None = None) -> None:
        for event, loop in list(self._waiting.items()):
            if not event.is_set():
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(event.set)

    @contextmanager
    def subscription(self) -> Iterator[asyncio.Event]:
        event = asyncio.Event()
        self._waiting[event] = asyncio.get_running_loop()
        try:
            yield event
        finally:
            del self._waiting[event]
