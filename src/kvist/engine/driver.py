"""The loop that runs a session: decide, commit the intent, act, commit the result.

From a model's reply to a tool's result:

1. `effects.call_model` returns an `OracleResponse`, which lands in `Driver._arrived`.
2. `_stage` folds it into the state, and asks `core.decide` what follows. That checks the arguments,
   and gives a `ToolCall`; or an `AskHuman`, if the tool needs approval.
3. `_advance` commits the reply and the `ToolCall` together.
4. Only then does `_act` start `effects.run_tool`. Its `ToolResult` lands in `_arrived`, and shares
   the next commit with the `AskOracle` that follows. So a round takes two commits.

The intent is committed first so that a crash cannot hide an effect. A `ToolCall` with no result
means "this may have run", and no `ToolCall` means "this did not run".

One driver runs a session at a time. It holds a lease, which it renews as it commits. Each new
holder gets a higher epoch, and the store refuses a write under an old one. So a driver that stalled
and was replaced cannot commit another intent, and starts nothing more.

Others may append without the lease: an answer, a message, a cancellation. So each commit also names
the length that it expects the log to have. If the log is longer, the driver drops what it staged,
folds the log again and decides anew. The commit that ends the lease is checked in the same way, so
a driver never leaves without having seen an answer.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeAlias

from kvist.core.decide import decide
from kvist.core.entries import (
    AnyEntry,
    AskHuman,
    AskOracle,
    HumanResponse,
    Say,
    ToolCall,
    encode,
)
from kvist.core.state import State
from kvist.engine.effects import Effects
from kvist.engine.group_commit import GroupCommitter, committer_for
from kvist.engine.journal import Journal, clock, summary_of
from kvist.errors import SessionBusyError, StoreError
from kvist.stores.protocol import Append, Store

_POLL_SECONDS = 0.1
_SUMMARY_SECONDS = 1.0
_MOST_LOOKS, _MOST_SUMMARIES = 500, 100  # a second, by all the drivers on a loop
_JUST_NOW_SECONDS, _SHORT_LOG = 0.002, 200
_BATCH = 1000
_EFFECTS = AskOracle, ToolCall, Say
_ABOUT_QUESTIONS = {AskHuman, HumanResponse}

FirstEntries: TypeAlias = Callable[[State], Sequence[AnyEntry]]
# An effect in flight goes by its intent's number, and a question by its id.
_Ticket: TypeAlias = int | str


class DriverOptions(NamedTuple):
    """How long a driver waits for things, in seconds.

    Attributes:
        lease: How long its lease lasts without being renewed.
        longest_timer: It waits out a timer up to this long, and leaves others to a later resume.
        grace: How long running tools get to finish when it is interrupted.
        worker: Whether it is a fleet's worker. No other driver runs a detached session.
    """

    lease: float = 30.0
    longest_timer: float = 5.0
    grace: float = 0.5
    worker: bool = False


class Driver:
    """Runs one session until its turn ends, must wait, or has done `steps` effects.

    `first_entries` gives the entries to begin with, or raises. Afterwards, `paused` tells whether
    the driver stopped only because it had no steps left.
    """

    def __init__(
        self,
        journal: Journal,
        effects: Effects,
        first_entries: FirstEntries,
        steps: float,
        options: DriverOptions,
    ) -> None:
        self.paused = self._held_back = False
        self._journal, self._effects, self._steps = journal, effects, steps
        self._options = options
        self._first_entries: FirstEntries | None = first_entries
        self._tasks: dict[_Ticket, asyncio.Task[None]] = {}
        self._arrived: dict[_Ticket, AnyEntry] = {}
        self._crash: BaseException | None = None
        self._wakeup = asyncio.Event()
        self._summary_gap = _SUMMARY_SECONDS
        self._announced = journal.state.length
        self._summarised = self._renewed = self._committed = self._grace_ends = -math.inf

    @property
    def has_begun(self) -> bool:
        return self._first_entries is None

    async def run(self, epoch: int) -> None:
        """Drive under the lease `epoch`, and end that lease whatever happens.

        When cancelled, as by Ctrl-C, it gives running tools a moment, so that few end in doubt.
        """
        driving = asyncio.create_task(self._drive(epoch))
        try:
            await asyncio.shield(driving)
        except asyncio.CancelledError as cancelled:
            self._crash, self._grace_ends = cancelled, time.monotonic() + self._options.grace
            self._wakeup.set()
            await driving
            raise
        if self._crash:
            raise self._crash

    async def _drive(self, epoch: int) -> None:
        self._renewed, going_on = time.monotonic(), True
        loop = asyncio.get_running_loop()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._wakeup.set)

        self._effects.catalog.scripts.on_progress = wake
        with committer_for(self._journal.store) as committer:
            self._look_again_soon(committer)
            try:
                while going_on := await self._advance(committer, epoch):
                    await self._wakeup.wait()
                    self._wakeup.clear()
            finally:
                if going_on:
                    _release(self._journal.store, self._journal.session, epoch)
                self._next_look.cancel()
                for task in self._tasks.values():
                    task.cancel()
                if self._tasks:  # an async tool gets a moment to clean up
                    await asyncio.wait(self._tasks.values(), timeout=1)

    async def _advance(self, committer: GroupCommitter, epoch: int) -> bool:
        """Commit what has arrived and all that follows, then act. False once the lease is gone."""
        journal, is_behind = self._journal, False
        while True:
            if is_behind or self._has_news():
                while news := journal.catch_up():
                    self._announce(news)
            after, arrived = journal.state.length, list(self._arrived)
            entries, steps, more = self._stage()
            going_on = more or self._expects_more(steps)
            append = self._append(epoch, after, entries, going_on)
            outcome = await committer.commit(append) if append else "committed"
            if outcome == "committed":
                break
            if outcome == "replaced":
                raise SessionBusyError(f"another driver has taken over {journal.session!r}")
            is_behind = True
            if entries:  # someone steered first: decide again, from what they wrote
                journal.forget()

        self._first_entries, self._steps = None, steps
        if append:
            self._committed = time.monotonic()
        for ticket in arrived:
            del self._arrived[ticket]
            self._tasks.pop(ticket, None)
        self._announce(entries)
        if entries and isinstance(entries[-1], Say):
            for entry in entries:
                if isinstance(entry, Say) and not entry.captured:
                    await self._effects.say(entry.text)
        if going_on:
            self._act()
        if more:
            asyncio.get_running_loop().call_soon(self._wakeup.set)
        return going_on

    def _has_news(self) -> bool:
        """Whether someone else has appended to the log, as far as it pays to ask.

        A commit finds that out too, but the whole log must then be folded again. So we skip the
        question where that is unlikely (we have just committed) or cheap (the log is short).
        """
        length = self._journal.state.length
        is_fresh = time.monotonic() - self._committed < _JUST_NOW_SECONDS
        if self._arrived and (is_fresh or length < _SHORT_LOG):
            return False
        return self._journal.store.has_news(self._journal.session, length)

    def _stage(self) -> tuple[list[AnyEntry], float, bool]:
        """Fold in the next entries. Also gives the steps left, and whether more follow at once."""
        state, stage, now, steps = self._journal.state, self._journal.stage, clock(), self._steps
        entries = []
        if self._first_entries:
            entries = [stage(entry, now) for entry in self._first_entries(state)]
            state.mark_all_ready()
            steps -= bool(state.in_flight)  # a model call that the last driver did not finish
        for ticket, result in self._arrived.items():
            if ticket in state.in_flight or ticket in state.asked:
                entries.append(stage(result, now))
        self._held_back = False
        if self._crash:
            return entries, steps, False
        for due, wake in state.timers_by_due() if state.timers else ():
            if due <= now and steps > 0 and self._is_live():
                entries.append(stage(wake, now))
                steps -= 1

        catalog = self._effects.catalog
        if catalog.scripts.computing:
            catalog.scripts.mark_ready(state)
        is_saying = False
        while entry := decide(state, catalog):
            # Text is shown before anything that follows it starts. A script's prints go together.
            is_print = isinstance(entry, Say) and entry.line > 0
            if is_saying and not is_print:
                break
            if isinstance(entry, _EFFECTS):
                if steps <= 0:
                    self._held_back = True
                    break
                steps -= 1
            entries.append(stage(self._effects.fill_in(state, entry), now))
            is_saying = isinstance(entry, Say) and not entry.captured
            if (is_saying and not is_print) or len(entries) >= _BATCH:
                return entries, steps, True
        return entries, steps, is_saying and not self._held_back

    def _is_live(self) -> bool:
        turn = self._journal.state.open_turn
        return bool(turn and not (turn.halt or turn.stopping or self._crash))

    def _expects_more(self, steps: float) -> bool:
        """Whether to keep the lease: something is running, or will be soon."""
        state = self._journal.state
        if self._crash:
            running = any(isinstance(intent, ToolCall) for intent in state.in_flight.values())
            return running and time.monotonic() < self._grace_ends
        if state.in_flight or (self._effects.catalog.scripts.computing and self._is_live()):
            return True
        soon = time.time() + self._options.longest_timer
        can_go_on = self._is_live() and (
            bool(state.asked and self._effects.can_ask)
            or any(due <= soon for due in state.timers.values())
        )
        being_asked = any(question in self._tasks for question in state.asked)
        self.paused = self._held_back or can_go_on
        return can_go_on and (steps > 0 or being_asked)

    def _append(
        self, epoch: int, after: int, entries: list[AnyEntry], going_on: bool
    ) -> Append | None:
        """What to commit, if anything: the entries, a change to the lease, and the summary."""
        now, hold, summary = time.monotonic(), None, None
        if not going_on:
            hold = 0.0
        elif now - self._renewed > self._options.lease / 3:
            hold, self._renewed = self._options.lease, now
        elif not entries:
            return None
        asks = not _ABOUT_QUESTIONS.isdisjoint(map(type, entries))
        if asks or hold is not None or now - self._summarised > self._summary_gap:
            summary, self._summarised = summary_of(self._journal.state), now
        lines = list(map(encode, entries))
        return Append(self._journal.session, epoch, after, lines, summary, hold)

    def _act(self) -> None:
        """Make the tasks match the log: start what is newly in flight, and stop what is over."""
        state, effects = self._journal.state, self._effects
        for ticket in [t for t in self._tasks if t not in state.in_flight and t not in state.asked]:
            self._tasks.pop(ticket).cancel()
        for seq, intent in state.in_flight.items():
            if seq not in self._tasks:
                self._start(seq, effects.perform(state, intent))
        if state.asked and effects.can_ask and self._steps > 0 and self._is_live():
            question = next(iter(state.asked))  # a person answers one at a time
            if question not in self._tasks:
                self._steps -= 1
                self._start(question, effects.ask(state, question))

    def _start(self, ticket: _Ticket, effect: Callable[[], Awaitable[AnyEntry | None]]) -> None:
        async def perform() -> None:
            try:
                if result := await effect():
                    self._arrived[ticket] = result
            except asyncio.CancelledError:
                raise
            except BaseException as error:  # Ctrl-C, sys.exit or a broken IO: not the run's fault
                self._crash = error
            self._wakeup.set()

        self._tasks[ticket] = asyncio.create_task(perform())

    def _announce(self, entries: list[AnyEntry]) -> None:
        if entries and (unheard := entries[-1].seq - self._announced) > 0:
            self._announced += unheard
            self._effects.announce(entries[-unheard:])

    def _look_again_soon(self, committer: GroupCommitter) -> None:
        """Steering, timers and the lease need a look even while nothing arrives."""

        def look() -> None:
            self._wakeup.set()
            self._look_again_soon(committer)

        self._summary_gap = max(committer.drivers / _MOST_SUMMARIES, _SUMMARY_SECONDS)
        delay = min(max(committer.drivers / _MOST_LOOKS, _POLL_SECONDS), self._options.lease / 6)
        self._next_look = asyncio.get_running_loop().call_later(delay, look)


def _release(store: Store, session: str, epoch: int) -> None:
    """End the lease of an interrupted driver. If the store cannot be written, it runs out."""
    with contextlib.suppress(StoreError):
        while record := store.find(session):
            if store.commit([Append(session, epoch, record.length, (), hold=0)]) != ["behind"]:
                return
