"""A session: one log, and everything that can be done with it."""

import copy
import inspect
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from copy import deepcopy
from typing import TYPE_CHECKING, Any, Self

from kvist.app.agent import Agent
from kvist.app.catalog import RuntimeCatalog
from kvist.app.io import IO, ClickIO
from kvist.app.registry import Named, Registry
from kvist.app.task import Task
from kvist.app.templates import Template
from kvist.compiler.protocol import Compiler, StubCompiler
from kvist.core.budget import Budget
from kvist.core.directives import Job
from kvist.core.entries import AnyEntry, OutsideInput
from kvist.core.questions import Question
from kvist.core.state import State
from kvist.engine.effects import Watcher
from kvist.engine.journal import read_log, source_of
from kvist.errors import KvistError
from kvist.history import forks
from kvist.history.results import PastTurn, Result, questions_of, result_of
from kvist.language.program import Program
from kvist.oracles.protocol import Oracle
from kvist.sessions import steering
from kvist.sessions.handle import SessionHandle
from kvist.sessions.runner import Runner, checked_text
from kvist.stores.ids import checked_id, checked_scope, new_id
from kvist.stores.memory import MemoryStore
from kvist.stores.protocol import Store
from kvist.threads import run_blocking
from kvist.values import Json

if TYPE_CHECKING:
    from kvist.history.diff import Comparison
    from kvist.history.replay import Difference


_TERMINAL = ClickIO()


class Runtime(Registry):
    """What programs run against. `agents`, `tools` and `scope` are plain dicts, free to change."""

    def __init__(
        self,
        agents: Named[Agent] = None,
        tools: Named[Any] = None,
        io: IO | None = _TERMINAL,
        scope: dict[str, Any] | None = None,
    ) -> None:
        if io is not None and (not isinstance(io, IO) or isinstance(io, type)):
            raise KvistError(f"io= takes an object with say(text) and ask(prompt), not {io!r}")
        if not isinstance(scope, dict | None):
            raise KvistError(f"scope= takes a dict, not {scope!r}")
        super().__init__(agents, tools, {} if scope is None else scope)
        self.io = io

    def _for_fork(self, id: str, at: int) -> "Runtime":
        """The same code and IO. The scope will come from the fork's own log."""
        twin = copy.copy(self)
        twin.agents, twin.tools, twin.scope = dict(self.agents), dict(self.tools), {}
        twin._objects = self._objects.for_fork(id, at)
        return twin

    def run(self, program: Program | str) -> Result:
        """Run a program in a session of its own. The scope is kept."""

        return Session(runtime=self).turn(program)


