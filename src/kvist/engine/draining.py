"""What becomes of a driver's running tools when it stops early.

A driver stops early when its caller leaves, as a web client does that disconnects; on Ctrl-C and
SIGTERM; and when its store or one of its tools crashes. Its other tools are still running, and
dropping their results would put calls in doubt whose outcome this process knows.

So the driver hands them to a `Drain`, with its lease. A drain starts nothing. It commits each
result as it comes, and then ends the lease. It runs on a loop of Kvist's own, because the caller's
may be closing. If it must give the lease up first, it still records a result that comes later, for
as long as no one has settled that call.
"""

import asyncio
import atexit
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress

from kvist.core.entries import AnyEntry, Interrupted, ToolCall, ToolResult, encode
from kvist.core.state import State
from kvist.engine.journal import Journal, clock
from kvist.engine.resources import Resources
from kvist.engine.summary import summary_of
from kvist.engine.tool_run import ToolRun
from kvist.errors import KvistError, StoreError
from kvist.stores.protocol import Append, Store
from kvist.threads import background_loop, is_on_a_loop, off_loop, until_done, waker

_LOOK_SECONDS = 0.25
_LETTING_GO_SECONDS = 0.5

_drains: "set[Drain]" = set()


class Drain:
    """`released` is done once the lease has ended.

    Args:
        journal: A new one, since the driver's may have run ahead of the store.
        runs: The tools that are running, by the number of their `ToolCall`.
        arrived: What the driver had yet to commit, by intent or question.
        unstarted: Calls that the driver may have committed, and did not start.
    """

    def __init__(
        self,
        journal: Journal,
        epoch: int,
        lease: float,
        resources: Resources,
        runs: dict[int, ToolRun],
        arrived: dict[int | str, AnyEntry],
        unstarted: list[ToolCall],
    ) -> None:
        self.session, self.resources = journal.session, resources
        self.released: Future[None] = Future()
        self._journal, self._epoch, self._lease = journal, epoch, lease
        self._runs, self._arrived, self._unstarted = runs, arrived, unstarted
        self._began, self._renewed = time.monotonic(), -math.inf
        self._is_awaited = self._must_let_go = self._is_taken_over = False
        self._wake: Callable[[], None] = lambda: None
        _drains.add(self)
        self._running = asyncio.run_coroutine_threadsafe(
            self._run(), background_loop("kvist-drain")
        )

    async def finish(self, seconds: float, *, taking_over: bool = False) -> None:
        """Give the tools so long to end, and then give up the lease all the same."""
        self._hurry()
        if not await self.is_released_within(seconds):
            self._let_go(taking_over)
            await asyncio.gather(*(run.cleaned_up() for run in list(self._runs.values())))
            await self.is_released_within(_LETTING_GO_SECONDS)

    async def is_released_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(until_done(self.released), seconds)
        return self.released.done()

    def is_in(self, store: Store) -> bool:
        """Two stores may use the same id, and two `Store` objects the same file. This blocks."""
        with suppress(StoreError):
            ours, theirs = self._journal.store.find(self.session), store.find(self.session)
            return bool(ours and theirs and ours.created == theirs.created)
        return store is self._journal.store

    def stop_async_tools(self) -> list[ToolRun]:
        """For when their loop is about to stand still."""
        stopped = [run for run in list(self._runs.values()) if not run.is_on_a_thread]
        for run in stopped:
            run.stop()
            if not run.has_result:
                self._runs.pop(run.intent.seq, None)
        self._wake()
        return stopped

    def _hurry(self) -> None:
        self._is_awaited = True
        self._wake()

    def _let_go(self, taking_over: bool = False) -> None:
        self._must_let_go, self._is_taken_over = True, taking_over
        for run in list(self._runs.values()):
            run.stop()
        self._hurry()

    async def _run(self) -> None:
        self._wake = waker(wakeup := asyncio.Event())
        waits = [asyncio.create_task(self._collect(run)) for run in list(self._runs.values())]
        try:
            while await self._go_on():
                with suppress(TimeoutError):
                    await asyncio.wait_for(wakeup.wait(), _LOOK_SECONDS)
                wakeup.clear()
        finally:
            _drains.discard(self)
            self.released.set_result(None)
        await asyncio.gather(*waits)

    async def _go_on(self) -> bool:
        """Commit what there is. A store that fails is tried again, until someone waits for us."""
        is_last_try = self._is_awaited
        try:
            return await off_loop(self.resources.store_threads, self._commit)
        except Exception as error:
            self._journal.forget()
            has_results = self._runs or self._arrived or self._unstarted
            is_patient = time.monotonic() - max(self._renewed, self._began) < self._lease
            if isinstance(error, StoreError) and has_results and is_patient and not is_last_try:
                return True
        journal = self._journal
        await off_loop(
            self.resources.store_threads, release, journal.store, journal.session, self._epoch
        )
        return False

    async def _collect(self, run: ToolRun) -> None:
        ending = None
        with suppress(BaseException):  # it crashed too, and stays in doubt
            ending = await run.ending()
        run.stop()  # which frees its slot
        if ending:
            self._arrived[run.intent.seq] = ending
        self._runs.pop(run.intent.seq, None)
        self._wake()
        await until_done(self.released)
        if isinstance(ending, ToolResult) and run.intent.seq in self._arrived:
            journal = Journal(self._journal.store, self.session, self._journal.last)
            with suppress(KvistError):
                await off_loop(
                    self.resources.store_threads,
                    journal.steer,
                    lambda state: [ending] if _is_unsettled(state, run, ending) else [],
                )

    def _commit(self) -> bool:
        """False once the lease is gone."""
        journal = self._journal
        while True:
            journal.catch_up()
            state, after, now = journal.state, journal.state.length, time.monotonic()
            runs, arrived, letting_go = dict(self._runs), dict(self._arrived), self._must_let_go
            for seq in runs.keys() - state.in_flight.keys():  # the turn was cancelled
                runs.pop(seq).stop()
            entries = list(self._entries(state, runs, arrived, letting_go))
            hold = self._lease if runs and not letting_go else 0
            if hold and not entries and now - self._renewed < hold / 3:
                return True
            if save_files := journal.saving_files(entries, after):
                save_files()
            lines = [encode(journal.stage(entry, clock())) for entry in entries]
            append = Append(self.session, self._epoch, after, lines, summary_of(state), hold)
            if (outcome := journal.store.commit([append])[0]) == "committed":
                self._renewed = now
                for ticket in arrived:
                    del self._arrived[ticket]
            if outcome != "behind":
                return outcome == "committed" and hold > 0
            journal.forget()

    def _entries(
        self,
        state: State,
        runs: dict[int, ToolRun],
        arrived: dict[int | str, AnyEntry],
        letting_go: bool,
    ) -> Iterator[AnyEntry]:
        for ticket, entry in arrived.items():
            if ticket in state.in_flight or ticket in state.asked:
                yield entry
        for call in self._unstarted:
            if state.in_flight.get(call.seq) == call:
                yield Interrupted(stack=call.stack, slot=call.slot, cause="unstarted")
        for seq, run in runs.items() if letting_go and self._is_taken_over else ():
            if seq not in arrived:
                why = "its caller left, and it may still be running"
                why = why if run.is_on_a_thread else "its caller left, and it was cancelled"
                call = run.intent
                yield Interrupted(stack=call.stack, slot=call.slot, cause="stopped", detail=why)


