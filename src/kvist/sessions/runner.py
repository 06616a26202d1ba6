"""Starts and resumes turns: checks the request, and hands a driver the entries to begin with."""

import asyncio
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, TypeAlias, TypeVar

from msgspec.structs import replace

from kvist.app.catalog import RuntimeCatalog
from kvist.app.io import IO
from kvist.app.registry import Registry
from kvist.app.requirements import require_code, require_start
from kvist.compiler.protocol import Compiler, StubCompiler
from kvist.core.budget import Budget
from kvist.core.directives import Job
from kvist.core.entries import FORMAT, AnyEntry, ProgramBranch, Queued, ScopeChange, TurnStart
from kvist.core.messages import Usage, show_call
from kvist.core.queue import start_of
from kvist.core.state import ScriptStack, State
from kvist.errors import KvistError
from kvist.history.forks import place_at
from kvist.history.results import Result, result_of
from kvist.language.program import Program
from kvist.sessions import detaching, mending, queueing, recovery
from kvist.sessions.compiling import Scope, SessionCompiler, may_have_shown_untrusted
from kvist.sessions.handle import SessionHandle
from kvist.stores.protocol import SessionRecord
from kvist.threads import in_thread, on_calling_thread
from kvist.values import Json, storable_text

T = TypeVar("T")
Opening: TypeAlias = Callable[[State, list[ScopeChange]], list[AnyEntry]]