class Session:
    """Runs programs and agents on an append-only log.

    Made directly, it lives in memory. `Environment.session` gives one that lasts.
    """

    def __init__(self, compiler: Compiler | None = None, runtime: Runtime | None = None) -> None:
        self.compiler = compiler or StubCompiler()
        self.runtime = runtime or Runtime()
        if not hasattr(self.compiler, "compile") or isinstance(self.compiler, type):
            raise KvistError(
                f"compiler= takes one such as StubCompiler() or LLMCompiler(), not {compiler!r}"
            )
        if not isinstance(self.runtime, Runtime):
            raise KvistError(f"runtime= takes a Runtime, not {runtime!r}")
        self._handle = SessionHandle(MemoryStore(), new_id(), {})

    def _attach(self, store: Store, id: str | None, origin: dict[str, Json]) -> Self:
        self._handle = SessionHandle(store, new_id() if id is None else checked_id(id), origin)
        self.runtime._objects = self.runtime._objects._replace(session=self.id)
        with self._state():
            return self

    def _confine(self, memory: str) -> None:
        scope = checked_scope(memory)
        with self._state() as state:
            if state.memory != scope:
                self._steer(lambda state: steering.confining(state, scope))

    def __repr__(self) -> str:
        return f"<Session {self.id!r}>"

    # Running

    def turn(
        self, source: str | Program, *, budget: Budget | None = None, paused: bool = False
    ) -> Result:
        """Compile, check and run a program. With `paused`, it stops before its first step."""
        return run_blocking(self.aturn(source, budget=budget, paused=paused))

    async def aturn(
        self, source: str | Program, *, budget: Budget | None = None, paused: bool = False
    ) -> Result:
        return await self._runner.program(source, budget, paused)

    def compile(self, source: str | Program, *, budget: Budget | None = None) -> Program:
        """The checked program that `turn` would run, for a person to read first.

        The model calls that it takes are counted in the turn that first runs it.
        """
        return self._runner.compile(source, self.scope, budget)

    def call(
        self,
        agent: str,
        prompt: str,
        *,
        budget: Budget | None = None,
        paused: bool = False,
        after: int | None = None,
    ) -> Result:
        """Go on with the agent's main conversation, or make that the one at entry `after`."""
        return run_blocking(self.acall(agent, prompt, budget=budget, paused=paused, after=after))

    async def acall(
        self,
        agent: str,
        prompt: str,
        *,
        budget: Budget | None = None,
        paused: bool = False,
        after: int | None = None,
    ) -> Result:
        return await self._runner.call(_agent_name(agent), prompt, after, budget, paused)

    def task(
        self,
        name: str | Task,
        parameters: Mapping[str, Any] | None = None,
        *,
        agent: str | None = None,
        budget: Budget | None = None,
        paused: bool = False,
    ) -> Result:
        """Run a task, and those chained after it, on a fresh stack."""
        return run_blocking(self.atask(name, parameters, agent=agent, budget=budget, paused=paused))

    async def atask(
        self,
        name: str | Task,
        parameters: Mapping[str, Any] | None = None,
        *,
        agent: str | None = None,
        budget: Budget | None = None,
        paused: bool = False,
    ) -> Result:
        catalog = RuntimeCatalog(self.runtime)
        job = catalog.prompts.job(name, parameters or {}, agent, catalog.agents)
        return await self._start_jobs([job], budget, paused)

    def branch(
        self, at: int, prompts: Sequence[str], *, budget: Budget | None = None
    ) -> list[Result]:
        """Run each prompt, all at once, on a new stack that has seen entry `at` and none after.

        From an agent's entry they go to that agent. From a program's, each is a program.
        """
        return run_blocking(self.abranch(at, prompts, budget=budget))

    async def abranch(
        self, at: int, prompts: Sequence[str], *, budget: Budget | None = None
    ) -> list[Result]:
        return await self._runner.branch(at, prompts, budget)

    def resume(self, budget: Budget | None = None) -> Result:
        """Carry on with the unfinished turn, under a new budget if one is given."""
        return run_blocking(self.aresume(budget))

    async def aresume(self, budget: Budget | None = None) -> Result:
        return await self._runner.carry_on(budget, math.inf)

    def step(self) -> Result:
        """Do one effect of the unfinished turn, and record its result."""
        return run_blocking(self.astep())

    async def astep(self) -> Result:
        return await self._runner.carry_on(None, 1)

    # Leaving the running to others

    def detach(self, queue: str | None = None, *, budget: Budget | None = None) -> None:
        """Give the session to a fleet's workers, for good, and return at once.

        They carry on as `resume` would, and again whenever it is answered or a timer runs out.
        """
        self._runner.detach(queue, budget)

    def result(self, timeout: float | None = None) -> Result:
        """Wait until no one is running the session or about to, and give where its turn stands."""
        return run_blocking(self.aresult(timeout))

    async def aresult(self, timeout: float | None = None) -> Result:
        return await self._runner.result(timeout)

    # Going back

    def fork(self, at: int, *, replace: Any = forks.Keep.ENTRY, id: str | None = None) -> "Session":
        """A new session that shares entries 1 to `at`, the last with its content replaced."""
        store, id = self._handle.store, new_id() if id is None else checked_id(id)
        forks.fork(store, self.id, at, replace, id)
        forked = Session(self.compiler, self.runtime._for_fork(id, at))
        forked._handle = SessionHandle(store, id, self._handle.origin)
        return forked

    def replay(self) -> "Difference | None":
        """Where today's code first parts from the log. It runs and writes nothing."""
        from kvist.history.replay import ReplayCatalog, replay

        with self._state():  # so that a log which makes no sense is reported as that
            return replay(self.log, ReplayCatalog(self.runtime))

    def diff(self, other: "Session") -> "Comparison":
        """Where this session and another part, and how. Print it."""
        from kvist.history.diff import compare

        if not isinstance(other, Session):
            raise KvistError(f"diff takes a Session, such as env.session(id), not {other!r}")
        return compare(self.id, self.log, other.id, other.log)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Save the log as JSON Lines."""
        from kvist.history.exports import write_export

        write_export(self._handle.store, self.id, path)

    # Steering, which works from any process, also while a driver is live

    def answer(self, id: str, text: str) -> None:
        """Record the answer to a question. `resume` then carries on."""
        question = checked_text(id, "a question's id")
        self._steer(lambda state: steering.answering(state, question, text))

    def send(self, agent: str, text: str) -> None:
        """Leave a message on the agent's main stack. If it is idle, `resume` wakes it."""
        name = RuntimeCatalog(self.runtime).agent(_agent_name(agent)).name
        entry = OutsideInput(stack=name, agent=name, text=checked_text(text, "a message"))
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
        return self._handle.id

    @property
    def scope(self) -> dict[str, Any]:
        with self._state():
            return self.runtime.scope

    @property
    def state(self) -> dict[str, dict[str, Any]]:
        """A copy of the shared state, by namespace and then by key."""
        with self._state() as state:
            return defaultdict(dict, deepcopy(state.shared))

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
        return read_log(self._handle.store, self.id)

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
        if any(map(inspect.iscoroutinefunction, (on_entry, on_text))):
            raise KvistError("watch takes plain functions; from async code, use queue.put_nowait")
        self._handle.watchers.append(watcher := Watcher(on_entry, on_text))
        try:
            yield
        finally:
            self._handle.watchers.remove(watcher)

    def _state(self) -> AbstractContextManager[State]:
        return self._handle.state(self.runtime.scope)

    def _steer(self, change: Callable[[State], Sequence[AnyEntry]]) -> None:
        self._handle.steer(self.runtime.scope, change)

    @property
    def _runner(self) -> Runner:
        return Runner(self._handle, self.runtime, self.runtime.io, self.compiler)

    async def _start_jobs(
        self, jobs: list[Job], budget: Budget | None, paused: bool = False
    ) -> Result:
        return await self._runner.jobs(jobs, budget, paused)


def _agent_name(agent: object) -> str:
    return checked_text(getattr(agent, "name", agent), "an agent's name")
