"""A session: one log, and everything that can be done with it."""

import asyncio
import math
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from kvist.core.budget import Budget
from kvist.core.directives import Job
from kvist.core.entries import AnyEntry, OutsideInput, ScopeChange, TurnStart
from kvist.core.questions import Question
from kvist.core.state import State
from kvist.engine import openings, steering
from kvist.engine.catalog import RuntimeCatalog
from kvist.engine.compiling.protocol import Compiler, StubCompiler
from kvist.engine.driver import LEASE_SECONDS, Driver
from kvist.engine.effects.performer import Effects, Watcher
from kvist.engine.journal import Journal, read_log
from kvist.engine.results import PastTurn, Result, questions_of, result_of, source_of
from kvist.engine.runtime import Runtime
from kvist.engine.scope import ScopeMirror
from kvist.errors import KvistError, ProgramError, SessionBusyError
from kvist.language.checker import check
from kvist.language.parser import parse
from kvist.language.program import Instruction, Program, walk
from kvist.oracles.protocol import Oracle
from kvist.stores.memory import MemoryStore
from kvist.stores.protocol import SessionRecord, Store
from kvist.threads import on_calling_thread, run_blocking
from kvist.values import Json, storable_text

_MAX_ID_LENGTH = 200
_LETTING_GO_TRIES = 40


