"""An app's agents, tasks and programs, each as a tool."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from kvist.app.agent import Agent
from kvist.app.task import Task
from kvist.cli.apps import own_agents
from kvist.cli.workspace import Workspace
from kvist.errors import KvistError, ProgramError
from kvist.history.results import Result
from kvist.language.instructions import PythonStep, walk
from kvist.language.placeholders import placeholders
from kvist.language.program import Program
from kvist.language.schema import fit_arguments
from kvist.scripts.checker import check_program
from kvist.scripts.functions import functions_of
from kvist.scripts.syntax import Script
from kvist.sessions.session import Session
from kvist.values import Json

RESUME = "kvist_resume"


@dataclass(frozen=True)
class Offer:
    kind: str
    name: str
    description: str
    parameters: dict[str, Json]
    start: Callable[[Session, dict[str, Json]], Awaitable[Result]]


def offers_of(workspace: Workspace) -> dict[str, Offer]:
    """By tool name. Where two kinds share a name, each gets its kind in front."""
    offers = list(_all_offers(workspace))
    if not offers:
        raise KvistError("the app has no agent, task or program to serve")
    uses = Counter([RESUME, *(_word(offer.name) for offer in offers)])
    named: dict[str, Offer] = {}
    for offer in offers:
        word = _word(offer.name)
        name = word if uses[word] == 1 else f"{offer.kind}_{word}"
        if (other := named.setdefault(name, offer)) is not offer:
            raise KvistError(
                f"{other.kind} {other.name!r} and {offer.kind} {offer.name!r} would both be "
                f"served as {name!r}; rename one"
            )
    return named


def _word(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name, flags=re.ASCII)


def _all_offers(workspace: Workspace) -> Iterator[Offer]:
    env = workspace.env
    agents = own_agents(env.agents)
    yield from (_agent_offer(env.agents[name]) for name in agents)
    yield from (_task_offer(name, task, agents) for name, task in env.tasks.items())
    for name, program in env.programs.items():
        yield _program_offer(name, program, workspace.catalog.context())


def _agent_offer(agent: Agent) -> Offer:
    def start(session: Session, arguments: dict[str, Json]) -> Awaitable[Result]:
        return session.acall(agent.name, fit_arguments(arguments, parameters)["prompt"])

    prompt = {"type": "string", "description": "The whole request. Earlier calls are not recalled."}
    parameters = _all_required({"prompt": prompt})
    description = agent._summary or f"Ask the agent {agent.name}."
    return Offer("agent", agent.name, description, parameters, start)


def _task_offer(name: str, task: Task, agents: list[str]) -> Offer:
    """A task that names no agent, as none of Hugin's does, takes one as an argument."""

    def start(session: Session, arguments: dict[str, Json]) -> Awaitable[Result]:
        if not takes_agent:
            return session.atask(name, arguments)
        given = dict(arguments)
        return session.atask(name, given, agent=given.pop("agent", None))

    schema = task._schema
    takes_agent = not task.agent and len(agents) > 1 and "agent" not in schema["properties"]
    if takes_agent:
        choice = {"type": "string", "enum": agents, "description": "Who does the task."}
        properties, required = schema["properties"], schema["required"]
        schema = schema | {
            "properties": properties | {"agent": choice},
            "required": [*required, "agent"],
        }
    return Offer("task", name, task.description or f"Run the task {name}.", schema, start)


def _program_offer(name: str, program: Program, context: dict[str, Json]) -> Offer:
    def start(session: Session, arguments: dict[str, Json]) -> Awaitable[Result]:
        session.scope.update(fit_arguments(arguments, parameters))
        return session.aturn(program)

    free = _free_variables(program, context)
    if problems := check_program(program, context | {"scope": free}):
        raise KvistError(f"program {name!r}, {ProgramError(problems)}")
    parameters = _all_required({key: {"description": f"The value of {{{key}}}."} for key in free})
    return Offer("program", name, f"Run this program:\n{program}", parameters, start)


def _free_variables(program: Program, context: dict[str, Json]) -> list[str]:
    """Those that the checker misses if they are not in the scope."""
    read = list(dict.fromkeys(_names_read(program, context)))

    def problems(without: str = "") -> set[object]:
        scope = [name for name in read if name != without]
        return set(check_program(program, context | {"scope": scope}))

    anyway = problems()
    return [name for name in read if problems(without=name) - anyway]


def _names_read(program: Program, context: dict[str, Json]) -> Iterator[str]:
    yield from (found.name for found in placeholders(str(program)))
    for step in walk(program.instructions):
        if isinstance(step, PythonStep):
            with suppress(ProgramError):  # the check will say so
                script = Script(step.code, functions_of(context))
                yield from (name.id for name in script.global_reads if name.id not in script.called)


def _all_required(properties: dict[str, Json]) -> dict[str, Json]:
    return {"type": "object", "properties": properties, "required": list(properties)}
