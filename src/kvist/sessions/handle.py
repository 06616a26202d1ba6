"""One process's hold on a stored session: a cache of its state, and the way to a driver.

Folding a long log takes time, so the handle keeps the state and folds only what is new. Any thread
may read it, under a lock. Through `recent`, an environment's handles of one session share both.

Whoever holds the lock may be waiting for the store, so async code never waits for it on the loop.
"""

import asyncio
import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from kvist.app.catalog import RuntimeCatalog
from kvist.app.io import IO
from kvist.app.redaction import Redactor
from kvist.core.budget import Meter
from kvist.core.entries import AnyEntry, ScopeChange, encode
from kvist.core.state import State
from kvist.engine import tracing
from kvist.engine.attachments import SessionFiles
from kvist.engine.draining import drains_of, release
from kvist.engine.driver import Driver, DriverOptions
from kvist.engine.effects import Effects
from kvist.engine.journal import Journal
from kvist.engine.playback import refuse_inside_eval
from kvist.engine.resources import Resources
from kvist.engine.watching import Onlookers, Watcher
from kvist.errors import KvistError, SessionBusyError
from kvist.history.results import Result, result_of
from kvist.language.program import Program
from kvist.sessions.recent import Journals, RecentStates
from kvist.sessions.steering import describing
from kvist.stores.protocol import SessionRecord, Store
from kvist.threads import Job, off_loop
from kvist.values import Json, to_json

if TYPE_CHECKING:
    from kvist.history.narration import Narrator

T = TypeVar("T")

_LETTING_GO_TRIES = 40
_NO_STATE = State()

# Attempts at a lease that outlast their callers, each with its session. They give it straight back.
_abandoned: dict[object, str] = {}


class _Lease(NamedTuple):
    epoch: int
    journal: Journal
    changes: list[ScopeChange]


