"""Routes for a new request: describe the app, compile the request, and start a turn."""

from typing import Any

from kvist.app.catalog import RuntimeCatalog
from kvist.app.dependencies import dependencies_of
from kvist.compiler.llm import LLMCompiler
from kvist.errors import KvistError
from kvist.history.results import Result
from kvist.language.parser import starts_with_sign
from kvist.language.program import Program
from kvist.monitor.api import ApiCall, Body, route
from kvist.monitor.routes.actions import outcome, require_runnable, wait_seconds
from kvist.sessions.session import Session
from kvist.stores.ids import checked_id, new_id


class _Compile(Body):
    request: str
    syntax: bool = False
    session: str | None = None


class _Start(Body):
    program: str | None = None
    source: str = ""
    agent: str | None = None
    prompt: str | None = None
    task: str | None = None
    parameters: dict[str, Any] | None = None
    id: str | None = None
    paused: bool = False


def about(call: ApiCall) -> object:
    app = call.backend.app
    with app.session(None) as session:
        catalog, tasks = RuntimeCatalog(session.runtime), session.runtime.tasks.values()
        try:
            tools = catalog.context()["tools"]
        except KvistError:  # a tool server is down; a compile will report that
            tools = {}
        return {
            "store": call.backend.store_name,
            "app": app.name,
            "folder": app.origin["folder"],
            "model": _model_of(session),
            "agents": [{"name": n, "description": a._summary} for n, a in catalog.agents.items()],
            "tools": [{"name": n, "description": t["description"]} for n, t in tools.items()],
            "tasks": [
                {
                    "name": task.name,
                    "description": task.description,
                    "agent": getattr(task.agent, "name", task.agent),
                    "parameters": task._schema,
                }
                for task in tasks
            ],
            "programs": [{"name": n, "program": str(p)} for n, p in app.programs.items()],
        }


def compile_request(call: ApiCall) -> object:
    body = call.body(_Compile)
    with call.backend.app.session(_runnable(call, body.session)) as session:
        if not (body.syntax or starts_with_sign(body.request)):
            session.compiler = LLMCompiler(_model_of(session))
        program = session.compile(body.request)
        call.backend.compiled += session._handle.compiled
        with session._state() as state:
            needs = dependencies_of(program, RuntimeCatalog(session.runtime), state)
    return {"program": str(program), "source": body.request} | vars(needs)


def start(call: ApiCall) -> object:
    body, wait = call.body(_Start), wait_seconds(call)
    given = [body.program, body.prompt, body.task]
    lacks_agent = body.prompt is not None and not body.agent
    has_extra = (body.agent and body.program) or (body.parameters and not body.task)
    if given.count(None) != 2 or lacks_agent or has_extra:
        raise KvistError("give one of these: program; agent and prompt; task")
    if body.prompt is not None and not body.prompt.strip():
        raise KvistError("the prompt is empty")

    async def begin(session: Session) -> Result:
        if body.program is not None:
            steps = session.compile(body.program).instructions
            program = Program(steps, body.source or body.program)
            for entry in reversed(list(call.backend.compiled)):
                if entry[0].source == body.source:  # though the person may have edited it since
                    call.backend.compiled.remove(entry)
                    session._handle.compiled.append((program, entry[1]))
                    break
            return await session.aturn(program, paused=body.paused)
        if body.task is not None:
            parameters, agent = body.parameters, body.agent
            return await session.atask(body.task, parameters, agent=agent, paused=body.paused)
        return await session.acall(body.agent or "", body.prompt or "", paused=body.paused)

    id = _runnable(call, body.id)
    call.backend.runner.start(id, begin).result()
    return outcome(call, id, wait)


def _runnable(call: ApiCall, id: str | None) -> str:
    if id is not None and (record := call.store.find(checked_id(id))):
        require_runnable(call, record)
    return id or new_id()


def _model_of(session: Session) -> str:
    return str(session.runtime._model or session.runtime._default_model)


ROUTES = [
    route("GET", "about", about),
    route("POST", "compile", compile_request),
    route("POST", "sessions", start),
]