class Runner:
    """Lasts for one call of a session's method, as does the catalog that it makes."""

    def __init__(
        self, handle: SessionHandle, registry: Registry, io: IO | None, compiler: Compiler
    ) -> None:
        self._handle, self._scope, self._io, self._compiler = handle, registry.scope, io, compiler
        self._catalog = RuntimeCatalog(registry)
        self._anew: Callable[[], Runner] = partial(Runner, handle, registry, io, compiler)
        self._catalog.can_mend = type(compiler) is not StubCompiler
        # It raises to keep a run from beginning, and sees the state that the run would follow.
        self.precondition: Callable[[State], object] = lambda state: None
        self.on_start: Callable[[], object] = lambda: None  # once a new turn has its way

    def compile(
        self,
        source: str | Program,
        scope: Scope,
        budget: Budget | None,
        preview: bool = False,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> Program:
        if not isinstance(source, Program):
            checked_text(source, "a request")
        # A fleet's tools run only on its workers.
        may_look = _checked_flag(preview) and not detaching.queue_of(self._handle)
        compiler = self.session_compiler(may_look, loop)
        with self._handle.files.in_use():
            return compiler.compile(source, scope, _checked(budget) or Budget())

    def session_compiler(
        self, preview: bool = False, loop: asyncio.AbstractEventLoop | None = None
    ) -> SessionCompiler:
        handle, catalog = self._handle, self._catalog
        return SessionCompiler(handle, self._scope, catalog, self._compiler, preview, loop)

    def _charged(self, start: TurnStart, programs: list[Program]) -> TurnStart:
        """With what compiling these programs took, unless an earlier turn was charged that."""
        for entry in list(self._handle.compiled):
            program, meter = entry
            if any(program is one for one in programs):
                self._handle.compiled.remove(entry)
                usage = (start.usage or Usage()) + meter.usage
                start = replace(start, usage=usage, seconds=start.seconds + meter.seconds)
        return start

    async def program(
        self,
        source: str | Program,
        budget: Budget | None,
        paused: bool,
        edited: bool = False,
        preview: bool = False,
        parameters: Mapping[str, Any] | None = None,
    ) -> Result:
        preview = _checked_flag(preview)
        await self._prepare()
        program = await self._compiled(source, self._scope, budget, preview and not paused)
        listing = storable_text(str(program))
        typed = "" if program.source == listing else storable_text(program.source)
        budget = _checked(budget) or Budget()
        start = TurnStart(source=typed, program=listing, budget=budget, edited=edited)
        if program.untrusted or await self._may_be_steered(program, edited):
            start = replace(start, untrusted=True)
        if program.name or program.parameters or parameters is not None:
            from kvist.language.parameters import values_for

            self._handle.files.offer_all_in(parameters)
            values = values_for(program, parameters)
            values = await self._redacted(
                self._catalog.redactor.knowing(program.parameters).named, values
            )
            # The request that it was compiled from may name other values.
            typed = show_call(program.name, values) if program.name else typed
            start = replace(start, source=typed, parameters=values)
        if preview:
            mendable = not (edited or program.name) and mending.is_mendable(program)
            start = replace(start, preview=True, mendable=mendable)
        return await self._start(self._charged(start, [program]), paused)

    async def _may_be_steered(self, program: Program, edited: bool) -> bool:
        """A compiled program that was shown or edited as text has lost its `untrusted` mark."""
        trust = self._handle.last_seen.trust
        if program.name or not (trust.turns or trust.has_shown_compiler):
            return False
        is_compiled = edited or mending.is_mendable(program)
        return is_compiled and await self._read(may_have_shown_untrusted)

    async def call(
        self,
        agent: str,
        prompt: str,
        after: int | None,
        budget: Budget | None,
        paused: bool,
        preview: bool = False,
        if_busy: queueing.IfBusy = "refuse",
    ) -> Result:
        if queueing.checked_if_busy(if_busy) == "refuse":
            return await self.jobs([await self._job(agent, prompt, after)], budget, paused, preview)
        if paused:
            raise KvistError(f"paused=True does not go with if_busy={if_busy!r}")
        seq = await self.enqueue(agent, prompt, after, budget, preview, if_busy)
        return await self.queue.run_in_turn(seq)

    async def enqueue(
        self,
        agent: str,
        prompt: str,
        after: int | None,
        budget: Budget | None,
        preview: bool,
        if_busy: queueing.IfBusy,
        key: str = "",
    ) -> int:
        """Log a message, and give its number. One that cannot run would hold up those after it."""
        message = Queued(
            job=await self._redacted(
                self._catalog.redactor.job, await self._job(agent, prompt, after)
            ),
            budget=_checked(budget) or recovery.budget_of(self._catalog, [agent]),
            preview=_checked_flag(preview),
            has_deps=self._catalog.deps.is_given,
            redacted=bool(self._catalog.redactor),
            interrupts=if_busy == "interrupt",
            key=key,
        )
        await self._prepare_deps()
        check = partial(
            require_start, start=start_of(message), catalog=self._catalog, scope=self._scope
        )
        await self._catalog.connect(lambda: self._read(check))
        return await self._handle.off_loop(self.queue.add, message, if_busy != "refuse")

    @property
    def queue(self) -> queueing.MessageQueue:
        """Each run that it makes has a catalog of its own."""
        return queueing.MessageQueue(
            self._handle,
            self._scope,
            self._catalog.typed,
            lambda message, paused: self._anew()._start_queued(message, paused),
            lambda budget: self._anew()._carry_on(budget, math.inf),
        )

    async def _start_queued(self, message: Queued, paused: bool) -> Result:
        if message.has_deps:
            self._catalog.deps.require_some("the queued message was sent")
        if message.redacted:
            self._catalog.redactor.require("the queued message was sent")
        return await self._start(start_of(message), paused)

    async def _job(self, agent: str, prompt: str, after: int | None) -> Job:
        of = ""
        if after is not None:
            of, speaker, _ = await self._place_at(after)
            if speaker is None:
                raise KvistError(f"entry {after} is a program's, which has no conversation")
        return Job(agent, checked_text(prompt, "a prompt"), main=True, of=of, at=after or 0)

    async def jobs(
        self, jobs: list[Job], budget: Budget | None, paused: bool, preview: bool = False
    ) -> Result:
        budget = _checked(budget) or recovery.budget_of(self._catalog, [job.agent for job in jobs])
        jobs = [await self._redacted(self._catalog.redactor.job, job) for job in jobs]
        start = TurnStart(jobs=tuple(jobs), budget=budget, preview=_checked_flag(preview))
        return await self._start(start, paused)

    async def branch(self, at: int, prompts: Sequence[str], budget: Budget | None) -> list[Result]:
        if not isinstance(prompts, list | tuple) or not prompts:
            raise KvistError(f"branch takes a list of prompts, not {prompts!r}")
        stack, agent, scope = await self._place_at(at)
        if agent is None:
            await self._prepare()
            programs = [await self._compiled(prompt, scope, budget) for prompt in prompts]
            branches = tuple(
                ProgramBranch(storable_text(str(p)), scope, at, p.untrusted) for p in programs
            )
            source = storable_text("; ".join(program.source for program in programs))
            start = TurnStart(source=source, branches=branches, budget=_checked(budget) or Budget())
            whole = await self._start(self._charged(start, programs), paused=False)
        else:
            instructions = await self._read(lambda state: self._catalog.instructions(state, agent))
            # A template must not show the branch a later scope.
            seen = {} if isinstance(instructions, str) else scope
            texts = [checked_text(prompt, "a prompt") for prompt in prompts]
            jobs = [Job(agent, text, parameters=seen, of=stack, at=at) for text in texts]
            whole = await self.jobs(jobs, budget, paused=False)
        return whole.branches

    async def carry_on(self, budget: Budget | None, steps: float) -> Result:
        result = await self._carry_on(budget, steps)
        has_queue = self._handle.last_seen.queue
        return await self.queue.run_rest(result, steps) if has_queue else result

    async def _carry_on(self, budget: Budget | None, steps: float) -> Result:
        handle, catalog, budget = self._handle, self._catalog, _checked(budget)

        def first_entries(state: State, changes: list[ScopeChange]) -> list[AnyEntry]:
            self.precondition(state)
            inherited = record.inherited if record else 0
            return [*recovery.take_over(state, catalog, inherited, budget, steps == 1), *changes]

        def look(state: State) -> Result | tuple[SessionRecord | None, str, bool]:
            if state.queue and not state.open_turn:
                return Result("paused")
            if not state.turns and not state.active:
                raise KvistError(f"session {handle.id!r} has no turn to carry on with")
            if not state.open_turn and not state.active:
                return result_of(state, state.turns[-1], catalog.typed)
            agent = _only_agent(state.open_turn.start) if state.open_turn else ""
            has_script = any(isinstance(stack, ScriptStack) for stack in state.active.values())
            return handle.store.find(handle.id), agent, has_script

        if isinstance(found := await self._read(look), Result):
            return found
        record, agent, has_script = found
        if record and record.queue and not handle.options.worker:
            if steps != math.inf:
                raise KvistError(f"session {handle.id!r} is run by a fleet: to step it, fork it")
            return await self._on_fleet(record.queue, budget)
        await self._prepare_deps()
        await catalog.connect(lambda: self._read(lambda state: require_code(state, catalog)))
        with closing(catalog.scripts):
            if has_script:
                await in_thread(self._catch_up)
            return await self._drive(first_entries, agent, steps)

    async def _drive(self, first_entries: Opening, agent: str, steps: float) -> Result:
        """Run, and each time that a preview fails, have it mended and run that."""
        handle, scope = self._handle, self._scope
        result = await handle.drive(scope, self._catalog, self._io, first_entries, agent, steps)
        while result.status == "failed" and self._catalog.can_mend:
            if not (failure := await self._read(mending.failure_in)):
                break
            compiler = self.session_compiler(True, asyncio.get_running_loop())
            mend = await on_calling_thread(partial(mending.mend, failure, compiler, scope))
            opening, steps = partial(mending.entries, failure, mend), steps * (steps == math.inf)
            result = await handle.drive(scope, self._catalog, self._io, opening, agent, steps)
        return result

    def _catch_up(self) -> None:
        """Before anything is appended, so that a script which has changed leaves no trace."""
        with self._handle.state(self._scope) as state:
            self._catalog.scripts.catch_up(state)

    def detach(self, queue: str | None, budget: Budget | None) -> None:
        detaching.hand_over(
            self._handle, self._scope, queue, _checked(budget), self._catalog.redactor
        )

    async def result(self, timeout: float | None) -> Result:
        if timeout is not None and not (isinstance(timeout, int | float) and timeout >= 0):
            raise KvistError(f"timeout= takes a number of seconds, not {timeout!r}")
        try:
            await detaching.until_at_rest(self._handle, timeout)
        except TimeoutError:
            raise TimeoutError(f"session {self._handle.id!r} is still queued or running") from None
        return await self._read(self._last_result)

    def _last_result(self, state: State) -> Result:
        if not state.turns:
            raise KvistError(f"session {self._handle.id!r} has had no turn")
        return result_of(state, state.turns[-1], self._catalog.typed)

    async def _read(self, function: Callable[[State], T]) -> T:
        return await self._handle.read(self._scope, function)

    async def _redacted(self, redact: Callable[[T], T], given: T) -> T:
        """With the session's files at hand, whose references must stay whole."""
        return await self._read(lambda _: redact(given)) if self._catalog.redactor else given

    async def _place_at(self, at: int) -> tuple[str, str | None, dict[str, Json]]:
        handle = self._handle
        return await self._read(lambda _: place_at(handle.store, handle.id, at))

    async def _prepare(self) -> None:
        """Before a compile, which may take long."""
        await self._read(lambda state: recovery.make_way(state, self._handle.id))

    async def _prepare_deps(self) -> None:
        if not self._catalog.deps.is_ready:
            await self._catalog.deps.prepare(await self._read(lambda state: state.metadata))

    async def _compiled(
        self, source: str | Program, scope: Scope, budget: Budget | None, preview: bool = False
    ) -> Program:
        if isinstance(self._compiler, StubCompiler) or isinstance(source, Program):
            return await self._catalog.connect(
                lambda: self._handle.off_loop(self.compile, source, scope, budget)
            )
        loop = asyncio.get_running_loop()
        return await on_calling_thread(lambda: self.compile(source, scope, budget, preview, loop))

    async def _start(self, start: TurnStart, paused: bool) -> Result:
        def first_entries(state: State, changes: list[ScopeChange]) -> list[AnyEntry]:
            self.precondition(state)
            stamped = replace(start, format=FORMAT, has_deps=self._catalog.deps.is_given)
            stamped = replace(stamped, redacted=bool(self._catalog.redactor))
            ends = recovery.make_way(state, self._handle.id, start.queued)
            self.on_start()
            return [*ends, *changes, stamped]

        def check(state: State) -> str | None:
            recovery.make_way(state, self._handle.id, start.queued)
            require_start(state, start, self._catalog, self._scope)
            return None if paused else detaching.queue_of(self._handle)

        await self._prepare_deps()
        queue = await self._catalog.connect(lambda: self._read(check))
        agent, steps = _only_agent(start), 0 if paused or queue else math.inf
        result = await self._drive(first_entries, agent, steps)
        return await self._on_fleet(queue, None) if queue else result

    async def _on_fleet(self, queue: str, budget: Budget | None) -> Result:
        await self._handle.off_loop(self.detach, queue, budget)
        return await self.result(None)


def checked_text(text: object, what: str) -> str:
    if not isinstance(text, str):
        raise KvistError(f"{what} is text, not {type(text).__name__}")
    return storable_text(text)


def _checked(budget: Budget | None) -> Budget | None:
    if not isinstance(budget, Budget | None):
        raise KvistError(f"budget= takes a Budget, such as Budget(calls=200), not {budget!r}")
    return budget


def _checked_flag(preview: bool) -> bool:
    if not isinstance(preview, bool):
        raise KvistError(f"preview= takes True or False, not {preview!r}")
    return preview


def _only_agent(start: TurnStart) -> str:
    return start.jobs[0].agent if len(start.jobs) == 1 else ""
