"""Group commit: the drivers on one event loop share their syncs to disk.

A commit costs about the same for one entry as for a hundred, because the time goes on the sync. If
each of 1,000 sessions committed alone, they would queue for the disk. So a driver adds its append
to a list and waits, and one task writes the whole list in one transaction. What arrives during that
write forms the next batch, so batches grow with the load and no timer is needed.

Drivers ask for news in batches too, since the trip to a thread costs more than the answer.

A lone driver skips the list, since it has no one to share with. If a batch fails, each item is
tried alone, so that one session's fault stays its own.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Generic, TypeVar

from kvist.engine.ticker import Ticker
from kvist.stores.patience import StoreTimeoutError
from kvist.stores.protocol import Append, Outcome, Store
from kvist.threads import Pool, off_loop

_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")


class GroupCommitter:
    def __init__(self, store: Store, threads: Pool) -> None:
        self.drivers, self.ticker = 0, Ticker()
        self._commits = _Batches(store.commit, threads)
        self._looks = _Batches(partial(_news_of, store), threads)

    def commit(self, append: Append) -> Awaitable[Outcome]:
        return self._commits.alone(append) if self.drivers == 1 else self._commits.add(append)

    def has_news(self, session: str, after: int) -> Awaitable[bool]:
        look = session, after
        return self._looks.alone(look) if self.drivers == 1 else self._looks.add(look)

    def ask_for_news(self, session: str, after: int) -> asyncio.Future[bool]:
        """As `has_news`, for a caller that does not wait."""
        return self._looks.add((session, after))


def _news_of(store: Store, looks: list[tuple[str, int]]) -> list[bool]:
    """An inherited or forwarded `news_of` would pass over a user's own `has_news`."""
    news_of = vars(type(store)).get("news_of")
    if len(looks) > 1 and news_of and "has_news" not in getattr(store, "__dict__", ()):
        return list(news_of(store, looks))
    return [store.has_news(*look) for look in looks]


class _Batches(Generic[_Item, _Answer]):
    """`serve` blocks, and gives an answer for each item."""

    def __init__(self, serve: Callable[[list[_Item]], Sequence[_Answer]], threads: Pool) -> None:
        self._serve, self._threads = serve, threads
        self._waiting: list[tuple[_Item, asyncio.Future[_Answer]]] = []
        self._flushing: asyncio.Task[None] | None = None

    def add(self, item: _Item) -> asyncio.Future[_Answer]:
        future: asyncio.Future[_Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        self._flushing = self._flushing or asyncio.create_task(self._flush())
        return future

    async def alone(self, item: _Item) -> _Answer:
        if self._flushing:  # for drivers that have left
            return await self.add(item)
        return (await off_loop(self._threads, self._serve, [item]))[0]

    async def _flush(self) -> None:
        while batch := [waiting for waiting in self._waiting if not waiting[1].done()]:
            self._waiting = []
            await self._settle(batch)
        self._waiting, self._flushing = [], None

    async def _settle(self, batch: list[tuple[_Item, asyncio.Future[_Answer]]]) -> None:
        try:
            answers = await off_loop(self._threads, self._serve, [item for item, _ in batch])
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            may_pass_alone = len(batch) > 1 and not isinstance(error, StoreTimeoutError)
            for waiting in batch:
                if may_pass_alone and not waiting[1].done():
                    await self._settle([waiting])
                elif not waiting[1].done():
                    waiting[1].set_exception(error)
        else:
            for (_, future), answer in zip(batch, answers, strict=True):
                if not future.done():
                    future.set_result(answer)


_in_use: dict[tuple[int, int], GroupCommitter] = {}


@contextmanager
def committer_for(store: Store, threads: Pool) -> Iterator[GroupCommitter]:
    key = id(asyncio.get_running_loop()), id(store)
    committer = _in_use[key] = _in_use.get(key) or GroupCommitter(store, threads)
    committer.drivers += 1
    try:
        yield committer
    finally:
        committer.drivers -= 1
        if not committer.drivers:
            del _in_use[key]