class SessionHandle:
    """Safe from any thread. The session enters the store with its first entry.

    `open_store` gives the same store each time. It may block the first time. `last_seen` is the
    state as of the last look, and `seen_length` its length then, since others may fold on.
    """

    def __init__(
        self,
        open_store: Callable[[], Store],
        id: str,
        origin: dict[str, Json],
        resources: Resources,
        recent: RecentStates | None = None,
    ) -> None:
        self.open_store, self.id, self.origin, self.resources = open_store, id, origin, resources
        self.options = DriverOptions()
        self.metadata: dict[str, Json] = {}  # that is yet to be checked against the log's
        self.watchers: list[Watcher] = []
        self.narrator: Narrator | None = None  # as the last stream left it
        # Programs that are yet to run, each with what its compile took. The turn is charged that.
        self.compiled: deque[tuple[Program, Meter]] = deque(maxlen=20)
        self.last_seen, self.seen_length = _NO_STATE, 0
        self._recent = recent
        self._opened: list[Journals] = []
        self._mirror = ScopeMirror()
        self.files = SessionFiles(id, threads=resources.store_threads)

    @property
    def store(self) -> Store:
        return self.open_store()

    @property
    def checked_store(self) -> Store:
        """For what reads the log with no fold. The session's metadata is checked first."""
        if self.metadata:
            with self._lock:
                self._journal.catch_up()
                self._describe()
        return self.store

    @property
    def _journals(self) -> Journals:
        """This blocks the first time. Of threads that race, all use what the first one got."""
        if not self._opened:
            opening = self._recent.journals_of if self._recent else Journals
            self._opened.append(opening(self.store, self.id))
        return self._opened[0]

    @property
    def _journal(self) -> Journal:
        return self._journals.current

    @property
    def _lock(self) -> "threading.RLock":
        return self._journals.lock

    def _note_seen(self, scope: dict[str, Any]) -> State:
        state = self.last_seen = self._journal.state
        self.seen_length = state.length
        self._mirror.refresh(scope, state.scope)
        if self._recent:
            self._recent.note_use(self.id, self._journals)
        return state

    async def off_loop(self, function: Callable[..., T], /, *args: Any) -> T:
        return await off_loop(self.resources.store_threads, function, *args)

    async def read(self, scope: dict[str, Any], function: Callable[[State], T]) -> T:
        """`function` of the present state."""

        def read() -> T:
            with self.state(scope) as state:
                return function(state)

        return await self.off_loop(read)

    @contextmanager
    def state(self, scope: dict[str, Any]) -> Iterator[State]:
        self.files.store = self.store
        with self._lock, self.files.in_use():
            self._journal.catch_up()
            if self.metadata:
                self._describe()
            self.files.logged = self._journal.state.files
            yield self._note_seen(scope)

    def _describe(self) -> None:
        describe = partial(describing, metadata=self.metadata)
        if describe(self._journal.state):
            self._create()
            self._journal.steer(describe)
        self.metadata = {}

    def steer(
        self, scope: dict[str, Any], change: Callable[[State], Sequence[AnyEntry]]
    ) -> list[AnyEntry]:
        with self.state(scope) as state:
            if not (state.length or change(state)):
                return []
            self._create()
            entries = self._journal.steer(change)
            self.last_seen = self._journal.state  # it may have been folded anew
            if not self.last_seen.open_turn and self._journal.is_snapshot_due():
                self._journal.save_snapshot()  # a refused plan ends its turn with no driver
            return entries

    def unlogged(self, scope: dict[str, Any], redactor: Redactor) -> list[ScopeChange]:
        """The user's changes to the scope, as the next run will log them."""
        with self.state(scope) as state:
            return redactor.scope(self._mirror.changes(scope), state.scope)

    def steer_with_scope(
        self,
        scope: dict[str, Any],
        change: Callable[[State], Sequence[AnyEntry]],
        redactor: Redactor,
    ) -> None:
        """Also log the user's changes to the scope, as a driver would, and create the session."""
        with self.state(scope) as state:
            self._create()
            if (changes := self._mirror.changes(scope)) or change(state):
                logged = redactor.scope(changes, state.scope)
                self._journal.steer(lambda state: [*change(state), *logged])
                self._mirror.note_logged(changes)

    async def drive(
        self,
        scope: dict[str, Any],
        catalog: RuntimeCatalog,
        io: IO | None,
        first_entries: Callable[[State, list[ScopeChange]], list[AnyEntry]],
        agent: str,
        steps: float = math.inf,
    ) -> Result:
        """`first_entries` gets the user's changes to the scope. `agent` is the turn's only one."""
        refuse_inside_eval()
        epoch, journal, changes = await self._acquire(scope)
        live = partial(self.resources.lives.find, journal.store, self.id)
        self.files.logged_in_run = lambda: journal.state.files
        onlookers = Onlookers(self.watchers, live)
        effects = Effects(catalog, io, journal.store, self.id, onlookers)
        driver = Driver(
            journal,
            effects,
            lambda state: first_entries(state, catalog.redactor.scope(changes, state.scope)),
            steps,
            self.options,
            self.resources,
        )

        def take_back() -> Result:
            self._journals.take_back(journal)
            state = self._note_seen(scope)
            return result_of(state, state.turns[-1], catalog.typed)

        operation = "invoke_agent" if agent else "invoke_workflow"
        with tracing.span(operation, agent, self.id, agent_name=agent) as span, self.files.in_use():
            try:
                await driver.run(epoch)
            finally:
                catalog.scripts.close()
                onlookers.close()
                self._journal.last = max(self._journal.last, journal.last)
                if driver.has_begun:
                    self._mirror.note_logged(changes)
            result = await self._when_unlocked(take_back)
            if driver.paused and result.status == "waiting":
                result = replace(result, status="paused")
            if span and result.status == "failed":
                tracing.mark_failed(span, "failed")
            return result

    async def _when_unlocked(self, function: Callable[[], T]) -> T:
        """For quick work under the lock, which is nearly always free. A thread would cost more."""
        while not self._lock.acquire(blocking=False):
            await asyncio.sleep(0.002)
        try:
            return function()
        finally:
            self._lock.release()

    def _create(self) -> None:
        if not self._journal.state.length:
            self.store.create(SessionRecord(self.id, origin=self.origin))

    async def _acquire(self, scope: dict[str, Any]) -> _Lease:
        """Wait for a driver that is only letting go, and for what it left running here."""
        threads, tries = self.resources.store_threads, 0
        while True:
            drains, is_abandoned = drains_of(self.id), self.id in list(_abandoned.values())
            try:
                return await off_loop(threads, self._lease, scope, if_cancelled=self._give_back)
            except SessionBusyError:
                tries += 1
                if tries > _LETTING_GO_TRIES:
                    raise
                drains = list({*drains, *drains_of(self.id)})
                if drains := [d for d in drains if await self.off_loop(d.is_in, self.store)]:
                    for drain in drains:
                        await drain.finish(drain.resources.grace, taking_over=True)
                    continue
                if not is_abandoned and await self.read(scope, lambda state: bool(state.open_turn)):
                    raise
            await asyncio.sleep(0.05)

    def _lease(self, scope: dict[str, Any]) -> _Lease:
        with self.state(scope):
            changes = self._mirror.changes(scope)
            self._create()
        epoch = self.store.acquire(self.id, self.options.lease)
        try:
            with self.state(scope):  # now that it cannot be removed: is it still the same log?
                journal = self._journals.lend()
        except BaseException:
            release(self.store, self.id, epoch)
            raise
        return _Lease(epoch, journal, changes)

    def _give_back(self, attempt: Job[_Lease]) -> None:
        def give_back() -> None:
            try:
                if not attempt.exception():
                    release(self.store, self.id, attempt.result().epoch)
            finally:
                del _abandoned[attempt]

        _abandoned[attempt] = self.id
        attempt.add_done_callback(lambda _: Job(give_back, self.resources.store_threads))


class ScopeMirror:
    """Keeps `session.scope`, a plain dict that the user may change, in step with the log's.

    It remembers the values that both last had, and so can tell which side has changed since.
    """

    def __init__(self) -> None:
        self._seen: dict[str, Json] = {}
        self._logged: deque[ScopeChange] = deque()

    def refresh(self, scope: dict[str, Any], logged: dict[str, Json]) -> None:
        """Bring over what the log has changed, and leave the user's own changes in place."""
        while self._logged:
            change = self._logged.popleft()
            kept = {name: value for name, value in self._seen.items() if name not in change.removed}
            self._seen = kept | change.values
        if not (logged or self._seen):
            return
        for name, value in logged.items():
            if name not in self._seen or not _same(self._seen[name], value):
                scope[name] = deepcopy(value)
        for name in self._seen.keys() - logged.keys():
            scope.pop(name, None)
        self._seen = dict(logged)

    def changes(self, scope: dict[str, Any]) -> list[ScopeChange]:
        """The entry, if any, that logs what the user has changed."""
        values = {}
        for name, given in scope.items():
            if not isinstance(name, str):
                raise KvistError(f"the scope's names are text, and {name!r} is not")
            value = to_json(given, f"the variable {name!r}")
            if name not in self._seen or not _same(self._seen[name], value):
                values[name] = value
        removed = tuple(name for name in self._seen if name not in scope)
        return [ScopeChange(values=values, removed=removed)] if values or removed else []

    def note_logged(self, changes: list[ScopeChange]) -> None:
        """It needs no lock: the next `refresh` takes them in."""
        self._logged += changes


def _same(one: Json, other: Json) -> bool:
    return one is other or encode(one) == encode(other)  # == alone takes True for 1
