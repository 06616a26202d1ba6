"""Keeps one session's state current, and lends it to readers, to steering and to a driver."""

import asyncio
import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from kvist.core.budget import Meter
from kvist.core.entries import AnyEntry, ScopeChange
from kvist.core.state import State
from kvist.engine import tracing
from kvist.engine.catalog import RuntimeCatalog
from kvist.engine.driver import Driver
from kvist.engine.effects.performer import Effects, Watcher
from kvist.engine.journal import Journal
from kvist.engine.results import Result, result_of
from kvist.engine.runtime import Runtime
from kvist.engine.scope import ScopeMirror
from kvist.engine.terms import Terms
from kvist.errors import SessionBusyError
from kvist.language.program import Program
from kvist.stores.protocol import SessionRecord, Store
from kvist.values import Json

_LETTING_GO_TRIES = 40


class Keeper:
    """Safe from any thread. The session enters the store with its first entry."""

    def __init__(self, store: Store, id: str, origin: dict[str, Json]) -> None:
        self.store, self.id, self.origin = store, id, origin
        self.terms = Terms()
        self.watchers: list[Watcher] = []
        # Programs that are yet to run, each with what its compile took. The turn is charged that.
        self.compiled: deque[tuple[Program, Meter]] = deque(maxlen=20)
        self._journal = Journal(store, id)
        self._spares: list[Journal] = []
        self._lock = threading.RLock()
        self._mirror = ScopeMirror()

    @property
    def last_seen(self) -> State:
        """Without a look at the store."""
        return self._journal.state

    @contextmanager
    def state(self, runtime: Runtime) -> Iterator[State]:
        with self._lock:
            self._journal.catch_up()
            self._mirror.refresh(runtime.scope, self._journal.state.scope)
            yield self._journal.state

    def steer(self, runtime: Runtime, change: Callable[[State], Sequence[AnyEntry]]) -> None:
        with self.state(runtime) as state:
            if state.length or change(state):
                self._create()
                self._journal.steer(change)

    def steer_with_scope(
        self, runtime: Runtime, change: Callable[[State], Sequence[AnyEntry]]
    ) -> None:
        """Also log the user's changes to the scope, as a driver would, and create the session."""
        with self.state(runtime) as state:
            self._create()
            if (changes := self._mirror.changes(runtime.scope)) or change(state):
                self._journal.steer(lambda state: [*change(state), *changes])
                self._mirror.note_logged(changes)

    async def drive(
        self,
        runtime: Runtime,
        catalog: RuntimeCatalog,
        opening: Callable[[State, list[ScopeChange]], list[AnyEntry]],
        agent: str,
        steps: float = math.inf,
    ) -> Result:
        """`opening` places the user's changes to the scope. `agent` is the turn's only one."""
        with self.state(runtime):
            changes = self._mirror.changes(runtime.scope)
        epoch = await self._acquire(runtime)
        with self._lock:
            # The driver's state runs ahead of the store, so readers get a journal of their own.
            journal = self._journal
            self._journal = self._spares.pop() if self._spares else Journal(self.store, self.id)
        effects = Effects(catalog, runtime.io, self.store, self.id, self.watchers)
        driver = Driver(journal, effects, lambda state: opening(state, changes), steps, self.terms)
        operation = "invoke_agent" if agent else "invoke_workflow"
        with tracing.span(operation, agent, self.id, agent_name=agent) as span:
            try:
                await driver.run(epoch)
            finally:
                catalog.scripts.close()
                if driver.opened:
                    with self._lock:
                        self._mirror.note_logged(changes)
            with self._lock:
                self._journal, self._spares = journal, [self._journal]
                self._mirror.refresh(runtime.scope, journal.state.scope)
                result = result_of(journal.state, journal.state.turns[-1], catalog.typed)
            if driver.paused and result.status == "waiting":
                result = replace(result, status="paused")
            if span and result.status == "failed":
                tracing.mark_failed(span, "failed")
            return result

    def _create(self) -> None:
        if not self._journal.state.length:
            self.store.create(SessionRecord(self.id, origin=self.origin))

    async def _acquire(self, runtime: Runtime) -> int:
        self._create()
        for _ in range(_LETTING_GO_TRIES):
            try:
                return self.store.acquire(self.id, self.terms.lease)
            except SessionBusyError:
                with self.state(runtime) as state:
                    if state.open_turn:
                        raise
            await asyncio.sleep(0.05)  # its turn has just been cancelled, so it is letting go
        return self.store.acquire(self.id, self.terms.lease)
