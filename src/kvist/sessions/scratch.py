"""Previews a program apart from its session, up to the first plan, and keeps nothing of that.

The usual driver runs it, so hooks, guards, redaction, time-outs and an eval's playback all apply.
Its entries go to a store of their own, and its state starts as a copy of the little that a program
can read. Tools and hooks are given the real session's id, metadata, memory and store.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec.structs import replace

from kvist.app.catalog import RuntimeCatalog
from kvist.core import entries as e
from kvist.core.budget import Budget
from kvist.core.directives import Wait
from kvist.core.state import AgentStack, State
from kvist.core.trust import Trust
from kvist.engine.attachments import SessionFiles
from kvist.engine.driver import Driver, DriverOptions
from kvist.engine.effects import Effect, Effects
from kvist.engine.journal import Journal
from kvist.engine.playback import refuse_inside_eval
from kvist.engine.watching import Onlookers
from kvist.errors import BadValueError
from kvist.files import Reference
from kvist.sessions.handle import SessionHandle
from kvist.stores.memory import MemoryStore
from kvist.stores.protocol import SessionRecord, Store
from kvist.values import Json

_EARLIER = 0  # stands for the session's own turns among those that were tainted
_AGAIN_SECONDS = 0.1
_END = e.TurnEnd(status="cancelled")


@dataclass
class Report:
    """What a program did. `stopped` says why it could not go on to its end, if so."""

    reads: list[e.ToolCall] = field(default_factory=list)
    results: list[e.ToolResult] = field(default_factory=list)
    holds: list[e.Hold] = field(default_factory=list)
    said: list[str] = field(default_factory=list)
    error: str | None = None
    stopped: str = ""
    untrusted: bool = False


@dataclass(frozen=True)
class Scratch:
    """For one compile of `request`. If that `is_mending`, the turn has begun already.

    All its programs get the same `readings` of the clock and of chance, so that plans can agree.
    """

    handle: SessionHandle
    scope: dict[str, Any]
    catalog: RuntimeCatalog
    request: str
    budget: Budget
    is_mending: bool
    readings: dict[tuple[str, int], Json] = field(default_factory=dict)

    async def run(
        self,
        listing: str,
        seconds: float,
        untrusted: bool = False,
        variables: dict[str, Json] | None = None,
    ) -> Report:
        """The program has these `variables`, or else the session's."""
        refuse_inside_eval()
        handle, real = self.handle, self.catalog
        seed = await handle.read(self.scope, self._seed)
        if not real.deps.is_ready:
            await real.deps.prepare(seed.metadata)
        first: list[e.AnyEntry] = [e.ScopeChange(values=variables or {})]
        if variables is None:
            first = [*await handle.off_loop(handle.unlogged, self.scope, real.redactor)]
        start = e.TurnStart(source=self.request, program=listing, budget=self.budget)
        first.append(
            replace(start, format=e.FORMAT, preview=True, mendable=True, untrusted=untrusted)
        )

        catalog = RuntimeCatalog(real._registry)  # a driver makes its catalog its own
        catalog.deps, catalog.toolboxes, catalog.can_mend = real.deps, real.toolboxes, True
        store, options = MemoryStore(), DriverOptions()
        store.create(SessionRecord(handle.id))
        new_journal = partial(_SeededJournal, store, handle.id, partial(_copy_of, seed))
        journal = new_journal()
        effects = _ReportingEffects(catalog, handle, self.readings)
        driver = Driver(journal, effects, lambda _: first, float("inf"), options, handle.resources)
        files = _ScratchFiles(handle.files, store, lambda: journal.state.files)
        report, loop = effects.report, asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def give_up() -> None:
            """As `cancel` would. To cancel the driver would leave a drain waiting for the tools."""
            nonlocal timer
            if new_journal().steer(lambda state: [_END] if state.open_turn else []):
                report.stopped = "it took too long"
            else:  # it has yet to begin, or is just ending
                timer = loop.call_later(_AGAIN_SECONDS, give_up)

        timer = loop.call_later(seconds, give_up)
        try:
            with files.in_use(), closing(catalog.scripts):
                await driver.run(store.acquire(handle.id, options.lease))
        finally:
            timer.cancel()
        report.untrusted = bool(journal.state.trust.turns - {_EARLIER})
        return report

    def _seed(self, state: State) -> State:
        seed = _copy_of(state)
        seed.files = dict(self.handle.files.known)
        if state.eval:  # it has results and clocks by the number of the turn
            turn = len(state.turns) - self.is_mending
            results = tuple(replace(one, turn=one.turn - turn) for one in state.eval.results)
            seed.eval = replace(state.eval, results=results, clocks=state.eval.clocks[turn:])
        return seed