class Session:
    """Runs programs and agents on an append-only log.

    Made directly, it lives in memory. `Environment.session` gives one that lasts.
    """

    def __init__(self, compiler: Compiler | None = None, runtime: Runtime | None = None) -> None:
        self.compiler = compiler or StubCompiler()
        self.runtime = runtime or Runtime()
        compiles = hasattr(self.compiler, "compile") and not isinstance(self.compiler, type)
        if not compiles or not isinstance(self.runtime, Runtime):
            raise KvistError("Session takes a compiler, such as StubCompiler(), and then a Runtime")
        self._journal = Journal(MemoryStore(), new_id())
        self._spare: Journal | None = None
        self._origin: dict[str, Json] = {}
        self._lock = threading.RLock()
        self._mirror = ScopeMirror()
        self._watchers: list[Watcher] = []

    def _attach(self, store: Store, id: str | None, origin: dict[str, Json]) -> Self:
        self._journal = Journal(store, new_id() if id is None else checked_id(id))
        self._origin = origin
        with self._state():
            return self

    def __repr__(self) -> str:
        return f"<Session {self.id!r}>"

    # Running

    def turn(self, source: str | Program, *, budget: Budget | None = None) -> Result:
        """Compile, check and run a program. The scope lasts from turn to turn."""
        return run_blocking(self.aturn(source, budget=budget))

    async def aturn(self, source: str | Program, *, budget: Budget | None = None) -> Result:
        with self._state() as state:
            openings.make_way(state, self.id)
        if isinstance(self.compiler, StubCompiler) or isinstance(source, Program):
            program = self.compile(source)
        else:
            program = await on_calling_thread(lambda: self.compile(source))
        catalog, listing = RuntimeCatalog(self.runtime), storable_text(str(program))
        parse(listing)  # a program built by hand may be one that cannot be written down
        with self._state() as state:
            openings.require_agents(state, walk(program.instructions), catalog)
        typed = "" if program.source == listing else storable_text(program.source)
        start = TurnStart(source=typed, program=listing, budget=_checked(budget) or Budget())
        return await self._start(catalog, start)

    def compile(self, source: str | Program) -> Program:
        """The checked program that `turn` would run, for a person to read first."""
        with self._state():
            context = RuntimeCatalog(self.runtime).context()
        if isinstance(source, Program):
            program = source
        elif not _text(source, "a request").strip():
            raise KvistError("the request is empty")
        else:
            program = self.compiler.compile(source, context)
            if not isinstance(program, Program):
                raise KvistError(f"a compiler gives a Program, not {type(program).__name__}")
            program = Program(program.instructions, source)
        if not all(isinstance(step, Instruction) for step in program.instructions):
            raise KvistError("a Program holds instructions; get one from a compiler")
        if problems := check(program, context):
            raise ProgramError(problems)
        return program

    def call(self, agent: str, prompt: str, *, budget: Budget | None = None) -> Result:
        """Go on with the agent's main conversation."""
        return run_blocking(self.acall(agent, prompt, budget=budget))

    async def acall(self, agent: str, prompt: str, *, budget: Budget | None = None) -> Result:
        job = Job(_agent_name(agent), _text(prompt, "a prompt"), main=True)
        return await self._start_jobs(RuntimeCatalog(self.runtime), [job], budget)

    def resume(self, budget: Budget | None = None) -> Result:
        """Carry on with the unfinished turn, under a new budget if one is given."""
        return run_blocking(self.aresume(budget))

    async def aresume(self, budget: Budget | None = None) -> Result:
        return await self._carry_on(_checked(budget), math.inf)

    # Steering, which works from any process, also while a driver is live

    def answer(self, id: str, text: str) -> None:
        """Record the answer to a question. `resume` then carries on."""
        question = _text(id, "a question's id")
        self._steer(lambda state: steering.answering(state, question, text))

    def send(self, agent: str, text: str) -> None:
        """Leave a message on the agent's main stack. If it is idle, `resume` wakes it."""
        name = RuntimeCatalog(self.runtime).agent(_agent_name(agent)).name
        entry = OutsideInput(stack=name, agent=name, text=_text(text, "a message"))
        self._steer(lambda state: [entry])

    def configure(
        self,
        agent: str,
        *,
        instructions: str | None = None,
        task: str | None = None,
        tools: Iterable[Any] | None = None,
        model: str | Oracle | None = None,
    ) -> None:
        """Change an agent for this session, from its next model call on."""
        catalog = RuntimeCatalog(self.runtime)
        entry = catalog.configuring(_agent_name(agent), instructions, task, tools, model)
        self._steer(lambda state: [entry])

    def cancel(self) -> None:
        """End the unfinished turn, if there is one."""
        self._steer(steering.cancelling)

    # Reading

    @property
    def id(self) -> str:
        return self._journal.session

    @property
    def scope(self) -> dict[str, Any]:
        with self._state():
            return self.runtime.scope

    @property
    def questions(self) -> list[Question]:
        with self._state() as state:
            return questions_of(state)

    @property
    def history(self) -> list[PastTurn]:
        typed = RuntimeCatalog(self.runtime).typed
        with self._state() as state:
            return [
                PastTurn(t.start.seq, source_of(t), t.start.program, result_of(state, t, typed))
                for t in state.turns
            ]

    @property
    def log(self) -> list[AnyEntry]:
        return read_log(self._journal.store, self.id)

    @property
    def stacks(self) -> dict[str, list[AnyEntry]]:
        """The entries of each program, loop pass and agent conversation, by its name."""
        stacks: dict[str, list[AnyEntry]] = {}
        for entry in self.log:
            if entry.stack:
                stacks.setdefault(entry.stack, []).append(entry)
        return stacks

    @contextmanager
    def watch(
        self,
        *,
        on_entry: Callable[[AnyEntry], object] | None = None,
        on_text: Callable[[str, str], object] | None = None,
    ) -> Iterator[None]:
        """Follow the runs made inside this block.

        `on_entry(entry)` gets each entry once it is committed, and `on_text(agent, text)` each
        piece of a reply as the model writes it. Both run on the driver's loop: keep them quick.
        """
        self._watchers.append(watcher := Watcher(on_entry, on_text))
        try:
            yield
        finally:
            self._watchers.remove(watcher)

    @contextmanager
    def _state(self) -> Iterator[State]:
        with self._lock:
            self._journal.catch_up()
            self._mirror.refresh(self.runtime.scope, self._journal.state.scope)
            yield self._journal.state

    def _steer(self, change: Callable[[State], Sequence[AnyEntry]]) -> None:
        with self._state() as state:
            if state.length or change(state):
                self._create()
                self._journal.steer(change)

    def _create(self) -> None:
        if not self._journal.state.length:
            self._journal.store.create(SessionRecord(self.id, origin=self._origin))

    async def _start_jobs(
        self, catalog: RuntimeCatalog, jobs: list[Job], budget: Budget | None
    ) -> Result:
        with self._state() as state:
            for job in jobs:
                catalog.setup_of(state, job.agent)
        budget = _checked(budget) or openings.budget_of(catalog, [job.agent for job in jobs])
        return await self._start(catalog, TurnStart(jobs=tuple(jobs), budget=budget))

    async def _start(self, catalog: RuntimeCatalog, start: TurnStart) -> Result:
        return await self._drive(
            catalog, lambda state, changes: [*openings.make_way(state, self.id), *changes, start]
        )

    async def _carry_on(self, budget: Budget | None, steps: float) -> Result:
        catalog = RuntimeCatalog(self.runtime)
        with self._state() as state:
            if not state.turns and not state.active:
                raise KvistError(f"session {self.id!r} has no turn to carry on with")
            if not state.open_turn and not state.active:
                return result_of(state, state.turns[-1], catalog.typed)
        record = self._journal.store.find(self.id)
        inherited = record.inherited if record else 0
        return await self._drive(
            catalog,
            lambda state, changes: [
                *openings.take_over(state, catalog, inherited, budget),
                *changes,
            ],
            steps,
        )

    async def _drive(
        self,
        catalog: RuntimeCatalog,
        opening: Callable[[State, list[ScopeChange]], list[AnyEntry]],
        steps: float = math.inf,
    ) -> Result:
        store = self._journal.store
        with self._state():
            changes = self._mirror.changes(self.runtime.scope)
        epoch = await self._acquire()
        with self._lock:
            # The driver's state runs ahead of the store, so readers get a journal of their own.
            journal, self._journal = self._journal, self._spare or Journal(store, self.id)
        effects = Effects(catalog, self.runtime.io, store, self.id, self._watchers)
        driver = Driver(journal, effects, lambda state: opening(state, changes), steps)
        try:
            await driver.run(epoch)
        finally:
            if driver.opened:
                with self._lock:
                    self._mirror.note_logged(changes)
        with self._lock:
            self._journal, self._spare = journal, self._journal
            self._mirror.refresh(self.runtime.scope, journal.state.scope)
            return result_of(journal.state, journal.state.turns[-1], catalog.typed)

    async def _acquire(self) -> int:
        self._create()
        for _ in range(_LETTING_GO_TRIES):
            try:
                return self._journal.store.acquire(self.id, LEASE_SECONDS)
            except SessionBusyError:
                with self._state() as state:
                    if state.open_turn:
                        raise
            await asyncio.sleep(0.05)  # its turn has just been cancelled, so it is letting go
        return self._journal.store.acquire(self.id, LEASE_SECONDS)


def new_id() -> str:
    return secrets.token_hex(6)


def checked_id(id: str) -> str:
    if not isinstance(id, str) or not id.strip() or not id.isprintable():
        raise KvistError(f"a session's id is one line of printable text, not {id!r}")
    if len(id) > _MAX_ID_LENGTH:
        raise KvistError(f"a session's id has at most {_MAX_ID_LENGTH} characters")
    return id


def _text(text: str, what: str) -> str:
    if not isinstance(text, str):
        raise KvistError(f"{what} is text, not {type(text).__name__}")
    return storable_text(text)


def _agent_name(agent: object) -> str:
    return _text(getattr(agent, "name", agent), "an agent's name")  # type: ignore[arg-type]


def _checked(budget: Budget | None) -> Budget | None:
    if not isinstance(budget, Budget | None):
        raise KvistError(f"budget= takes a Budget, such as Budget(calls=200), not {budget!r}")
    return budget
