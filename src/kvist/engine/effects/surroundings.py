"""The session, as a running tool's `Context` reaches it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from kvist.core.entries import AnyEntry, Configure, Recall, ToolCall
from kvist.core.state import AgentStack, Stack, State
from kvist.engine.catalog import RuntimeCatalog
from kvist.engine.journal import read_log
from kvist.stores.protocol import Store
from kvist.tools.context import Context
from kvist.values import Json

if TYPE_CHECKING:
    from kvist.tools.memory.scoped import Memory

DEFAULT_SCOPE = "default"


@dataclass(frozen=True)
class SessionSurroundings:
    state: State
    catalog: RuntimeCatalog
    store: Store
    session: str

    def configuring(
        self, agent: str, instructions: Any, task: Any, tools: Any, model: Any
    ) -> Configure:
        return self.catalog.configuring(self.state, agent, instructions, task, tools, model)

    def memory(self, context: Context) -> "Memory":
        from kvist.tools.memory.scoped import Memory

        return Memory(
            self.store,
            self._scope_of(context.agent),
            session=context.session,
            entry=context.entry,
            agent=context.agent,
            key=context.key,
        )

    def recalled(self, wanted: Recall) -> Recall:
        from kvist.tools.memory.scoped import Memory

        stack = self.state.agent_stack(wanted.stack)
        agent = stack.job.agent if stack.job else stack.agent
        return Recall(stack=stack.id, text=Memory(self.store, self._scope_of(agent)).learnings())

    def agents(self) -> dict[str, str]:
        return {name: agent._summary for name, agent in self.catalog.agents.items()}

    def running(self) -> list[dict[str, Json]]:
        stacks = [stack for stack in self.state.active.values() if isinstance(stack, AgentStack)]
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

    def has_sequel(self, context: Context) -> bool:
        job = context._job
        return bool(job and job.task and self.catalog.prompts.task(job.task).then)

    def log(self) -> list[AnyEntry]:
        return read_log(self.store, self.session)

    def context(self, stack: Stack, intent: ToolCall) -> Context:
        context = Context(intent.key, self.session, stack=stack.id, entry=intent.seq)
        context._surroundings, context._store_path = self, getattr(self.store, "path", None)
        if isinstance(stack, AgentStack) and (job := stack.working_on):
            context.agent, context.task = stack.agent, job.setting.partition("@")[0]
            context._job, context._reply, context._stack_length = (
                job,
                stack.replied,
                len(stack.marks),
            )
        return context

    def _scope_of(self, agent: str | None) -> str:
        """An agent's own scope lies within the session's, so no agent leads out of that."""
        own = self.catalog.agent(agent).memory if agent else None
        return "/".join(filter(None, [self.state.memory or DEFAULT_SCOPE, own]))
