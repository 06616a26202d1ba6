"""The loop that runs a session: decide, commit the intent, act, commit the result.

From a model's reply to a tool's result:

1. `effects.call_model` returns an `OracleResponse`, which lands in `Driver._arrived`.
2. `_stage` folds it into the state, and asks `core.decide` what follows. That checks the arguments,
   and gives a `ToolCall`; or an `AskHuman`, if the tool needs approval.
3. `_advance` commits the reply and the `ToolCall` together.
4. Only then does `_act` start a `ToolRun`. Its `ToolResult` lands in `_arrived`, and shares
   the next commit with the `AskOracle` that follows. So a round takes two commits.

The intent is committed first so that a crash cannot hide an effect. A `ToolCall` with no result
means "this may have run", and no `ToolCall` means "this did not run".

One driver runs a session at a time. It holds a lease, which it renews as it commits. Each new
holder gets a higher epoch, and the store refuses a write under an old one. So a driver that stalled
and was replaced cannot commit another intent, and starts nothing more.

Others may append without the lease: an answer, a message, a cancellation. So each commit also names
the length that it expects the log to have. If the log is longer, the driver drops what it staged,
folds again from the last snapshot, and decides anew. The commit that ends the lease is checked in
the same way, so a driver never leaves without having seen an answer.

Hooks that come before a call run between steps 2 and 3, after a commit of their own: see
`before_hooks`.

The loop may be a web server's, so each use of the store goes through `off_loop`. A driver that must
stop early leaves its running tools and its lease to `draining`.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from kvist.core.decide import decide, is_step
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
from kvist.engine.collector import collector
from kvist.engine.draining import Drain, release
from kvist.engine.effects import Effects
from kvist.engine.group_commit import GroupCommitter, committer_for
from kvist.engine.journal import HistoryNeeded, Journal, clock, without_history
from kvist.engine.resources import Resources
from kvist.engine.summary import summary_of
from kvist.engine.ticker import POLL_SECONDS
from kvist.engine.tool_run import ToolRun
from kvist.errors import KvistError, SessionBusyError, StoreError, Terminated, describe
from kvist.slots import Claim, Slots
from kvist.stores.protocol import Append
from kvist.threads import has_slot, off_loop, own_loop, owns_loop, thread_limit, waker
from kvist.values import Json

if TYPE_CHECKING:
    from kvist.engine.before_hooks import BeforeHooks

_SUMMARY_SECONDS = 1.0
_MOST_SUMMARIES = 100  # a second, by all the drivers on a loop
_JUST_NOW_SECONDS, _SHORT_LOG = 0.002, 200
_BATCH = 1000
_FOLDED_ON_LOOP = 100  # entries
# How long a driver that stops early waits for its drain, with and without running tools.
_TOOLS_SECONDS, _NO_TOOLS_SECONDS = 0.5, 0.1
_ABOUT_QUESTIONS = {AskHuman, HumanResponse}

FirstEntries: TypeAlias = Callable[[State], Sequence[AnyEntry]]
# An effect in flight goes by its intent's number, and a question by its id.
_Ticket: TypeAlias = int | str


class DriverOptions(NamedTuple):
    """How long a driver waits for things, in seconds.

    Attributes:
        lease: How long its lease lasts without being renewed.
        longest_timer: It waits out a timer up to this long, and leaves others to a later resume.
        worker: Whether it is a fleet's worker. No other driver runs a detached session.
    """

    lease: float = 30.0
    longest_timer: float = 5.0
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
        resources: Resources,
    ) -> None:
        self.paused = self._held_back = self._is_look_due = False
        self._journal, self._effects, self._steps = journal, effects, steps
        self._options, self._resources = options, resources
        self._off_loop = partial(off_loop, resources.store_threads)
        # A tool that runs a session keeps its slot meanwhile, so that session must not need one.
        slots = resources.tool_threads
        self._threads = effects.catalog.threads = Claim(
            Slots(slots.size) if has_slot.get() else slots
        )
        effects.catalog.max_parallel = resources.max_parallel
        self._hooks = effects.catalog.before_hooks = _before_hooks(effects)
        self._unconfirmed: list[AnyEntry] = []  # staged, and not yet acted on
        self._first_entries: FirstEntries | None = first_entries
        self._tasks: dict[_Ticket, asyncio.Task[None]] = {}
        self._arrived: dict[_Ticket, AnyEntry] = {}
        self._crash: BaseException | None = None
        self._wakeup = asyncio.Event()
        self._is_asleep = self._has_news = False
        self._asking: asyncio.Future[bool] | None = None  # for news, while it sleeps
        self._summary: dict[str, Json] = {}  # the last one that was stored, or found good
        self._summary_gap = 0.0
        self._announced = journal.state.length
        self._summarised = self._renewed = self._committed = -math.inf

    @property
    def has_begun(self) -> bool:
        return self._first_entries is None

    async def run(self, epoch: int) -> None:
        """Drive under the lease `epoch`, and see that it ends whatever happens."""
        self._renewed = time.monotonic()
        self._effects.catalog.scripts.on_progress = self._threads.wake = waker(self._wakeup)
        self._resources.drivers.add(self)
        collector.add(self)
        try:
            await self._drive(epoch)
        except (Exception, asyncio.CancelledError) as error:
            await self._leave(epoch, error)
            if isinstance(error, _CrashError) and owns_loop():
                raise error.crash from None
            raise
        except BaseException:  # as good as the end of the process
            self._stop_tools()
            release(self._journal.store, self._journal.session, epoch)
            raise
        else:
            if stopped := self._stop_tools():
                await asyncio.gather(*(run.cleaned_up() for run in stopped))
        finally:
            self._resources.drivers.discard(self)
            collector.discard(self)

    async def _drive(self, epoch: int) -> None:
        with committer_for(self._journal.store, self._resources.store_threads) as committer:
            self._summary_gap = committer.drivers / _MOST_SUMMARIES
            committer.ticker.add(look := partial(self._look, committer), self._options.lease / 6)
            try:
                while await self._advance(committer, epoch):
                    self._raise_if_stopped()  # what `_act` has just made has not started yet
                    if self._tasks:  # a quick one ends here, which spares a turn of the loop
                        await asyncio.sleep(0)
                    self._is_asleep = True
                    await self._wakeup.wait()
                    self._is_asleep = False
                    self._wakeup.clear()
                    self._raise_if_stopped()
            finally:
                committer.ticker.remove(look)
                if self._asking:
                    self._asking.cancel()
                self._threads.close()
                if self._hooks:
                    self._hooks.close()
                for task in self._tasks.values():
                    task.cancel()

    def _raise_if_stopped(self) -> None:
        if self._crash:
            raise self._crash
        if self._resources.is_closing:
            raise KvistError(f"the environment was closed; resume {self._journal.session!r} later")

    def _stop_tools(self) -> list[ToolRun]:
        runs = list(self._effects.tool_runs.values())
        for run in runs:
            run.stop()
        return runs

    async def _leave(self, epoch: int, cause: BaseException) -> None:
        """Hand the running tools and the lease to a drain, and wait for it a little."""
        journal, runs, unstarted = self._journal, {}, []
        if isinstance(cause, asyncio.CancelledError | StoreError):
            unstarted = [entry for entry in self._unconfirmed if isinstance(entry, ToolCall)]
        for seq, run in self._effects.tool_runs.items():
            if not run.started:
                run.stop()
                unstarted.append(run.intent)
            elif seq not in self._arrived:
                runs[run.intent.seq] = run
        patience = _TOOLS_SECONDS if runs or owns_loop() else _NO_TOOLS_SECONDS
        fresh, lease = Journal(journal.store, journal.session, journal.last), self._options.lease
        drain = Drain(fresh, epoch, lease, self._resources, runs, dict(self._arrived), unstarted)
        self._resources.drivers.discard(self)
        if any(isinstance(why, Terminated | SystemExit) for why in cause.args):  # the process ends
            await drain.finish(self._resources.grace)
        elif not await drain.is_released_within(patience) and owns_loop():
            await asyncio.gather(*(run.cleaned_up() for run in drain.stop_async_tools()))

    async def _advance(self, committer: GroupCommitter, epoch: int) -> bool:
        """Commit what has arrived and all that follows, then act. False once the lease is gone."""
        journal, is_behind, has_raced = self._journal, False, False
        if self._has_news:
            is_behind, self._has_news = True, False
        elif self._may_have_news():
            is_behind = await committer.has_news(journal.session, journal.state.length)
        while True:
            if is_behind:
                await self._catch_up()
            after, arrived = journal.state.length, list(self._arrived)
            try:
                with nullcontext() if owns_loop() else without_history():
                    entries, steps, more = await self._stage()
            except HistoryNeeded:  # a full fold would hold up the loop, so it goes to a thread
                self._drop_staged()
                is_behind = True
                continue
            self._unconfirmed = entries
            if save_files := journal.saving_files(entries, after):
                await self._off_loop(save_files)
            going_on = more or self._expects_more(steps)
            append = self._append(epoch, after, entries, going_on)
            outcome = await committer.commit(append) if append else "committed"
            if self._hooks:
                self._hooks.settle(outcome == "committed")
            if outcome == "committed":
                break
            if outcome == "replaced":
                raise SessionBusyError(f"another driver has taken over {journal.session!r}")
            is_behind, self._summary = True, {}
            if entries:  # someone steered first: decide again, from what they wrote
                self._drop_staged()
                await self._off_loop(journal.restore, self._announced)
                has_raced = True

        self._first_entries, self._steps = None, steps
        if append:
            self._committed = time.monotonic()
            journal.note_committed(append.entries)
        for ticket in arrived:
            del self._arrived[ticket]
            self._tasks.pop(ticket, None)
            self._effects.tool_runs.pop(ticket, None)
        self._announce(entries)
        if entries and isinstance(entries[-1], Say):
            for entry in entries:
                if isinstance(entry, Say) and entry._is_shown:
                    await self._effects.say(entry.text)
        if journal.is_snapshot_due(has_raced):
            await self._off_loop(journal.save_snapshot, has_raced)
        if going_on:
            self._act()
        self._unconfirmed = []
        self._threads.settle()
        if more:
            asyncio.get_running_loop().call_soon(self._wakeup.set)
        return going_on

    def _drop_staged(self) -> None:
        self._journal.forget()
        self._threads.close()
        if self._hooks:
            self._hooks.settle(is_committed=False)

    async def _catch_up(self) -> None:
        journal = self._journal
        while lines := await self._off_loop(journal.unread):
            is_long = len(lines) > _FOLDED_ON_LOOP
            self._announce(
                await self._off_loop(journal.take, lines) if is_long else journal.take(lines)
            )

    def _may_have_news(self) -> bool:
        """Whether it pays to ask the store if someone else has appended to the log.

        A commit finds that out too, but much of the log must then be folded again. So we skip the
        question where that is unlikely (we have just committed) or cheap (the log is short).
        """
        is_due, self._is_look_due = self._is_look_due, False
        if is_due and not self._arrived:
            return True
        is_fresh = time.monotonic() - self._committed < _JUST_NOW_SECONDS
        return self.has_begun and not is_fresh and self._journal.state.length >= _SHORT_LOG

    async def _stage(self) -> tuple[list[AnyEntry], float, bool]:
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
        for due, wake in state.timers_by_due() if state.timers else ():
            if due <= now and steps > 0 and self._is_live():
                entries.append(stage(wake, now))
                steps -= 1

        catalog = self._effects.catalog
        if catalog.scripts.computing:
            catalog.scripts.mark_ready(state)
        if hooks := self._hooks:
            hooks.mark_ready(state)
        for stack, _ in self._threads.admit():
            if stack in state.active:
                state.mark_ready(state.active[stack])
        is_saying = False
        while entry := decide(state, catalog):
            # Text is shown before anything that follows it starts. A script's prints go together.
            is_print = isinstance(entry, Say) and entry.line > 0
            if is_saying and not (is_print and is_step(entry)):
                break
            if is_step(entry):
                if steps <= 0:
                    self._held_back = True
                    break
                if hooks and isinstance(entry, AskOracle):
                    if not (hooked := hooks.model_call(state, entry)):
                        del state.ready[entry.stack]
                        continue
                    entry = hooked
                steps -= 1
            if self._effects.is_slow_to_fill(state, entry):
                entry = await self._off_loop(self._effects.fill_in, state, entry)
            else:
                entry = self._effects.fill_in(state, entry)
            entries.append(stage(entry, now))
            if hooks:
                hooks.note_staged(entry)
            is_saying = isinstance(entry, Say) and entry._is_shown
            if (is_saying and not is_print) or len(entries) >= _BATCH:
                return entries, steps, True
        return entries, steps, is_saying and not self._held_back

    def _is_live(self) -> bool:
        turn = self._journal.state.open_turn
        return bool(turn and not (turn.halt or turn.stopping))

    def _expects_more(self, steps: float) -> bool:
        """Whether to keep the lease: something is running, or will be soon."""
        state = self._journal.state
        if state.in_flight or (self._effects.catalog.scripts.computing and self._is_live()):
            return True
        if self._hooks and self._hooks.is_running and self._is_live():
            return True
        soon = time.time() + self._options.longest_timer
        can_go_on = self._is_live() and (
            bool(self._threads.queued or (state.asked and self._effects.can_ask))
            or bool(self._hooks and self._hooks.has_unstarted)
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
        elif self._is_renewal_due(now):
            hold, self._renewed = self._options.lease, now
        elif not entries and not self._is_summary_outdated(now):
            return None
        asks = not _ABOUT_QUESTIONS.isdisjoint(map(type, entries))
        is_due = now - self._summarised > max(self._summary_gap, _SUMMARY_SECONDS)
        if asks or is_due or not going_on or not (entries or hold):
            summary = self._summary = summary_of(self._journal.state)
            self._summarised = now
        lines = list(map(encode, entries))
        return Append(self._journal.session, epoch, after, lines, summary, hold)

    def _is_renewal_due(self, now: float) -> bool:
        return now - self._renewed > self._options.lease / 3

    def _may_summarise(self, now: float) -> bool:
        """Most commits leave the summary out, so it catches up in a lull, such as a long tool."""
        is_lull = now - self._committed > POLL_SECONDS
        is_allowed = is_lull and now - self._summarised > self._summary_gap
        return is_allowed and self._summary.get("length") != self._journal.state.length

    def _is_summary_outdated(self, now: float) -> bool:
        if not self._may_summarise(now):
            return False
        state = self._journal.state
        self._summary = self._summary | {"length": state.length}
        return self._summary != summary_of(state)

    def _act(self) -> None:
        """Make the tasks match the log: start what is newly in flight, and stop what is over."""
        state, effects = self._journal.state, self._effects
        for ticket in [t for t in self._tasks if t not in state.in_flight and t not in state.asked]:
            self._tasks.pop(ticket).cancel()
            if run := effects.tool_runs.pop(ticket, None):
                run.stop()
        for seq, intent in state.in_flight.items():
            if seq not in self._tasks:
                self._start(seq, effects.perform(state, intent))
        if self._hooks and self._steps > 0 and self._is_live():
            self._hooks.start(self._spawn)
        if state.asked and effects.can_ask and self._steps > 0 and self._is_live():
            question = next(iter(state.asked))  # a person answers one at a time
            if question not in self._tasks:
                self._steps -= 1
                self._start(question, effects.ask(state, question))

    def _start(self, ticket: _Ticket, effect: Callable[[], Awaitable[AnyEntry | None]]) -> None:
        self._tasks[ticket] = self._spawn(effect, ticket)

    def _spawn(
        self, effect: Callable[[], Awaitable[AnyEntry | None]], ticket: _Ticket = ""
    ) -> asyncio.Task[None]:
        """Hooks have no ticket, and give no entry."""
        return asyncio.create_task(self._perform(effect, ticket))

    async def _perform(
        self, effect: Callable[[], Awaitable[AnyEntry | None]], ticket: _Ticket
    ) -> None:
        own_loop.set(None)
        has_slot.set(False)
        thread_limit.set(self._threads.slots)
        try:
            if result := await effect():
                self._arrived[ticket] = result
        except asyncio.CancelledError as error:
            if ticket in self._tasks:  # no one but the effect's own code cancelled it
                self._crash = _CrashError(self._journal.session, error)
        except Exception as error:  # a broken IO: not the run's fault
            self._crash = error
        except BaseException as error:
            self._crash = _CrashError(self._journal.session, error)
        self._wakeup.set()

    def _announce(self, entries: list[AnyEntry]) -> None:
        if entries and (unheard := entries[-1].seq - self._announced) > 0:
            self._announced += unheard
            self._effects.announce(entries[-unheard:])

    def _look(self, committer: GroupCommitter) -> None:
        """On each tick. Among many, a driver that only waits sleeps on unless there is news."""
        self._summary_gap = committer.drivers / _MOST_SUMMARIES
        if not self._is_asleep:  # it sees to all this as it commits
            return
        if committer.drivers == 1 or not self._only_waits(time.monotonic()):
            self._is_look_due = True
            self._wakeup.set()
        elif not self._asking:
            self._asking = committer.ask_for_news(self._journal.session, self._journal.state.length)
            self._asking.add_done_callback(self._hear)

    def _only_waits(self, now: float) -> bool:
        """Whether nothing is due but what wakes the driver by itself: a result, or a slot."""
        state, scripts = self._journal.state, self._effects.catalog.scripts
        if state.timers or scripts.computing or self._hooks or self._resources.is_closing:
            return False
        return not (self._is_renewal_due(now) or self._may_summarise(now))

    def _hear(self, answer: asyncio.Future[bool]) -> None:
        """After a failure it reads the log too, and so meets the error where that is handled."""
        self._asking = None
        if not answer.cancelled() and (answer.exception() or answer.result()):
            self._has_news = True
            self._wakeup.set()


def _before_hooks(effects: Effects) -> "BeforeHooks | None":
    if not effects.catalog.hooks:
        return None
    from kvist.engine.before_hooks import BeforeHooks

    chain = effects.hooks
    has_some = chain.of["before_model"] or chain.of["before_tool"]
    return BeforeHooks(chain, effects.catalog.redactor.error) if has_some else None


class _CrashError(KvistError):
    """Stands in for `SystemExit` and its like, which would stop all that shares the event loop."""

    def __init__(self, session: str, crash: BaseException) -> None:
        super().__init__(
            f"session {session!r} was stopped by {describe(crash)}, which counts as a crash: "
            "resume it"
        )
        self.crash = self.__cause__ = crash