def _is_unsettled(state: State, run: ToolRun, result: ToolResult) -> bool:
    """Whether the log still lacks this attempt's result, and no person has given one."""
    intent = run.intent
    if intent.seq in state.in_flight:
        return True
    stack = state.active.get(intent.stack)
    call = stack.calls.get(intent.slot) if stack else None
    if not call or result.changes:  # shared state may have moved on
        return False
    is_open = call.phase == "doubt" or bool(state.doubt_about(intent.stack, intent.slot))
    return is_open and (call.key, call.attempts) == (intent.key, run.attempt)


def release(store: Store, session: str, epoch: int) -> None:
    """End a lease, and write nothing. If the store cannot be written, the lease runs out."""
    length = 0  # a first try comes before any read: one that fails frees the lease for this process
    with suppress(StoreError):
        while store.commit([Append(session, epoch, length, (), hold=0)]) == ["behind"]:
            length = record.length if (record := store.find(session)) else 0


def drains_of(session: str) -> list[Drain]:
    return [drain for drain in list(_drains) if drain.session == session]


def wind_down(resources: Resources, seconds: float) -> None:
    """Give an environment's drains so long to end, and then end their leases. This blocks."""
    deadline = time.monotonic() + seconds
    while resources.is_closing and resources.drivers and time.monotonic() < deadline + 0.3:
        time.sleep(0.01)  # until each has become a drain
    drains = [drain for drain in list(_drains) if drain.resources is resources]
    _finish(drains, deadline - time.monotonic())


def _finish(drains: Iterable[Drain], seconds: float) -> None:
    pending = {drain.released: drain for drain in drains}
    for drain in pending.values():
        drain._hurry()
        if is_on_a_loop():
            drain.stop_async_tools()
    late = wait(pending, max(seconds, 0)).not_done
    for released in late:
        pending[released]._let_go()
    wait(late, _LETTING_GO_SECONDS)


atexit.register(lambda: _finish(list(_drains), 0))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drains.clear)