def _copy_of(state: State) -> State:
    """Without the ledgers, which grow with the log. So a guard may stop what it would let pass."""
    trust = state.trust
    return State(
        scope=dict(state.scope),
        shared={name: dict(values) for name, values in state.shared.items()},
        memory=state.memory,
        metadata=state.metadata,
        eval=state.eval,
        canned=set(state.canned),
        files=dict(state.files),
        trust=Trust(
            variables=dict(trust.variables),
            shared=dict(trust.shared),
            turns={_EARLIER} if trust.turns else set(),
        ),
    )


class _SeededJournal(Journal):
    def __init__(self, store: Store, session: str, seed: Callable[[], State]) -> None:
        self._seed = seed
        super().__init__(store, session)

    def forget(self) -> None:
        super().forget()
        self.state = self._seed()

    def is_snapshot_due(self, after_race: bool = False) -> bool:
        return False


class _ScratchFiles(SessionFiles):
    """It reads the session's files too, and gives it none of those that tools return."""

    def __init__(
        self,
        real: SessionFiles,
        store: Store,
        logged: Callable[[], dict[str, tuple[Reference, ...]]],
    ) -> None:
        super().__init__(real.session, store, real._threads)
        self._real, self.redactor, self.logged_in_run = real, real.redactor, logged

    def read(self, reference: Reference) -> bytes:
        try:
            return super().read(reference)
        except BadValueError:
            return self._real.read(reference)


class _ReportingEffects(Effects):
    """They end the turn in place of any entry that goes beyond reading and holding."""

    def __init__(
        self, catalog: RuntimeCatalog, handle: SessionHandle, readings: dict[tuple[str, int], Json]
    ) -> None:
        super().__init__(catalog, None, handle.store, handle.id, Onlookers([], lambda: None))
        self.report, self._readings, self._taken = Report(), readings, Counter[str]()

    def perform(self, state: State, intent: e.AskOracle | e.ToolCall) -> Effect:
        assert isinstance(intent, e.ToolCall)
        self.report.reads.append(intent)
        return super().perform(state, intent)

    def announce(self, entries: list[e.AnyEntry]) -> None:
        for entry in entries:
            match entry:
                case e.Hold():
                    self.report.holds.append(entry)
                case e.Say(held=True):
                    self.report.said.append(entry.text)
                case e.ToolResult(then=None):
                    self.report.results.append(entry)
                case e.ToolResult(then=Wait()):  # a tool's own, which the preview skips
                    self.report.stopped = "it would wait"

    def is_slow_to_fill(self, state: State, entry: e.AnyEntry) -> bool:
        return False

    def fill_in(self, state: State, entry: e.AnyEntry) -> e.AnyEntry:
        report = self.report
        if isinstance(entry, e.AgentCall) or isinstance(state.stacks.get(entry.stack), AgentStack):
            report.stopped = "it would call an agent"
            return _END
        if isinstance(entry, e.Hold):  # no one reads its diff
            return entry
        match entry := super().fill_in(state, entry):
            case e.Reading(what=what, value=value):
                self._taken[what] += 1
                first = self._readings.setdefault((what, self._taken[what]), value)
                return replace(entry, value=first)
            case e.Halt(status="failed", reason=error) | e.TurnEnd(error=str(error)):
                report.error = error
            case e.Halt():
                report.stopped = entry.reason
            case e.AskHuman(form="plan"):
                report.stopped = report.stopped or entry.partial
            case e.AskHuman():
                report.stopped = "it would ask a question"
            case e.ToolResult(then=Wait()) | e.Apply():  # only a timer leads there with no plan
                report.stopped = "it would wait"
            case _:
                return entry
        return _END
