"""What a running tool can see and do in its session, through its `Context`."""

import re
from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from kvist.app.catalog import RuntimeCatalog
from kvist.app.redaction import Redactor
from kvist.core.entries import AnyEntry, Configure, ToolCall
from kvist.core.state import AgentStack, Stack, State, callers_of, owner_of
from kvist.engine.journal import read_log
from kvist.errors import BadValueError, ProgramError
from kvist.files import KEEPER, File, only_file_in, opened
from kvist.language.instructions import walk
from kvist.language.program import Program, script_in
from kvist.stores.protocol import Store
from kvist.tools.context import Context
from kvist.tools.shared_state import SharedState
from kvist.values import Json

if TYPE_CHECKING:
    from kvist.tools.memory import Memory

DEFAULT_SCOPE = "default"
_DEEPEST = 100  # stacks
_FENCED = re.compile(r"\s*```\w*\r?\n(.*)```\s*", re.DOTALL)


@dataclass
class Exposure:
    """The ways by which untrusted text can reach one call, other than its arguments.

    `keys` are the tainted ones of shared state. No other tool writes while this has `shared`.
    """

    is_line_tainted: bool
    keys: Collection[tuple[str, str]]
    shared: SharedState | None = None
    context: Context | None = None  # if its task's parameters may be untrusted
    memories: "list[Memory]" = field(default_factory=list)
    has_seen_others: bool = False

    def has_read_untrusted(self) -> bool:
        return (
            self.has_seen_others
            or any(memory._has_read_untrusted for memory in self.memories)
            or (self.shared is not None and self.shared._has_read(self.keys))
            or (self.context is not None and "parameters" in vars(self.context))
        )

    def is_tainted(self) -> bool:
        return self.is_line_tainted or self.has_read_untrusted()


@dataclass(frozen=True)
class RunningSession:
    """Implements `tools.context.SessionAccess`."""

    state: State
    catalog: RuntimeCatalog
    store: Store
    session: str
    exposure: Exposure
    redactor: Redactor

    def configuring(
        self, agent: str, instructions: Any, task: Any, tools: Any, model: Any
    ) -> Configure:
        return self.catalog.configuring(self.state, agent, instructions, task, tools, model)

    def memory(self, context: Context) -> "Memory":
        from kvist.tools.memory import Memory

        memory = Memory(
            self.store,
            memory_scope(self.state, self.catalog, context.agent),
            session=context.session,
            entry=context.entry,
            agent=context.agent,
            key=context.key,
            redactor=self.redactor,
        )
        memory._is_tainted = self.exposure.is_tainted
        memory._owner = self.state.metadata
        self.exposure.memories.append(memory)
        return memory

    def agents(self) -> dict[str, str]:
        return {name: agent._summary for name, agent in self.catalog.agents.items()}

    def running(self) -> list[dict[str, Json]]:
        stacks = [stack for stack in self.state.active.values() if isinstance(stack, AgentStack)]
        self.exposure.has_seen_others |= any(stack.taint for stack in stacks)  # by their prompts
        return [
            {
                "id": stack.id,
                "agent": stack.agent,
                "task": job and (job.setting or job.prompt[:200]),
            }
            for stack in stacks
            for job in [stack.working_on or stack.job]
        ]

    def has_stack(self, id: str) -> bool:
        return isinstance(self.state.stacks.get(id), AgentStack)

    def has_next_task(self, context: Context) -> bool:
        job = context._job
        return bool(job and job.task and self.catalog.prompts.task(job.task).then)

    def checked_script(self, context: Context, code: str) -> str:
        from kvist.language.parser import dedented, script_program
        from kvist.scripts.checker import check_program

        if fenced := _FENCED.fullmatch(code):  # models often send code as they would show it
            code = fenced[1]
        program, stack = script_program(dedented(code)), self.state.stacks[context.stack]
        if problems := check_program(program, self.catalog.script_context(self.state, stack)):
            raise ProgramError(problems)
        return script_in(program) or ""

    def check_program(self, context: Context, program: Program, scope: list[str]) -> None:
        from kvist.scripts.checker import check_program

        if sum(1 for _ in callers_of(self.state.stacks[context.stack])) > _DEEPEST:
            raise BadValueError(f"programs and agents call each other over {_DEEPEST} deep")
        known = self.catalog.context(self.catalog.toolbox_for(walk(program.instructions), scope))
        if problems := check_program(program, known | {"scope": [*scope, "state"]}):
            raise ProgramError(problems)

    def log(self) -> list[AnyEntry]:
        self.exposure.has_seen_others |= bool(self.state.trust.turns)
        return read_log(self.store, self.session)

    def file(self, reference: object) -> File:
        return opened(only_file_in(reference, self.state.files), KEEPER.get())

    def context(self, stack: Stack, intent: ToolCall) -> Context:
        stack = owner_of(stack)
        context = Context(intent.key, self.session, stack=stack.id, entry=intent.seq)
        context.deps, context.metadata = (
            self.catalog.deps.get(self.state),
            deepcopy(self.state.metadata),
        )
        context.preview = self.state.is_previewing
        context._access, context._store_path = self, getattr(self.store, "path", None)
        if isinstance(stack, AgentStack) and (job := stack.working_on):
            context.agent, context.task = stack.agent, job.setting.partition("@")[0]
            context._job, context._reply, context._stack_length = (
                job,
                stack.replied,
                len(stack.branch_points),
            )
            if stack.taint and (stack.tasks > 1 or stack.caller or job.of):  # no person gave them
                self.exposure.context = context
        return context


def memory_scope(state: State, catalog: RuntimeCatalog, agent: str | None) -> str:
    """An agent's own scope lies within the session's, so no agent leads out of that."""
    own = catalog.agent(agent).memory if agent else None
    return "/".join(filter(None, [state.memory or DEFAULT_SCOPE, own]))
