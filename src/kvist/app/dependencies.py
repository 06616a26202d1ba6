"""The tools and agents that a piece of work depends on.

A person sees them before a program runs. And before a turn starts or resumes, Kvist checks that
the app still has them all, so that a missing one is an error that leaves the log as it was.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from kvist.app.agent import Agent
from kvist.app.catalog import RuntimeCatalog
from kvist.core.code import code_of
from kvist.core.directives import Ask, Job, Wait
from kvist.core.entries import TurnStart
from kvist.core.messages import ToolUse
from kvist.core.state import AgentStack, ScriptStack, Stack, State
from kvist.errors import KvistError
from kvist.language.evaluation import fill
from kvist.language.instructions import CallStep, Instruction, PythonStep, ToolStep, walk
from kvist.language.placeholders import placeholders
from kvist.language.program import Program
from kvist.tools.definition import Tool
from kvist.values import to_json

_FILE_PARAMETER = re.compile(r"(?:^|_)(?:path|file|filename|folder|directory)$")


@dataclass
class Dependencies:
    """`agents` has each one's model. The tools include those that its agents may call."""

    tools: list[str] = field(default_factory=list)
    approvals: list[str] = field(default_factory=list)
    agents: dict[str, str] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)


def dependencies_of(program: Program, catalog: RuntimeCatalog, state: State) -> Dependencies:
    needs = Dependencies()

    def include(name: str, item: Tool | Agent) -> None:
        if isinstance(item, Tool):
            _add(needs.tools, name)
            if item.approve:
                _add(needs.approvals, name)
        elif item.name not in needs.agents:
            needs.agents[item.name] = catalog.setup_of(state, item.name).model
            for own in catalog.toolbox_of(state, item.name).items():
                include(*own)

    for step in walk(program.instructions):
        if isinstance(step, CallStep):
            include(step.agent, catalog.agent(step.agent))
        elif isinstance(step, PythonStep):
            from kvist.scripts.checker import functions_used, literal_arguments  # slow to import
            from kvist.scripts.functions import functions_of

            functions = functions_of(catalog.context())
            for used in functions_used(step.code, functions):
                tools = catalog.toolboxes.of_programs
                include(used.name, catalog.agent(used.name) if used.is_agent else tools[used.name])
            for name, path in literal_arguments(step.code, functions):
                if _FILE_PARAMETER.search(name):
                    _add(needs.files, path)
        elif isinstance(step, ToolStep):
            include(step.tool, catalog.toolboxes.of_programs[step.tool])
            for name, value in step.arguments.items():
                if _FILE_PARAMETER.search(name) and isinstance(value, str):
                    _add(needs.files, value if placeholders(value) else fill(value, {}))
    return needs


def _add(items: list[str], item: str) -> None:
    if item not in items:
        items.append(item)


def require_code(state: State, catalog: RuntimeCatalog) -> None:
    """Raise if pending work needs a tool or an agent that is gone."""
    for stack in state.active.values():
        _require_code(state, stack, catalog)


def require_start(
    state: State, start: TurnStart, catalog: RuntimeCatalog, scope: dict[str, Any]
) -> None:
    """Raise if a new turn names an agent that cannot run, or a template that fails."""
    for program in filter(None, [start.program, *(branch.program for branch in start.branches)]):
        _require_agents(state, walk(code_of(program).program.instructions), catalog)
    for job in start.jobs:
        # Templates are tried out, under the scope that they will have by then.
        trial = replace(state, scope=to_json(scope, "the scope")) if scope else state
        if job.of:  # it inherits the parameters that its templates had
            catalog.setup_of(state, job.agent)
            continue
        catalog.setup(trial, job)
        catalog.prompt(trial, job)


def _require_agents(state: State, steps: Iterable[Instruction], catalog: RuntimeCatalog) -> None:
    for step in steps:
        if isinstance(step, CallStep):
            catalog.setup_of(state, step.agent)
        elif isinstance(step, PythonStep):
            _require_functions(state, step.code, catalog.context(), catalog)


def _require_functions(
    state: State, code: str, context: dict[str, Any], catalog: RuntimeCatalog
) -> None:
    """All that a script calls, since it runs again from the top."""
    from kvist.scripts.checker import functions_used, missing_functions  # most runs have no script
    from kvist.scripts.functions import functions_of

    functions = functions_of(context)
    for name in missing_functions(code, functions)[:1]:
        raise _gone(name)
    for function in functions_used(code, functions):
        if function.is_agent:
            catalog.setup_of(state, function.name)


def _require_code(state: State, stack: Stack, catalog: RuntimeCatalog) -> None:
    needed = {call.tool for call in stack.calls.values() if call.phase != "settled"}
    for call in stack.calls.values():
        if isinstance(call.then, Wait | Ask) and isinstance(call.then.then, ToolUse):
            needed.add(call.then.then.name)
    if isinstance(stack, AgentStack):
        job = stack.job or stack.working_on or Job(stack.agent)
        catalog.setup_of(state, job.agent)
        if job.task:
            list(catalog.prompts.chain(job.task))
        # A name that the model made up, or that `configure` took away, is an error for the model.
        change = state.changes.get(stack.agent)
        offered = change.tools if change else None
        needed &= {spec.name for spec in stack.setup.tools} if offered is None else set(offered)
    elif isinstance(stack, ScriptStack):
        _require_functions(state, stack.code, catalog.script_context(state, stack), catalog)
    else:
        steps = list(stack.code.ahead(stack.position))
        _require_agents(state, steps, catalog)
        needed |= {step.tool for step in steps if isinstance(step, ToolStep)}
    if gone := sorted(needed - {""} - catalog.toolbox(state, stack).keys()):
        raise _gone(gone[0])


def _gone(tool: str) -> KvistError:
    return KvistError(
        f"the session's pending work needs the tool {tool!r}, which is gone: "
        "put it back, or cancel the turn"
    )
