"""Looks up the names in a log in today's code, for the deciders and the effects.

An answer takes three things together: what the app declares, the task at hand, and the `Configure`
entries that have changed an agent in this session.
"""

import dataclasses
import sys
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

from msgspec.structs import replace

from kvist.app.agent import Agent, Instructions, RuntimeOracle
from kvist.app.deps import Deps
from kvist.app.listings import Listings, NotListedError, without_waiting
from kvist.app.output import OutputType
from kvist.app.prompts import Prompts
from kvist.app.registry import Registry, instances_by_name
from kvist.app.script_runs import Scripts
from kvist.app.templates import Template
from kvist.app.toolboxes import (
    PROMPT_PARAMETER,
    Toolbox,
    Toolboxes,
    described,
    shown,
    spec_of,
    specs_of,
)
from kvist.core.budget import Budget
from kvist.core.catalog import BeforeHooks, Plan
from kvist.core.context import Setup
from kvist.core.directives import Job
from kvist.core.entries import AnyEntry, Configure, readable
from kvist.core.sources import Source
from kvist.core.state import AgentStack, ScriptStack, Stack, State, owner_of
from kvist.core.trust import Ledger
from kvist.errors import BadValueError, KvistError, unknown
from kvist.files import require_genuine
from kvist.language.instructions import Instruction, PythonStep, ToolStep
from kvist.language.schema import fit_arguments, try_arguments
from kvist.oracles.fallback import Fallbacks, check_model, name_of_oracle
from kvist.oracles.model import Model
from kvist.oracles.names import default_model, oracle_named
from kvist.oracles.protocol import Oracle
from kvist.scripts.requests import Progress
from kvist.slots import Claim
from kvist.threads import in_thread
from kvist.tools.definition import Tool
from kvist.tools.shared_state import COMMON, SharedState, rights_of
from kvist.values import Json, storable_text

if TYPE_CHECKING:
    from kvist.core.guards import Verdict
    from kvist.scripts.functions import Function

T = TypeVar("T")

_REMEMBERED_PROGRAMS = 10_000


