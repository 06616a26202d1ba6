"""`Session`, the object that users run things on, and the `Runtime` that holds its code.

A session only checks its arguments and passes them on: to `runner` to run, to `steering` to change
a run from outside, and to `history` to read the past.
"""

import asyncio
import copy
import inspect
import math
import os
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from copy import deepcopy
from functools import cache
from typing import TYPE_CHECKING, Any, Self

from typing_extensions import TypeVar

from kvist.app.agent import Agent, Models
from kvist.app.catalog import RuntimeCatalog
from kvist.app.deps import DepsSource
from kvist.app.hooks import Hooks, checked_hooks
from kvist.app.io import IO, ClickIO
from kvist.app.redaction import Redactor
from kvist.app.registry import Named, Registry
from kvist.app.task import Task
from kvist.app.templates import Template
from kvist.compiler.protocol import Compiler, StubCompiler
from kvist.core.budget import Budget
from kvist.core.entries import AnyEntry, OutsideInput
from kvist.core.questions import Question
from kvist.core.state import State
from kvist.engine.journal import read_log
from kvist.engine.resources import Resources
from kvist.engine.summary import source_of
from kvist.engine.watching import Watcher
from kvist.errors import KvistError
from kvist.files import File, only_file_in, opened
from kvist.history import forks
from kvist.history.results import PastTurn, Result, questions_of, result_of
from kvist.language.program import Program
from kvist.sessions import steering
from kvist.sessions.edits import edits_to
from kvist.sessions.handle import SessionHandle
from kvist.sessions.queueing import IfBusy
from kvist.sessions.runner import Runner, checked_text
from kvist.stores.ids import checked_id, checked_scope, new_id
from kvist.stores.memory import MemoryStore
from kvist.threads import in_thread, run_blocking

if TYPE_CHECKING:
    from kvist.history.diff import Comparison
    from kvist.history.events import Event
    from kvist.history.replay import Difference


_TERMINAL = ClickIO()
_Output = TypeVar("_Output", default=Any)


class Runtime(Registry):
    """The agents, tools, variables and IO of one session.

    `Environment.session` makes one for you. Make your own for a session that lives in memory.

    Args:
        agents: A list of agents, or a dict of them by name.
        tools: A list of functions, `Tool`s, `MCPServer`s and names of built-in tools, or a dict.
        io: How the session talks to a person. The default is the terminal. With `None`, the
            session pauses at each question.
        scope: The variables that programs start with.
        deps: What tools and instructions get as `context.deps`.
        hooks: As for `Environment`.
        redact: As for `Environment`.

    Attributes:
        agents: The agents by name. You may change this dict, and `tools` and `scope` too.
        tools: The tools by name.
        scope: The variables.
        tasks: The app's tasks by name.
        templates: The app's templates by name.
        namespaces: The rights that programs have to shared state.

    Example:
        ```python
        from kvist import Runtime, ScriptedIO

        runtime = Runtime(io=ScriptedIO(["Oslo"]))
        runtime.run("ask Which city? -> city")
        assert runtime.scope == {"city": "Oslo"}
        ```
    """

    def __init__(
        self,
        agents: Named[Agent] = None,
        tools: Named[Any] = None,
        io: IO | None = _TERMINAL,
        scope: dict[str, Any] | None = None,
        *,
        deps: Any = None,
        hooks: Sequence[Hooks] = (),
        redact: Callable[[str], str] | None = None,
    ) -> None:
        if io is not None and (not isinstance(io, IO) or isinstance(io, type)):
            raise KvistError(f"io= takes an object with say(text) and ask(prompt), not {io!r}")
        if not isinstance(scope, dict | None):
            raise KvistError(f"scope= takes a dict, not {scope!r}")
        super().__init__(agents, tools, {} if scope is None else scope)
        self.io, self._deps = io, DepsSource(deps)
        self._hooks, self._redactor = checked_hooks(hooks), Redactor(redact)

    def _for_fork(self, id: str, at: int) -> "Runtime":
        """The same code and IO. The scope will come from the fork's own log."""
        twin = copy.copy(self)
        twin.agents, twin.tools, twin.scope = dict(self.agents), dict(self.tools), {}
        twin._objects = self._objects.for_fork(id, at)
        return twin

    def run(self, program: Program | str) -> Result:
        """Run a program in a new session. The runtime keeps the variables that it sets.

        Args:
            program: A `Program`, line syntax, or a script with its marker.
        """

        return Session(runtime=self).turn(program)


