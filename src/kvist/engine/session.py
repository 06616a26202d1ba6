"""A session: one log, and everything that can be done with it."""

import math
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Self

from kvist.core.budget import Budget
from kvist.core.directives import Job
from kvist.core.entries import AnyEntry, OutsideInput, ScopeChange, TurnStart
from kvist.core.questions import Question
from kvist.core.state import State
from kvist.engine import openings, steering
from kvist.engine.catalog import RuntimeCatalog
from kvist.engine.compiling.protocol import Compiler, StubCompiler
from kvist.engine.effects.performer import Watcher
from kvist.engine.journal import read_log
from kvist.engine.keeper import Keeper
from kvist.engine.results import PastTurn, Result, questions_of, result_of, source_of
from kvist.engine.runtime import Runtime
from kvist.engine.task import Task
from kvist.engine.templates import Template
from kvist.errors import KvistError, ProgramError
from kvist.language.checker import check
from kvist.language.program import Instruction, Program
from kvist.oracles.protocol import Oracle
from kvist.stores.memory import MemoryStore
from kvist.stores.protocol import Store
from kvist.threads import on_calling_thread, run_blocking
from kvist.values import Json, storable_text

_MAX_ID_LENGTH = 200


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
        self._keeper = Keeper(MemoryStore(), new_id(), {})

    def _attach(self, store: Store, id: str | None, origin: dict[str, Json]) -> Self:
        self._keeper = Keeper(store, new_id() if id is None else checked_id(id), origin)
        self.runtime._loans = self.runtime._loans._replace(session=self.id)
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
        catalog = await self._catalog()
        if isinstance(self.compiler, StubCompiler) or isinstance(source, Program):
            program = self.compile(source)
        else:
            program = await on_calling_thread(lambda: self.compile(source))
        listing = storable_text(str(program))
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
        return await self._start_jobs([job], budget)

    def task(
        self,
        name: str | Task,
        parameters: Mapping[str, Any] | None = None,
        *,
        agent: str | None = None,
        budget: Budget | None = None,
    ) -> Result:
        """Run a task, and those chained after it, on a fresh stack."""
        return run_blocking(self.atask(name, parameters, agent=agent, budget=budget))

    async def atask(
        self,
        name: str | Task,
        parameters: Mapping[str, Any] | None = None,
        *,
        agent: str | None = None,
        budget: Budget | None = None,
    ) -> Result:
        catalog = RuntimeCatalog(self.runtime)
        job = catalog.prompts.job(name, parameters or {}, agent, catalog.agents)
        return await self._start_jobs([job], budget)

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
        instructions: str | Template | None = None,
        task: str | Template | Task | None = None,
        tools: Iterable[Any] | None = None,
        model: str | Oracle | None = None,
    ) -> None:
        """Change an agent for this session, from its next model call on."""
        catalog, name = RuntimeCatalog(self.runtime), _agent_name(agent)
        with self._state() as state:
            entry = catalog.configuring(state, name, instructions, task, tools, model)
        self._steer(lambda state: [entry])

    def cancel(self) -> None:
        """End the unfinished turn, if there is one."""
        self._steer(steering.cancelling)

    # Reading

    @property
    def id(self) -> str:
        return self._keeper.id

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
        return read_log(self._keeper.store, self.id)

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
        self._keeper.watchers.append(watcher := Watcher(on_entry, on_text))
        try:
            yield
        finally:
            self._keeper.watchers.remove(watcher)

    def _state(self) -> AbstractContextManager[State]:
        return self._keeper.state(self.runtime)

    def _steer(self, change: Callable[[State], Sequence[AnyEntry]]) -> None:
        self._keeper.steer(self.runtime, change)

    async def _catalog(self) -> RuntimeCatalog:
        catalog = RuntimeCatalog(self.runtime)
        await catalog.connect()
        return catalog

    async def _start_jobs(self, jobs: list[Job], budget: Budget | None) -> Result:
        catalog = await self._catalog()
        budget = _checked(budget) or openings.budget_of(catalog, [job.agent for job in jobs])
        return await self._start(catalog, TurnStart(jobs=tuple(jobs), budget=budget))

    async def _start(self, catalog: RuntimeCatalog, start: TurnStart) -> Result:
        def opening(state: State, changes: list[ScopeChange]) -> list[AnyEntry]:
            return [*openings.make_way(state, self.id), *changes, start]

        with self._state() as state:
            openings.require_start(state, start, catalog, self.runtime.scope)
        return await self._keeper.drive(self.runtime, catalog, opening, _only_agent(start))

    async def _carry_on(self, budget: Budget | None, steps: float) -> Result:
        def opening(state: State, changes: list[ScopeChange]) -> list[AnyEntry]:
            inherited = record.inherited if record else 0
            return [*openings.take_over(state, catalog, inherited, budget), *changes]

        with self._state() as state:
            if not state.turns and not state.active:
                raise KvistError(f"session {self.id!r} has no turn to carry on with")
            if not state.open_turn and not state.active:
                return result_of(state, state.turns[-1], RuntimeCatalog(self.runtime).typed)
            agent = _only_agent(state.open_turn.start) if state.open_turn else ""
        catalog, record = await self._catalog(), self._keeper.store.find(self.id)
        return await self._keeper.drive(self.runtime, catalog, opening, agent, steps)


def _only_agent(start: TurnStart) -> str:
    return start.jobs[0].agent if len(start.jobs) == 1 else ""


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
