"""Group commit: the drivers on one event loop share their syncs to disk.

A commit costs about the same for one entry as for a hundred, because the time goes on the sync. If
each of 1,000 sessions committed alone, they would queue for the disk. So a driver adds its append
to a list and waits, and one task writes the whole list in one transaction. What arrives during that
write forms the next batch, so batches grow with the load and no timer is needed.

Two cases skip part of this. A lone driver writes at once, since it has no one to share with. And a
batch is written on the loop itself unless the last was slow, since a thread costs more than a fast
disk. If a batch fails, each append is tried alone, so that one session's fault stays its own.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from kvist.stores.protocol import Append, Outcome, Store
from kvist.threads import in_thread

# Handing a commit to a thread costs more than a fast disk does, so only slow ones leave the loop.
_SLOW_SECONDS = 0.004
_USUAL_SECONDS_EACH = 0.0001  # work, which a thread would not take off the loop

_Waiting = tuple[Append, asyncio.Future[Outcome]]


class GroupCommitter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.drivers = 0
        self._waiting: list[_Waiting] = []
        self._flushing: asyncio.Task[None] | None = None
        self._slow = False

    async def commit(self, append: Append) -> Outcome:
        if self.drivers == 1 and not self._slow and not self._flushing:
            return self._write([append])[0]
        future: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._waiting.append((append, future))
        self._flushing = self._flushing or asyncio.create_task(self._flush())
        return await future

    async def _flush(self) -> None:
        while batch := [waiting for waiting in self._waiting if not waiting[1].done()]:
            self._waiting = []
            await self._settle(batch)
        self._waiting, self._flushing = [], None

    async def _settle(self, batch: list[_Waiting]) -> None:
        appends = [append for append, _ in batch]
        try:
            outcomes = await in_thread(self._write, appends) if self._slow else self._write(appends)
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            for waiting in batch:
                if len(batch) > 1:  # so that one session's fault is not every session's
                    await self._settle([waiting])
                elif not waiting[1].done():
                    waiting[1].set_exception(error)
        else:
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                if not future.done():
                    future.set_result(outcome)

    def _write(self, appends: list[Append]) -> list[Outcome]:
        started = time.perf_counter()
        outcomes = self._store.commit(appends)
        self._slow = (
            time.perf_counter() - started > _SLOW_SECONDS + len(appends) * _USUAL_SECONDS_EACH
        )
        return outcomes


_in_use: dict[tuple[int, int], GroupCommitter] = {}


@contextmanager
def committer_for(store: Store) -> Iterator[GroupCommitter]:
    key = id(asyncio.get_running_loop()), id(store)
    committer = _in_use.setdefault(key, GroupCommitter(store))
    committer.drivers += 1
    try:
        yield committer
    finally:
        committer.drivers -= 1
        if not committer.drivers:
            del _in_use[key]