class Session:
    """One conversation or job. It runs programs and agents, and records each step in its log.

    A session that you make directly lives in memory. `Environment.session` gives one that is
    saved in a store, so that another process can open it and carry on.

    Each method and property that uses the store blocks, and has an async form that does not, such
    as `aturn`, `aanswer` and `alog`. The blocking forms also work inside a running event loop.
    Wrong use raises `KvistError` before anything runs. A run that fails raises nothing: its
    `Result` says why.

    Args:
        compiler: What turns the text of `turn` into a program. The default reads line syntax and
            scripts. `LLMCompiler()` also reads plain language.
        runtime: The session's agents, tools, variables and IO. The default has only the terminal.

    Example:
        ```python
        from kvist import Agent, Runtime, Session

        session = Session(runtime=Runtime([Agent("shouter", runtime=str.upper)]))
        assert session.call("shouter", "hello").output == "HELLO"
        ```
    """

    def __init__(self, compiler: Compiler | None = None, runtime: Runtime | None = None) -> None:
        self.compiler = compiler or StubCompiler()
        self._runtime = runtime or Runtime()
        if not hasattr(self.compiler, "compile") or isinstance(self.compiler, type):
            raise KvistError(
                f"compiler= takes one such as StubCompiler() or LLMCompiler(), not {compiler!r}"
            )
        if not isinstance(self._runtime, Runtime):
            raise KvistError(f"runtime= takes a Runtime, not {runtime!r}")
        store = MemoryStore()
        self._handle = SessionHandle(lambda: store, new_id(), {}, _shared_resources())
        self._handle.files.redactor, self._is_unread = self._runtime._redactor, False

    def _attach(self, handle: SessionHandle) -> Self:
        self._handle, self._is_unread = handle, True
        handle.files.redactor = self._runtime._redactor
        self._runtime._objects = self._runtime._objects._replace(session=self.id)
        return self

    def _load(self) -> None:
        with self._state():
            self._is_unread = False

    @property
    def runtime(self) -> Runtime:
        """The session's agents, tools, variables and IO."""
        if self._is_unread:  # its variables come from the log
            self._load()
        return self._runtime

    @runtime.setter
    def runtime(self, runtime: Runtime) -> None:
        self._runtime, self._handle.files.redactor = runtime, runtime._redactor

    def _confine(self, memory: str) -> None:
        scope = checked_scope(memory)
        with self._state() as state:
            if state.memory != scope:
                self._steer(lambda state: steering.confining(state, scope))

    def __repr__(self) -> str:
        return f"<Session {self.id!r}>"

    # Running

    def turn(
        self,
        source: str | Program,
        *,
        budget: Budget | None = None,
        paused: bool = False,
        preview: bool = False,
        parameters: Mapping[str, Any] | None = None,
    ) -> Result:
        """Compile a program, check it, and run it until it ends or must wait.

        Args:
            source: A `Program`, or text for the session's compiler: line syntax, a script with
                its marker, or with `LLMCompiler` a request in plain language.
            budget: What the turn may spend, the compiler's model calls included.
            paused: Stop before the first step, so that you can go on with `step`.
            preview: Hold back every change, and ask for all of them at once, as a plan.
            parameters: Values for a saved program's parameters, in place of their defaults.

        Raises:
            KvistError: The program fails its check, or the last turn is unfinished.

        Example:
            ```python
            from kvist import Environment


            def double(n: int) -> int:
                return 2 * n


            session = Environment(tools=[double]).session()
            assert session.turn("tool double n=21 -> twice\\nsay {twice}").output == "42"
            ```
        """
        return run_blocking(
            self.aturn(source, budget=budget, paused=paused, preview=preview, parameters=parameters)
        )

    async def aturn(
        self,
        source: str | Program,
        *,
        budget: Budget | None = None,
        paused: bool = False,
        preview: bool = False,
        parameters: Mapping[str, Any] | None = None,
    ) -> Result:
        """The async form of `turn`."""
        return await self._runner.program(
            source, budget, paused, preview=preview, parameters=parameters
        )

    def compile(
        self, source: str | Program, *, budget: Budget | None = None, preview: bool = False
    ) -> Program:
        """The checked program that `turn` would run, so that a person can read it first.

        Args:
            source: As for `turn`.
            budget: Limits the compiler's model calls. They count in the `usage` of the turn that
                first runs the program.
            preview: Compile as for a previewed turn. The compiler may then have read-only tools
                called, and the log records that. Without it, no tool runs.
        """
        return self._runner.compile(source, self.scope, budget, preview)

    async def acompile(
        self, source: str | Program, *, budget: Budget | None = None, preview: bool = False
    ) -> Program:
        """The async form of `compile`."""
        runner, loop = self._runner, asyncio.get_running_loop()
        return await in_thread(lambda: runner.compile(source, self.scope, budget, preview, loop))

    def save(
        self,
        name: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        turn: int | None = None,
        replace: bool = False,
    ) -> Program:
        """Keep a turn's program in the store, as `env.saved[name]`, to run again with no model.

        Args:
            name: A letter, and then letters, digits, `_` or `-`.
            parameters: By name, a value that the program spells out, or a variable of an earlier
                turn that it reads. Each place then reads the parameter, with that as its default.
            turn: The `seq` of a turn in `history`. The default is the last that has a program.
            replace: Whether to replace another program of that name.

        Returns:
            The program as it was saved. Read it: the same value may have stood for two things.

        Example:
            ```python
            from kvist import Environment

            env = Environment()
            session = env.session()
            session.turn("say Hello, Oslo")
            session.save("greet", {"city": "Oslo"})
            result = env.session().turn(env.saved["greet"], parameters={"city": "Lima"})
            assert result.output == "Hello, Lima"
            ```
        """
        from kvist.sessions import saved

        with self._state() as state:
            found = saved.turn_to_save(state, turn)
        compiler = self._runner.session_compiler()
        program = saved.prepared(found, name, parameters, self.scope, compiler)
        saved.keep(self._handle, program, bool(replace), state)
        return program

    async def asave(
        self,
        name: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        turn: int | None = None,
        replace: bool = False,
    ) -> Program:
        """The async form of `save`."""
        return await in_thread(self.save, name, parameters, turn=turn, replace=replace)

    def call(
        self,
        agent: Agent[_Output] | str,
        prompt: str,
        *,
        files: Sequence[File] = (),
        budget: Budget | None = None,
        paused: bool = False,
        after: int | None = None,
        preview: bool = False,
        if_busy: IfBusy = "refuse",
    ) -> Result[_Output]:
        """Send a prompt to an agent, and run it until it answers or must wait.

        The agent remembers its earlier calls in this session: they are its main conversation.

        Args:
            agent: The agent, or its name. With the agent, a type checker knows the `output`.
            prompt: The user's message.
            files: Images, PDFs, sounds or other files that go with it.
            budget: What the turn may spend. The default is the agent's own.
            paused: Stop before the first step, so that you can go on with `step`.
            after: An entry's number, such as the `entry` of a result of `branch`. The conversation
                as it stood there becomes the main one.
            preview: Hold back every change, and ask for all of them at once, as a plan.
            if_busy: What to do if the last turn is unfinished. `refuse` raises. `queue` logs the
                message, and runs it after that turn. `interrupt` ends that turn first, once its
                running tools have their results.

        Example:
            ```python
            from kvist import Agent, Environment
            from kvist.testing import ScriptedOracle

            model = ScriptedOracle(["Oslo.", "About 700,000."])
            session = Environment([Agent("guide", model=model)]).session()
            assert session.call("guide", "What is the capital of Norway?").output == "Oslo."
            session.call("guide", "How many live there?")
            assert len(model.requests[1].messages) == 3
            ```
        """
        return run_blocking(
            self.acall(
                agent,
                prompt,
                files=files,
                budget=budget,
                paused=paused,
                after=after,
                preview=preview,
                if_busy=if_busy,
            )
        )

    async def acall(
        self,
        agent: Agent[_Output] | str,
        prompt: str,
        *,
        files: Sequence[File] = (),
        budget: Budget | None = None,
        paused: bool = False,
        after: int | None = None,
        preview: bool = False,
        if_busy: IfBusy = "refuse",
    ) -> Result[_Output]:
        """The async form of `call`."""
        name, prompt = _agent_name(agent), self._handle.files.attach(prompt, files)
        runner = self._runner_for(agent, if_busy)
        return await runner.call(name, prompt, after, budget, paused, preview, if_busy)

    def _runner_for(self, agent: Agent[Any] | str | None, if_busy: IfBusy) -> Runner:
        """A call that is refused must not swap the agent of the turn that it found unfinished."""
        if not isinstance(agent, Agent):
            return self._runner
        if if_busy != "refuse" or self._runtime.agents.get(agent.name, agent) == agent:
            self._registered(agent)
            return self._runner
        twin = copy.copy(self._runtime)
        twin.agents = twin.agents | {agent.name: agent}
        runner = Runner(self._handle, twin, twin.io, self.compiler)
        runner.on_start = lambda: self._registered(agent)
        return runner

    def _registered(self, agent: Agent[Any] | str) -> str:
        name = _agent_name(agent)
        if isinstance(agent, Agent) and RuntimeCatalog(self._runtime).agents.get(name) != agent:
            self._runtime.agents[name] = agent
        return name

    def stream(
        self,
        agent: Agent[_Output] | str | None = None,
        prompt: str | None = None,
        *,
        files: Sequence[File] = (),
        program: str | Program | None = None,
        resume: bool = False,
        after: int | None = None,
        budget: Budget | None = None,
        preview: bool = False,
        if_busy: IfBusy = "refuse",
    ) -> "AsyncGenerator[Event[_Output], None]":
        """Run a turn, and give its events as they come. `kvist.events` has their classes.

        The run begins when you ask for the first event, and goes on if you leave. With nothing to
        run, this only follows the session, whichever process is running it.

        Args:
            agent: As for `call`.
            prompt: As for `call`.
            files: As for `call`.
            program: What `turn` would run, in place of an agent and a prompt.
            resume: Carry on with the unfinished turn. If someone else is running it, follow them,
                and take over if they stop.
            after: Give the events that follow the one with this `seq`, or with 0 all of them. The
                default is the start of the turn, or with `resume` the end of the log.
            budget: As for `call` or `resume`.
            preview: As for `call`.
            if_busy: As for `call`.

        Example:
            ```python
            import asyncio

            from kvist import Agent, Environment
            from kvist.events import Text
            from kvist.testing import ScriptedOracle


            async def main():
                session = Environment([Agent("guide", model=ScriptedOracle(["Oslo."]))]).session()
                async for event in session.stream("guide", "What is the capital of Norway?"):
                    if isinstance(event, Text):
                        print(event.text, end="")


            asyncio.run(main())
            ```
        """
        from kvist.sessions.streaming import stream

        name = None if agent is None else _agent_name(agent)
        if files and prompt is None:
            raise KvistError("files= go with an agent and a prompt")
        prompt = None if prompt is None else self._handle.files.attach(prompt, files)
        runner = self._runner_for(agent, if_busy)
        return stream(runner, name, prompt, program, resume, after, budget, preview, if_busy)

    def task(
        self,
        name: str | Task,
        parameters: Mapping[str, Any] | None = None,
        *,
        agent: str | None = None,
        budget: Budget | None = None,
        paused: bool = False,
        preview: bool = False,
    ) -> Result:
        """Run a task, and the tasks chained after it, in a new conversation.

        Args:
            name: A `Task`, or the name of one of the environment's.
            parameters: The values of the task's parameters.
            agent: The agent that does it. The default is the task's own, or else the only agent.
            budget: What the turn may spend. The default is the agent's own.
            paused: Stop before the first step, so that you can go on with `step`.
            preview: Hold back every change, and ask for all of them at once, as a plan.

        Example:
            ```python
            from kvist import Agent, Environment, Task

            greet = Task("greet", "Hello, {name}", {"name": str})
            env = Environment([Agent("shouter", runtime=str.upper)], tasks=[greet])
            assert env.session().task("greet", {"name": "world"}).output == "HELLO, WORLD"
            ```
        """
        return run_blocking(
            self.atask(name, parameters, agent=agent, budget=budget, paused=paused, preview=preview)
        )

    async def atask(
        self,
        name: str | Task,
        parameters: Mapping[str, Any] | None = None,
        *,
        agent: str | None = None,
        budget: Budget | None = None,
        paused: bool = False,
        preview: bool = False,
    ) -> Result:
        """The async form of `task`."""
        catalog = RuntimeCatalog(self._runtime)
        self._handle.files.offer_all_in(parameters)
        job = catalog.prompts.job(name, parameters or {}, agent, catalog.agents)
        return await self._runner.jobs([job], budget, paused, preview)

    def branch(
        self, at: int, prompts: Sequence[str], *, budget: Budget | None = None
    ) -> list[Result]:
        """Try several prompts at once, each on its own copy of a conversation.

        Unlike a fork, the branches stay in this session.

        Args:
            at: The number of the last entry that the branches see. If it is an agent's entry, the
                prompts go to that agent. If it is a program's, each prompt is a program.
            prompts: One for each branch.
            budget: What all the branches may spend together.

        Returns:
            A result for each prompt. Give its `entry` to `call(after=...)` to go on with it.

        Example:
            ```python
            from kvist import Agent, Environment

            session = Environment([Agent("shouter", runtime=str.upper)]).session()
            session.call("shouter", "owls")
            results = session.branch(len(session.log), ["sadder", "gladder"])
            assert [result.output for result in results] == ["SADDER", "GLADDER"]
            ```
        """
        return run_blocking(self.abranch(at, prompts, budget=budget))

    async def abranch(
        self, at: int, prompts: Sequence[str], *, budget: Budget | None = None
    ) -> list[Result]:
        """The async form of `branch`."""
        return await self._runner.branch(at, prompts, budget)

    def resume(self, budget: Budget | None = None) -> Result:
        """Carry on with the unfinished turn: after an answer, a timer, a crash or a failure.

        No finished step runs again. If the last turn has ended, this gives its result. Messages
        that are queued then get their turns, and the result is that of the last.

        Args:
            budget: Replaces all of the turn's limits. A turn with the status `limit` needs one.

        Raises:
            SessionBusyError: Another process or thread is running the session.
            KvistError: The unfinished work needs a tool or an agent that the app no longer has.
        """
        return run_blocking(self.aresume(budget))

    async def aresume(self, budget: Budget | None = None) -> Result:
        """The async form of `resume`."""
        return await self._runner.carry_on(budget, math.inf)

    def step(self) -> Result:
        """Do one step of the unfinished turn: a model call, a tool call, a `say` or a question."""
        return run_blocking(self.astep())

    async def astep(self) -> Result:
        """The async form of `step`."""
        return await self._runner.carry_on(None, 1)

    # Leaving the running to others

    def detach(self, queue: str | None = None, *, budget: Budget | None = None) -> None:
        """Hand the session to a fleet's workers for good, and return at once.

        The workers carry on as `resume` would, and again after each answer and timer.

        Args:
            queue: Whose workers run it. The default is its present queue, or else `default`.
            budget: Replaces all of the turn's limits.
        """
        self._runner.detach(queue, budget)

    async def adetach(self, queue: str | None = None, *, budget: Budget | None = None) -> None:
        """The async form of `detach`."""
        await self._handle.off_loop(self._runner.detach, queue, budget)

    def result(self, timeout: float | None = None) -> Result:
        """Wait until no one is running the session or about to, and give its last turn's result.

        Args:
            timeout: The longest wait, in seconds. With `None` there is no limit.

        Raises:
            TimeoutError: The session is still queued or running.
        """
        return run_blocking(self.aresult(timeout))

    async def aresult(self, timeout: float | None = None) -> Result:
        """The async form of `result`."""
        return await self._runner.result(timeout)

    # Going back

    def fork(self, at: int, *, replace: Any = forks.Keep.ENTRY, id: str | None = None) -> "Session":
        """Make a new session from the start of this one's log. This session does not change.

        The fork runs nothing until you resume it, and then it runs tools for real. An approval
        from before the fork does not cover a call that starts in it.

        Args:
            at: The number of the last entry that the fork keeps.
            replace: New content for that entry: an answer, a tool's or an agent's result (an
                exception for an error), or a model's reply. Without it, the entry stays as it is.
            id: The fork's id. The default is a random one.

        Example:
            ```python
            from kvist import Environment, ScriptedIO

            session = Environment().session(io=ScriptedIO(["Oslo"]))
            session.turn("ask Which city? -> city\\nsay Off to {city}")
            answer = next(entry for entry in session.log if entry.kind == "HumanResponse")
            assert session.fork(answer.seq, replace="Lima").resume().output == "Off to Lima"
            ```
        """
        store, id = self._handle.checked_store, new_id() if id is None else checked_id(id)
        forks.fork(store, self.id, at, replace, id, self._runtime._redactor)
        forked = Session(self.compiler, self._runtime._for_fork(id, at))
        forked._handle = SessionHandle(
            lambda: store, id, self._handle.origin, self._handle.resources
        )
        forked._handle.files.redactor = self._runtime._redactor
        return forked

    async def afork(
        self, at: int, *, replace: Any = forks.Keep.ENTRY, id: str | None = None
    ) -> "Session":
        """The async form of `fork`."""
        return await self._handle.off_loop(lambda: self.fork(at, replace=replace, id=id))

    def replay(self) -> "Difference | None":
        """Check that today's code still asks for what the log has, given the recorded results.

        It calls no model or tool, and writes nothing.

        Returns:
            The first difference, or `None` if there is none.

        Example:
            ```python
            from kvist import Agent, Environment
            from kvist.testing import ScriptedOracle

            guide = Agent("guide", "Be brief.", model=ScriptedOracle(["Oslo."]))
            session = Environment([guide]).session()
            session.call("guide", "What is the capital of Norway?")
            assert session.replay() is None

            guide.instructions = "Be thorough."
            assert "Be thorough." in session.replay().diff
            ```
        """
        from kvist.history.replay import ReplayCatalog, replay

        with self._state():  # so that a log which makes no sense is reported as that
            return replay(self.log, ReplayCatalog(self._runtime))

    async def areplay(self) -> "Difference | None":
        """The async form of `replay`."""
        return await self._handle.off_loop(self.replay)

    def diff(self, other: "Session") -> "Comparison":
        """Compare this session with another. Print the result to see where they part, and how.

        Args:
            other: Another session, such as a fork of this one.
        """
        from kvist.history.diff import compare

        if not isinstance(other, Session):
            raise KvistError(f"diff takes a Session, such as env.session(id), not {other!r}")
        return compare(self.id, self.log, other.id, other.log)

    async def adiff(self, other: "Session") -> "Comparison":
        """The async form of `diff`."""
        return await self._handle.off_loop(self.diff, other)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Save the log as JSON Lines, for `Environment.import_session` or `assert_replays`.

        Args:
            path: The file to write.
        """
        from kvist.history.exports import write_export

        write_export(self._handle.checked_store, self.id, path)

    async def aexport(self, path: str | os.PathLike[str]) -> None:
        """The async form of `export`."""
        await self._handle.off_loop(self.export, path)

    # Steering, which works from any process, also while a driver is live

    def answer(
        self,
        id: str,
        text: str,
        *,
        by: str = "",
        edit: Mapping[Any, Any] | None = None,
        strike: Iterable[int] = (),
        files: Sequence[File] = (),
    ) -> None:
        """Record a person's answer to a question. It runs nothing: call `resume` next.

        It works from any process, also while another is running the session.

        Args:
            id: The question's `id`.
            text: The answer. An approval or a plan takes `yes`, `no` or `no: <reason>`.
            by: Who answered, for the log.
            edit: With `yes`, new values for some arguments, as in `{"amount": 30}`. For a plan,
                these go under the `number` of their change, as in `{2: {"amount": 30}}`.
            strike: With `yes`, the numbers of a plan's changes that are not to be made.
            files: Files that go with the answer, if the question takes any text.

        Raises:
            KvistError: The answer or an edit does not fit, or the question is not open.

        Example:
            ```python
            from kvist import Agent, Environment, ToolUse, tool
            from kvist.testing import ScriptedOracle


            @tool(approve=True)
            def refund(order: int) -> str:
                return f"refunded {order}"


            model = ScriptedOracle([ToolUse("refund", {"order": 12}), "It is refunded."])
            session = Environment([Agent("clerk", model=model, tools=[refund])]).session()
            [question] = session.call("clerk", "Refund order 12").questions
            session.answer(question.id, "yes")
            assert session.resume().output == "It is refunded."
            ```
        """
        question = checked_text(id, "a question's id")
        by = checked_text(by, "by=")
        with self._state() as state:  # outside the transaction, since it may ask a tool's server
            edits = edits_to(state, RuntimeCatalog(self._runtime), question, edit, strike)
            text = self._handle.files.attach(text, steering.answer_files(state, question, files))
        redactor = self._runtime._redactor
        self._steer(lambda state: steering.answering(state, question, text, redactor, by, edits))

    async def aanswer(
        self,
        id: str,
        text: str,
        *,
        by: str = "",
        edit: Mapping[Any, Any] | None = None,
        strike: Iterable[int] = (),
        files: Sequence[File] = (),
    ) -> None:
        """The async form of `answer`."""
        await self._handle.off_loop(
            lambda: self.answer(id, text, by=by, edit=edit, strike=strike, files=files)
        )

    def send(self, agent: str, text: str, *, files: Sequence[File] = ()) -> None:
        """Leave a message, which an agent reads before its next model call.

        If the agent is idle, `resume` wakes it.

        Args:
            agent: The agent's name. The message joins its main conversation.
            text: The message.
            files: Files that go with it.
        """
        text = self._handle.files.attach(text, files)
        name = RuntimeCatalog(self._runtime).agent(_agent_name(agent)).name
        with self._state() as state:
            text = steering.message_for(
                state, checked_text(text, "a message"), self._runtime._redactor
            )
        entry = OutsideInput(stack=name, agent=name, text=text)
        self._steer(lambda state: [entry])

    async def asend(self, agent: str, text: str, *, files: Sequence[File] = ()) -> None:
        """The async form of `send`."""
        await self._handle.off_loop(lambda: self.send(agent, text, files=files))

    def configure(
        self,
        agent: str,
        *,
        instructions: str | Template | None = None,
        task: str | Template | Task | None = None,
        tools: Iterable[Any] | None = None,
        model: Models = None,
    ) -> None:
        """Change an agent in this session only, from its next model call on.

        The log holds only the names of tools and models. So for another process to carry on, its
        app must have them.

        Args:
            agent: The agent's name.
            instructions: Its new system prompt.
            task: Replaces the prompt that it is working on: text, a template, a `Task` or its name.
            tools: Replaces all its tools.
            model: Its new model.
        """
        catalog, name = RuntimeCatalog(self._runtime), _agent_name(agent)
        with self._state() as state:
            entry = catalog.configuring(state, name, instructions, task, tools, model)
        self._steer(lambda state: [entry])

    async def aconfigure(
        self,
        agent: str,
        *,
        instructions: str | Template | None = None,
        task: str | Template | Task | None = None,
        tools: Iterable[Any] | None = None,
        model: Models = None,
    ) -> None:
        """The async form of `configure`."""
        await self._handle.off_loop(
            lambda: self.configure(
                agent, instructions=instructions, task=task, tools=tools, model=model
            )
        )

    def load_history(self, agent: Agent[Any] | str, messages: Sequence[Any]) -> None:
        """Make a chat that was held elsewhere an agent's main conversation. Nothing runs.

        Loading the same messages again changes nothing.

        Args:
            agent: The agent, or its name. It must have no other conversation yet.
            messages: `Message`s, or messages as OpenAI's and Anthropic's APIs take them, with
                their files, tool calls and results. A system message at the start is left out.

        Raises:
            KvistError: A message cannot be read or mended. The error gives its index.
        """
        from kvist.history import chats

        name = self._registered(agent)
        RuntimeCatalog(self._runtime).agent(name)
        with self._state():
            entry = self._runtime._redactor.history(chats.history_entry(name, messages))
        self._steer(lambda state: chats.loading(state, entry))

    async def aload_history(self, agent: Agent[Any] | str, messages: Sequence[Any]) -> None:
        """The async form of `load_history`."""
        await self._handle.off_loop(self.load_history, agent, messages)

    def cancel(self) -> None:
        """End the unfinished turn, if there is one. It works from any process."""
        self._steer(steering.cancelling)

    async def acancel(self) -> None:
        """The async form of `cancel`."""
        await self._handle.off_loop(self.cancel)

    # Reading

    @property
    def id(self) -> str:
        """The name under which the store keeps the session."""
        return self._handle.id

    @property
    def metadata(self) -> dict[str, Any]:
        """A copy of what `Environment.session` was told of it, such as its tenant and its user."""
        with self._state() as state:
            return deepcopy(state.metadata)

    async def ametadata(self) -> dict[str, Any]:
        """The async form of `metadata`."""
        return await self._handle.off_loop(lambda: self.metadata)

    @property
    def scope(self) -> dict[str, Any]:
        """The variables of programs. They last across turns, and the next run logs your changes."""
        with self._state():
            return self._runtime.scope

    async def ascope(self) -> dict[str, Any]:
        """The async form of `scope`."""
        return await self._handle.off_loop(lambda: self.scope)

    @property
    def state(self) -> dict[str, dict[str, Any]]:
        """A copy of the shared state, by namespace and then by key."""
        with self._state() as state:
            return defaultdict(dict, deepcopy(state.shared))

    async def astate(self) -> dict[str, dict[str, Any]]:
        """The async form of `state`."""
        return await self._handle.off_loop(lambda: self.state)

    @property
    def questions(self) -> list[Question]:
        """The questions that wait for a person's `answer`."""
        with self._state() as state:
            return questions_of(state)

    async def aquestions(self) -> list[Question]:
        """The async form of `questions`."""
        return await self._handle.off_loop(lambda: self.questions)

    @property
    def history(self) -> list[PastTurn]:
        """The session's turns, oldest first, each with its request and its result."""
        typed = RuntimeCatalog(self._runtime).typed
        with self._state() as state:
            return [
                PastTurn(
                    turn.start.seq,
                    source_of(turn),
                    turn.start.program,
                    result_of(state, turn, typed),
                    turn.start.edited,
                )
                for turn in state.turns
            ]

    async def ahistory(self) -> list[PastTurn]:
        """The async form of `history`."""
        return await self._handle.off_loop(lambda: self.history)

    @property
    def log(self) -> list[AnyEntry]:
        """All entries, in order. `kvist.entries` has their classes."""
        return read_log(self._handle.checked_store, self.id)

    async def alog(self) -> list[AnyEntry]:
        """The async form of `log`."""
        return await self._handle.off_loop(lambda: self.log)

    @property
    def stacks(self) -> dict[str, list[AnyEntry]]:
        """The entries of each program, loop pass and agent conversation, by its name."""
        stacks: dict[str, list[AnyEntry]] = {}
        for entry in self.log:
            if entry.stack:
                stacks.setdefault(entry.stack, []).append(entry)
        return stacks

    async def astacks(self) -> dict[str, list[AnyEntry]]:
        """The async form of `stacks`."""
        return await self._handle.off_loop(lambda: self.stacks)

    def file(self, reference: object) -> File:
        """Open one of the session's files.

        Args:
            reference: Its reference, as a variable, shared state or an entry has it.

        Raises:
            KvistError: The session has no such file, whatever other sessions have.
        """
        with self._state() as state:
            return opened(only_file_in(reference, state.files), self._handle.files)

    async def afile(self, reference: object) -> File:
        """The async form of `file`."""
        return await self._handle.off_loop(self.file, reference)

    @contextmanager
    def watch(
        self,
        *,
        on_entry: Callable[[AnyEntry], object] | None = None,
        on_text: Callable[[str, str], object] | None = None,
        on_discard: Callable[[str], object] | None = None,
    ) -> Iterator[None]:
        """Stream what happens in the runs that you start inside this `with` block.

        The callbacks are plain functions, and the run waits for them, so keep them quick. An
        exception in one stops the run as a crash does.

        Args:
            on_entry: Called with each entry that a run writes, once it is committed.
            on_text: Called with an agent's name and each piece of text that its model writes.
            on_discard: Called with an agent's name when the text of its latest reply does not
                count, as before a retry.

        Example:
            ```python
            from kvist import Agent, Environment
            from kvist.testing import ScriptedOracle

            session = Environment([Agent("guide", model=ScriptedOracle(["Oslo."]))]).session()
            pieces = []
            with session.watch(on_text=lambda agent, text: pieces.append(text)):
                session.call("guide", "What is the capital of Norway?")
            assert "".join(pieces) == "Oslo."
            ```
        """
        if any(map(inspect.iscoroutinefunction, (on_entry, on_text, on_discard))):
            raise KvistError("watch takes plain functions; from async code, use stream")
        self._handle.watchers.append(watcher := Watcher(on_entry, on_text, on_discard))
        try:
            yield
        finally:
            self._handle.watchers.remove(watcher)

    def _state(self) -> AbstractContextManager[State]:
        return self._handle.state(self._runtime.scope)

    def _steer(self, change: Callable[[State], Sequence[AnyEntry]]) -> None:
        self._handle.steer(self._runtime.scope, change)

    @property
    def _runner(self) -> Runner:
        return Runner(self._handle, self._runtime, self._runtime.io, self.compiler)


@cache
def _shared_resources() -> Resources:
    """Those of all sessions that have no environment."""
    return Resources()


def _agent_name(agent: object) -> str:
    return checked_text(getattr(agent, "name", agent), "an agent's name")
