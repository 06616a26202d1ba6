"""One reader of a session: the log's events, with the pieces of replies in between.

A reader pulls from the store and from the drafts, and the run only wakes it. So the run neither
waits for a reader nor needs one, and any process can have one.
"""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from kvist.core import queue
from kvist.core.entries import ChatHistory, TurnStart
from kvist.core.state import State, Turn
from kvist.engine.drafts import Draft, Live
from kvist.engine.journal import Journal
from kvist.errors import KvistError
from kvist.history.events import Discard, Event, Finished, Replied, Text, Thinking
from kvist.history.narration import Narrator
from kvist.history.results import Result, Typed, result_of
from kvist.sessions.detaching import is_at_rest
from kvist.sessions.handle import SessionHandle
from kvist.stores.protocol import Store
from kvist.threads import waker

_BATCH = 200  # entries
_SHORTEST_LOOK, _LONGEST_LOOK = 0.02, 0.25  # seconds; another process cannot wake a reader
_CLOSING_LOOK = 0.1
_HAND_OVER_SECONDS = 1.5  # for a queued message's sender to start its turn


@dataclass
class _Progress:
    """How much of one reply the reader has."""

    draft: Draft | None = None
    pieces: int = 0
    texts: list[str] = field(default_factory=list)


class Follower:
    """Gives the events that follow entry `after`.

    It ends when no one is running the session, or with its `own` turn if it has one. With no
    `after`, it also begins with that turn.
    """

    def __init__(self, handle: SessionHandle, typed: Typed, after: int | None) -> None:
        self.after = after
        self.awaits_own = False  # it reads nothing until it can tell its own turn
        self._is_own: Callable[[TurnStart], bool] | None = None
        self._handle, self._typed = handle, typed
        self._progress: dict[int, _Progress] = {}
        self._turn: Turn | None = None
        self._run: asyncio.Task[object] | None = None
        self._seq = 0  # of the last event
        self._rests_since = 0.0
        self._is_reading = self._has_restarted = False

    async def open(self) -> None:
        """It also checks the session's metadata."""
        handle, self._seq = self._handle, self.after or 0
        store = await handle.off_loop(lambda: handle.checked_store)
        self._live: Live = handle.resources.lives.open(store, handle.id)
        # A session's next stream most often begins where its last one ended.
        narrator, handle.narrator = handle.narrator, None
        is_behind = narrator and (self.after is None or narrator.state.length <= self.after)
        if not (narrator and is_behind):
            narrator = Narrator(await handle.off_loop(self._journal_before, store))
        self._narrator = narrator

    def _journal_before(self, store: Store) -> Journal:
        """A narrator must have followed a turn from its start to tell any of it."""
        journal = Journal(store, self._handle.id)
        journal.restore(self.after)
        if self.after is not None and journal.state.open_turn:
            journal.forget()
        return journal

    @property
    def state(self) -> State:
        return self._narrator.state

    @property
    def chats(self) -> list[ChatHistory]:
        return self._narrator.chats

    def own(self, is_own: Callable[[TurnStart], bool]) -> None:
        self._is_own, self.awaits_own = is_own, False
        self._live.note_change()

    def start(self, work: Coroutine[Any, Any, object]) -> None:
        """Run `work` in a task that the environment holds, whatever becomes of this reader."""
        resources, live, loop = self._handle.resources, self._live, asyncio.get_running_loop()
        run = self._run = loop.create_task(work)
        resources.drivers.add(run)
        live.runs.add(run)

        def look() -> None:  # a driver stops by itself, but the task may be waiting for its turn
            if resources.is_closing:
                run.cancel()
            elif not run.done():
                loop.call_later(_CLOSING_LOOK, look)

        def end(_: object) -> None:
            resources.drivers.discard(run)
            live.runs.discard(run)
            live.note_change()
            self._log_failure()

        loop.call_later(_CLOSING_LOOK, look)
        run.add_done_callback(end)

    async def news(self) -> AsyncGenerator[Event, None]:
        """The events of all that is in the log by now."""
        has_more = True
        while has_more:
            events, has_more = await self._handle.off_loop(self._read)
            for event in events:
                for one in self._with_text(event):
                    yield one
                self._seq = event.seq

    async def events(self) -> AsyncGenerator[Event | None, None]:
        """All events up to `Finished`. None tells that the reader is still waiting."""
        live, wakeup = self._live, asyncio.Event()
        live.wakers.add(wake := waker(wakeup))
        changes, pause, looked, self._is_reading = -1, _SHORTEST_LOOK, 0.0, True
        try:
            while True:
                wakeup.clear()
                # A mere piece of text does not cost a look at the store.
                if changes != live.changes or time.monotonic() >= looked + pause:
                    changes, looked, length = live.changes, time.monotonic(), self.state.length
                    # In this order, so that nothing can have been written after the read.
                    error, is_resting = self._error(), await self._is_resting()
                    if not self.awaits_own:
                        async for event in self.news():
                            yield event
                    if error or self._has_ended() or self._is_over(is_resting):
                        break
                    is_quiet = length == self.state.length
                    pause = min(2 * pause, _LONGEST_LOOK) if is_quiet else _SHORTEST_LOOK
                for event in self._new_pieces():
                    yield event
                try:
                    async with asyncio.timeout(pause):
                        await wakeup.wait()
                except TimeoutError:
                    yield None
            for reply in self._narrator.writing.values():
                if self._progress.get(reply.id, _Progress()).pieces:
                    yield replace(reply, seq=self.state.length)
            if error:
                raise error
            if last := await self._last_event():
                yield last
        except (GeneratorExit, asyncio.CancelledError):
            self._is_reading = False
            self._log_failure()
            raise
        finally:
            live.wakers.discard(wake)

    async def _is_resting(self) -> bool:
        is_running = self._live.runs or (self._run and not self._run.done())
        return not is_running and await self._handle.off_loop(is_at_rest, self._handle)

    def _is_over(self, is_resting: bool) -> bool:
        """Between two turns, the sender of a queued message may be just about to start it."""
        self._rests_since = (self._rests_since or time.monotonic()) if is_resting else 0
        if not (is_resting and self.state.queue and queue.is_free(self.state)):
            return is_resting
        return time.monotonic() > self._rests_since + _HAND_OVER_SECONDS

    def _new_pieces(self) -> Iterator[Event]:
        has_begun = self.after is not None and not self.awaits_own
        for reply in list(self._narrator.writing.values()) if has_begun else ():
            for event in self._pieces(reply, self.state.length):
                self._seq = event.seq
                yield event

    def _read(self) -> tuple[list[Event], bool]:
        """The events of the next entries, and whether there may be more. This blocks."""
        narrator, events = self._narrator, []
        lines = [] if self._has_ended() else narrator.journal.unread(self.state.length + _BATCH)
        for line in lines:
            if self.state.length == self.after:
                events += self._restarts()
            told, state = narrator.take(line), self.state
            if self._is_own and state.turns and self._is_own(start := state.turns[-1].start):
                self._turn = state.turns[-1]  # each time, since a preview makes it anew
                self.after = start.seq - 1 if self.after is None else self.after
            if self.after is not None and state.length > self.after:
                events += told
            if self._has_ended():
                return events, False
        if self.state.length == self.after:
            events += self._restarts()
        return events, len(lines) == _BATCH

    def _restarts(self) -> list[Event]:
        """Whoever comes back in the middle of a reply may have some of it, and gets it all anew."""
        replies = [] if self._has_restarted else list(self._narrator.writing.values())
        self._has_restarted = True
        return [replace(_Restart(**vars(reply)), seq=self.state.length) for reply in replies]

    def _with_text(self, event: Event) -> Iterator[Event]:
        """The end of a reply comes after whatever of it the reader lacks."""
        if isinstance(event, _Restart):
            yield Discard(**vars(event))
            return
        if not isinstance(event, Replied | Discard):
            yield event
            return
        seq = max(self._seq, min(event.id, event.seq - 1))
        if event.id in self._progress or event.id > self._seq or isinstance(event, Replied):
            yield from self._pieces(event, seq)
        shown = "".join(self._progress.pop(event.id, _Progress()).texts)
        if isinstance(event, Replied):
            stack, agent, id = event.stack, event.agent, event.id
            # A reply that a preview uses again is a single entry, so a reader may get it twice.
            if not event.text.startswith(shown) or (event.text and event.id == event.seq):
                shown = ""
                yield Discard(seq=seq, stack=stack, agent=agent, id=id)
            if rest := event.text[len(shown) :]:
                yield Text(seq=seq, stack=stack, agent=agent, id=id, text=rest)
            if not event.text:
                return
        yield event

    def _pieces(self, reply: Replied | Discard, seq: int) -> Iterator[Event]:
        id, stack, agent = reply.id, reply.stack, reply.agent
        draft, progress = self._live.drafts.get(id), self._progress.setdefault(id, _Progress())
        draft = None if draft and draft.is_dropped else draft or progress.draft
        if draft is not progress.draft:
            if progress.pieces:
                yield Discard(seq=seq, stack=stack, agent=agent, id=id)
            progress = self._progress[id] = _Progress(draft)
        for is_thinking, text in draft.pieces[progress.pieces :] if draft else ():
            progress.pieces += 1
            if not is_thinking:
                progress.texts.append(text)
            kind = Thinking if is_thinking else Text
            yield kind(seq=seq, stack=stack, agent=agent, id=id, text=text)

    def _has_ended(self) -> bool:
        return bool(self._turn and self._turn.end)

    async def _last_event(self) -> Finished | None:
        if self._run:  # so that the next turn finds the session free
            await asyncio.wait([self._run])
        state = self.state
        result = await self._handle.off_loop(self._result) if state.turns else None
        self._handle.narrator = self._narrator
        return Finished(seq=state.length, result=result) if result else None

    def _result(self) -> Result:
        with self._handle.files.in_use():  # so that its files can be read
            result = result_of(self.state, self._turn or self.state.turns[-1], self._typed)
        return replace(result, output=None) if self._is_own and not self._turn else result

    def _error(self) -> BaseException | None:
        if not (self._run and self._run.done()):
            return None
        if self._run.cancelled():
            return KvistError(f"the environment was closed; resume {self._handle.id!r} later")
        return self._run.exception()

    def _log_failure(self) -> None:
        """An error that no reader will raise."""
        error = self._error()
        if error and not self._is_reading and self._run and not self._run.cancelled():
            logger = logging.getLogger("kvist")
            level = logging.INFO if self._handle.resources.is_closing else logging.ERROR
            trace = None if isinstance(error, KvistError) else error
            logger.log(level, "session %r stopped: %s", self._handle.id, error, exc_info=trace)


class _Restart(Discard):
    """Drops what an earlier stream gave. The reply itself goes on."""