class RuntimeCatalog:
    """Implements `core.catalog.Catalog`. Each run makes its own, so its caches never go stale."""

    may_condense = True

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self.deps = Deps(registry._deps)
        self.hooks, self.redactor = registry._hooks, registry._redactor
        self.before_hooks: BeforeHooks | None = None  # only a driver runs them
        self.prompts = Prompts(registry, self.readable_state, self.deps)
        self._setups: dict[tuple[str, str, Configure | None], Setup] = {}
        self._oracles: dict[str, Oracle] = {}
        self._outputs: dict[str, OutputType] = {}
        self._own_words: dict[str, Ledger] = {}  # by task
        self.scripts = Scripts(self, self.functions)
        self.is_resumed, self.misfit, self.can_mend = False, "", False
        self.checked_at = 0  # the length of the log that the app was last found to fit
        # A driver sets its own limits. Whoever only reads a log needs none.
        self.threads, self.max_parallel = Claim(), sys.maxsize

    # What the deciders ask

    def plan(
        self, state: State, stack: Stack, tool: str, arguments: Json, taint: str = ""
    ) -> Plan | Job:
        found = self.tool(state, stack, tool)
        if isinstance(found, Agent):
            return Job(found.name, fit_arguments(arguments, PROMPT_PARAMETER)["prompt"])
        if not isinstance(stack, AgentStack):
            with suppress(BadValueError):  # binding has the last word, and the better message
                arguments = fit_arguments(arguments, found.parameters, strict=False)
        found._check(arguments)
        if found._takes_files:
            require_genuine(try_arguments(arguments, found.parameters)[0], state.files)
        approve, warning = found._asks(arguments) if found.approve else (False, "")
        untrusted, chosen = False, ()
        if taint:
            doubt, untrusted, chosen = self._judge(state, stack, found, arguments, taint)
            approve, warning = approve or bool(doubt), f"{doubt} {warning}".strip()
        is_shown = approve or (state.preview and not found.read_only)
        return Plan(
            arguments=found._with_defaults(arguments) if is_shown else arguments,
            approve=approve,
            idempotent=found.idempotent,
            hidden=found.hidden,
            needs_thread=not found._is_async,
            asked=arguments,
            read_only=found.read_only,
            returns_nothing=bool(state.preview) and found._hints.returns in (None, type(None)),
            is_clock=bool(state.preview) and found._is_clock,
            warning=warning,
            untrusted=untrusted or found.untrusted,
            chosen=chosen,
        )

    def _judge(
        self, state: State, stack: Stack, tool: Tool, arguments: dict[str, Json], taint: str
    ) -> "Verdict":
        from kvist.core.guards import judge  # most sessions have no taint

        owner = owner_of(stack)
        job = (owner.working_on if isinstance(owner, AgentStack) else None) or Job("")
        if not (own := self._own_words.get(job.setting)):
            written = Source(self._written_by_app(job), "person")
            own = self._own_words[job.setting] = Ledger([written])
        return judge(state.trust, own, taint, tool.parameters, tool._guarded, arguments)

    def _written_by_app(self, job: Job) -> list[Json]:
        """Instructions and prompts as they are declared, so without what a template fills in."""
        tasks = [*self._registry.tasks, *filter(None, [job.setting])]
        texts = [agent.instructions for agent in self.agents.values()]
        texts += self._registry.templates.values()
        for task in (link for first in tasks for link in self.prompts.chain(first)):
            texts += task.prompt, task.instructions or ""
        return [text if isinstance(text, str) else getattr(text, "source", "") for text in texts]

    def edited(
        self, state: State, agent: str | None, task: str, tool: str, arguments: dict[str, Json]
    ) -> dict[str, Json]:
        toolbox = self.toolbox_of(state, agent, task) if agent else self.toolboxes.with_tool(tool)
        if not isinstance(found := toolbox.get(tool), Tool):
            raise KvistError(f"an edit is checked against the tool, and this app has no {tool!r}")
        found._check(arguments)
        with suppress(BadValueError):
            arguments = fit_arguments(arguments, found.parameters, strict=False)
        return found._with_defaults(arguments)

    def parameters(self, state: State, stack: Stack, tool: str) -> Json:
        found = self._toolbox(state, stack, tool).get(tool)
        return None if found is None else spec_of(tool, found).parameters

    def offers(self, state: State, stack: Stack, tool: str) -> bool:
        return tool in shown(self._toolbox(state, stack, tool))

    def once_listed(self, stack: Stack, decide: Callable[[], AnyEntry | None]) -> AnyEntry | None:
        if not self.scripts.on_progress:  # there is no driver, whose loop a wait would block
            return decide()
        self.scripts.computing.discard(stack.id)
        try:
            with without_waiting():
                return decide()
        except NotListedError:
            self.scripts.computing.add(stack.id)
            return None

    def uses_shared_state(self, state: State, stack: Stack, tool: str) -> bool:
        found = self._toolbox(state, stack, tool).get(tool)
        return isinstance(found, Tool) and SharedState in found._injected.values()

    def program_state(self, state: State) -> dict[str, Json]:
        return self.readable_state(state, None)

    def progress(self, state: State, stack: ScriptStack) -> Progress | None:
        return self.scripts.progress(state, stack)

    def take_thread(self, stack: Stack, slot: int) -> bool:
        return self.threads.take((stack.id, slot))

    def is_queued(self, stack: Stack, slot: int) -> bool:
        return (stack.id, slot) in self.threads.queued

    def is_busy(self) -> bool:
        is_hooked = self.before_hooks and self.before_hooks.is_busy
        return bool(self.scripts.computing or self.threads.queued or is_hooked)

    def successor(self, state: State, stack: AgentStack) -> str | None:
        if not (choose := self.agent(stack.agent)._successor):
            return None
        toolbox = self._agent_toolbox(state, stack)
        tools = [name for name in stack.called if isinstance(toolbox.get(name), Tool)]
        agent = choose(tools, len(stack.branch_points), state.shared.get(COMMON, {}))
        return None if agent == stack.agent else agent

    def wants_learnings(self, state: State, job: Job) -> bool:
        instructions = self.instructions(state, job.agent, job.setting)
        has_no_template = isinstance(instructions, str) and not job.task
        return not has_no_template and self.prompts.mention_learnings(job, instructions)

    def setup(self, state: State, job: Job) -> Setup:
        setup = self.setup_of(state, job.agent, job.setting)
        instructions = self.instructions(state, job.agent, job.setting)
        if isinstance(instructions, str):
            return setup
        return replace(setup, instructions=self.prompts.text(state, job, instructions))

    def prompt(self, state: State, job: Job) -> str:
        return self.prompts.prompt(state, job)

    def renders_untrusted(self, state: State, job: Job, part: Literal["prompt", "setup"]) -> bool:
        render = self.prompt if part == "prompt" else self.setup
        return _depends_on_untrusted(state, lambda state: render(state, job))

    def budget(self, agent: str) -> Budget | None:
        return self.agent(agent).budget

    def output(self, agent: str, answer: Json) -> Json:
        wanted = self.output_type(agent)
        return wanted.check(answer) if wanted else answer

    def next_job(self, job: Job, result: Json) -> Job | None:
        return self.prompts.next_job(job, result)

    # What the driver and the session ask

    @cached_property
    def agents(self) -> dict[str, Agent]:
        """The runtime's agents, and those that only a task or another agent holds."""
        agents, registry = instances_by_name(Agent, self._registry.agents), self._registry
        waiting = [*agents.values(), *registry.tools.values()]
        waiting += [task.agent for task in registry.tasks.values()]
        seen: set[int] = set()
        for item in waiting:
            if isinstance(item, Agent) and id(item) not in seen:
                seen.add(id(item))
                if agents.setdefault(item.name, item) is not item:
                    raise KvistError(f"two agents are named {item.name!r}")
                waiting += item.tools
        return agents

    @cached_property
    def toolboxes(self) -> Toolboxes:
        return Toolboxes(self._registry, self.agents, Listings(self.scripts.report))

    @property
    def compiled(self) -> deque[tuple[str, str]]:
        """The latest listings that the app's sessions compiled, each after its session's id."""
        shared = self._registry._objects._replace(session="")
        if shared.find("", "listings", "") is None:
            shared.register("", "listings", "", deque(maxlen=_REMEMBERED_PROGRAMS))
        listings: deque[tuple[str, str]] = shared.find("", "listings", "")
        return listings

    async def connect(self, check: Callable[[], Awaitable[T]]) -> T:
        """Run `check`, and wait for just those servers whose tools it looks up.

        It starts again after each wait, so it holds no lock and no store's thread meanwhile.
        """
        while True:
            try:
                with without_waiting():
                    return await check()
            except NotListedError as missing:
                await in_thread(missing.wait)

    def agent(self, name: str) -> Agent:
        if name not in self.agents:
            raise KvistError(unknown("agent", str(name), self.agents))
        return self.agents[name]

    def rights(self, agent: str | None) -> dict[str, str]:
        """An agent's rights to shared state, or with None those of programs."""
        owner = self._registry if agent is None else self.agent(agent)
        return rights_of(owner.namespaces, agent or "the app")

    def readable_state(self, state: State, agent: str | None) -> dict[str, Json]:
        return {namespace: state.shared.get(namespace, {}) for namespace in self.rights(agent)}

    def _toolbox(self, state: State, stack: Stack, tool: str) -> Toolbox:
        """The stack's tools. A program's may lack those of servers that `tool` does not need."""
        if isinstance(stack := owner_of(stack), AgentStack):
            return self._agent_toolbox(state, stack)
        return self.toolboxes.with_tool(tool)

    def _agent_toolbox(self, state: State, stack: AgentStack) -> Toolbox:
        job = stack.working_on
        return self.toolbox_of(state, stack.agent, job.setting if job else "")

    def tool(self, state: State, stack: Stack, name: str) -> Tool | Agent:
        toolbox = self._toolbox(state, stack, name)
        if name not in toolbox:
            names = ", ".join(shown(toolbox)) or "none"
            raise BadValueError(f"there is no tool {name[:200]!r}; the tools are: {names}")
        return toolbox[name]

    def setup_of(self, state: State, name: str, task: str = "") -> Setup:
        """An agent's setup, short of rendering a template. It raises if the agent cannot run."""
        key = name, task, state.changes.get(name)
        if key not in self._setups:
            oracle, output = self.oracle(state, name), self.output_type(name)
            instructions = self.instructions(state, name, task)
            self._setups[key] = Setup(
                storable_text(instructions) if isinstance(instructions, str) else "",
                "" if isinstance(oracle, RuntimeOracle) else name_of_oracle(oracle),
                specs_of(self.toolbox_of(state, name, task)),
                output.schema if output else {},
                getattr(oracle, "context_window", None) or 0,
                len(oracle.oracles) - 1 if isinstance(oracle, Fallbacks) else 0,
            )
        return self._setups[key]

    def oracle(self, state: State, name: str) -> Oracle:
        agent, change = self.agent(name), state.changes.get(name)
        if change and change.model:
            if change.lent:
                return self._registered_oracle(name, change.model)
            return self._oracle_named(change.model)
        if not agent._uses_model:
            return RuntimeOracle(name, agent.runtime)
        model = self._registry._model or agent.model
        if model is None:
            model = self._registry._default_model or default_model()
        if hasattr(model, "reply"):  # `isinstance` with a protocol takes 100 times as long
            return cast(Oracle, model)
        named = self._oracle_named
        return named(model) if isinstance(model, str) else Fallbacks(model, named)

    def typed(self, agent: str, value: Json, answer: Json) -> Any:
        """A logged answer as the agent's output type, or as it is if that has changed since."""
        with suppress(KvistError):
            if wanted := self.output_type(agent):
                return wanted.rebuild(answer, value)
        return value

    def context(self, toolbox: Toolbox | None = None) -> dict[str, Json]:
        """What a compiler and the checker are told, by default of all the tools."""
        typed = {name: self.output_type(name) for name in self.agents}
        return {
            "tools": described(self.toolboxes.of_programs if toolbox is None else toolbox),
            "agents": {name: agent._summary for name, agent in self.agents.items()},
            "outputs": {name: output.answers for name, output in typed.items() if output},
            "scope": list(self._registry.scope),
        }

    def toolbox_for(self, steps: Iterable[Instruction], scope: Iterable[str] = ()) -> Toolbox:
        """The tools of programs, without those of servers that these steps do not need."""
        steps = list(steps)
        names = {step.tool for step in steps if isinstance(step, ToolStep)}
        has_script = any(isinstance(step, PythonStep) for step in steps)
        variables = {*scope, *self._registry.scope}

        def is_enough(toolbox: Toolbox) -> bool:
            if has_script and names <= toolbox.keys():
                from kvist.app.script_fit import have_their_functions  # most runs have no script

                return have_their_functions(steps, self.context(toolbox), variables)
            return names <= toolbox.keys()

        return self.toolboxes.enough_for(is_enough)

    def script_context(self, state: State, stack: Stack) -> dict[str, Json]:
        """As `context`, for a script that this stack runs. An agent's has only its own tools."""
        if isinstance(owner := owner_of(stack), AgentStack):
            return {"tools": described(self._agent_toolbox(state, owner))}
        if isinstance(stack, ScriptStack):
            return self.context(self.toolbox_for([PythonStep(stack.code)], stack.scope))
        return self.context(self.toolboxes.reachable()[0])

    def functions(self, state: State, stack: Stack) -> "dict[str, Function]":
        from kvist.scripts.functions import functions_of  # most runs have no script

        return functions_of(self.script_context(state, stack))

    def configuring(
        self, state: State, name: str, instructions: Any, task: Any, tools: Any, model: Any
    ) -> Configure:
        """Check a change to an agent, and give the entry that records it."""
        agent = self.agent(name)
        if all(part is None for part in (instructions, task, tools, model)):
            raise KvistError("configure needs instructions=, task=, tools= or model=")
        if isinstance(instructions, str):
            instructions = self.redactor.text(instructions)
        if isinstance(task, str) and task not in self._registry.tasks:
            task = self.redactor.text(task)
        if isinstance(model, list | tuple):
            check_model(model, f"agent {name!r}")
            model = Fallbacks(model, self._oracle_named)
        if isinstance(model, Model) and model._is_plain:
            model = model.name
        if is_lent := isinstance(model, Oracle):
            self._registry._objects.register(
                name, "model", name_of_oracle(model), model, state.length
            )
            model = name_of_oracle(model)
        elif isinstance(model, str):
            self._oracle_named(model)
        job = next((stack.working_on for stack in state.working(name)), None) or Job(name)
        is_tainted = any(stack.taint for stack in state.working(name))

        def prompt_in(state: State) -> str:
            return self.prompts.replacement(state, job, task)

        prompt = None if task is None else prompt_in(state)
        is_filled_in = prompt not in (None, task)
        change = Configure(
            agent=name,
            instructions=getattr(instructions, "source", instructions),
            templated=isinstance(instructions, Template),
            task=prompt,
            tools=None if tools is None else self.toolboxes.register(agent, tools, state.length),
            model=model,
            lent=is_lent,
            untrusted=is_filled_in and (is_tainted or _depends_on_untrusted(state, prompt_in)),
        )
        return readable(change, f"the change to agent {name!r}")

    def instructions(self, state: State, name: str, task: str = "") -> Instructions:
        change = state.changes.get(name)
        if change is None or change.instructions is None:
            own = self.prompts.task(task).instructions if task else None
            return self.agent(name).instructions if own is None else own
        return Template(change.instructions) if change.templated else change.instructions

    def toolbox_of(self, state: State, name: str, task: str = "") -> Toolbox:
        change = state.changes.get(name)
        at_work = self.prompts.task(task) if task else None
        return self.toolboxes.of_agent(self.agent(name), at_work, change.tools if change else None)

    def _registered_oracle(self, agent: str, model: str) -> Oracle:
        """Its name alone would lose its settings, and so might lead to another server."""
        lent: Oracle | None = self._registry._objects.find(agent, "model", model)
        held = (each.model for each in self.agents.values() if isinstance(each.model, Oracle))
        alike = [lent] if lent else [one for one in held if name_of_oracle(one) == model]
        if len(set(map(id, alike))) != 1:
            raise KvistError(
                f"agent {agent!r} was configured with an object for the model {model!r}, which "
                "this process does not have: give it to `configure` again"
            )
        return alike[0]

    def _oracle_named(self, model: str) -> Oracle:
        if model not in self._oracles:
            self._oracles[model] = oracle_named(model)
        return self._oracles[model]

    def output_type(self, name: str) -> OutputType | None:
        annotation = self.agent(name).output
        if annotation is None or annotation is str:
            return None
        if name not in self._outputs:
            self._outputs[name] = OutputType(name, annotation)
        return self._outputs[name]


def _depends_on_untrusted(state: State, render: Callable[[State], object]) -> bool:
    """A template can reach a value in many ways, so this renders it again without those values."""
    variables, keys = state.trust.variables, state.trust.shared
    if not (variables or keys):
        return False
    scope = {name: value for name, value in state.scope.items() if name not in variables}
    shared = {
        namespace: {key: value for key, value in values.items() if (namespace, key) not in keys}
        for namespace, values in state.shared.items()
    }
    try:
        return render(dataclasses.replace(state, scope=scope, shared=shared)) != render(state)
    except KvistError:
        return True
