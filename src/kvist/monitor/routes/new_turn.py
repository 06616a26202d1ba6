"""Routes for a new request: describe the app and a session's conversations, and start a turn."""

from contextlib import suppress
from functools import partial
from typing import Annotated, Any

import msgspec

from kvist.app.catalog import RuntimeCatalog
from kvist.compiler.protocol import StubCompiler
from kvist.core.directives import Job
from kvist.core.entries import AnyEntry
from kvist.core.state import AgentStack, State
from kvist.errors import KvistError
from kvist.history.conversations import conversations_of, follow_up
from kvist.history.results import Result
from kvist.language.parameters import values_for
from kvist.language.parser import parse
from kvist.language.program import Program
from kvist.monitor.api import ApiCall, Body, HTTPError, route
from kvist.monitor.compiles import Compiled
from kvist.monitor.entries import logged_start
from kvist.monitor.routes.actions import outcome, require_runnable, wait_seconds
from kvist.monitor.routes.saved import saved_as_seen
from kvist.sessions import recovery
from kvist.sessions.hosting import model_of
from kvist.sessions.session import Session
from kvist.stores.ids import checked_id
from kvist.threads import in_thread
from kvist.values import storable_text

_PREVIEW = 200


class _Start(Body):
    program: str | None = None
    source: str = ""
    edited: bool | None = None
    untrusted: bool = False
    agent: str | None = None
    prompt: str | None = None
    conversation: str | None = None
    task: str | None = None
    saved: str | None = None
    parameters: dict[str, Any] | None = None
    id: str | None = None
    turns: Annotated[int, msgspec.Meta(ge=0)] | None = None
    paused: bool = False
    preview: bool = False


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
            "model": model_of(session),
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


def conversations(call: ApiCall) -> object:
    record = call.session()
    with call.backend.journals.at(record, record.length) as journal:
        turns = journal.state.turns
        return {
            "conversations": list(map(_described, conversations_of(journal.state))),
            "after_program": bool(turns and (turns[-1].start.program or turns[-1].start.branches)),
        }


def _described(stack: AgentStack) -> dict[str, str]:
    job = stack.last_job
    asked = (one.text for one in reversed(stack.conversation.messages) if one.role == "user")
    prompt = next(asked, "")[:_PREVIEW]
    return {
        "id": stack.id,
        "agent": stack.agent,
        "task": job.setting if job else "",
        "prompt": prompt,
    }


def start(call: ApiCall) -> object:
    body, wait = _checked(call.body(_Start)), wait_seconds(call)
    if body.id is None:
        body.id, body.turns = call.new_id(), 0
    id = checked_id(body.id)
    try:
        _require_ready(call, id, body)
        call.backend.runner.start(id, partial(_begin, call, body)).result()
    except KvistError:
        if not _has_started(call, id, body):
            raise
    return outcome(call, id, wait)


def _checked(body: _Start) -> _Start:
    program = body.program if body.saved is None else body.saved
    given = [program, body.prompt, body.task]
    lacks_agent = body.prompt is not None and not body.agent
    has_extra = (body.agent and program) or (body.parameters and not (body.task or body.saved))
    if given.count(None) != 2 or lacks_agent or has_extra:
        raise KvistError("give one of these: program; agent and prompt; task; saved")
    if body.prompt is not None and not body.prompt.strip():
        raise KvistError("the prompt is empty")
    if body.conversation is not None and body.prompt is None:
        raise KvistError("conversation goes with agent and prompt")
    return body


def _require_ready(call: ApiCall, id: str, body: _Start) -> None:
    """Refuse before the runner has the session, since that would drop the session's timer."""
    if not (record := call.store.find(id)):
        _require_turns(id, body, State())
        return
    with call.backend.journals.at(record, record.length) as journal:
        _require_turns(id, body, journal.state)
        require_runnable(call, record)
        recovery.make_way(journal.state, id)


def _require_turns(id: str, body: _Start, state: State) -> None:
    if body.turns is None or body.turns == len(state.turns):
        return
    if not body.turns:
        raise HTTPError(412, f"there is already a session {id!r}")
    what = "has had another turn" if body.turns < len(state.turns) else "has been removed"
    raise HTTPError(412, f"session {id!r} {what} meanwhile, so this was not run")


def _has_started(call: ApiCall, id: str, body: _Start) -> bool:
    """Whether the turn that follows the client's `turns` is this same request."""
    if body.turns is None or not (record := call.store.find(id)):
        return False
    with call.backend.journals.at(record, record.length) as journal:
        if body.turns >= len(journal.state.turns):
            return False
        following = logged_start(journal, journal.state.turns[body.turns].start)
    if following.preview != body.preview:
        return False
    if body.saved is not None:
        program = saved_as_seen(call, body.saved, body.program)
        values = values_for(program, body.parameters)
        return (following.program, following.parameters) == (str(program), values)
    if body.program is not None:
        return following.program == storable_text(str(parse(body.program)))
    with call.backend.app.session(None) as session:
        wanted = session.runtime._redactor.job(_job(session, body))
    return [msgspec.structs.replace(job, of="", at=0) for job in following.jobs] == [wanted]


async def _begin(call: ApiCall, body: _Start, session: Session) -> Result:
    runner = session._runner
    runner.precondition = partial(_require_turns, session.id, body)
    if body.saved is not None:
        program = await in_thread(saved_as_seen, call, body.saved, body.program)
        return await runner.program(
            program, None, body.paused, preview=body.preview, parameters=body.parameters
        )
    if body.program is not None:
        session.compiler = StubCompiler()  # to read the listing; `runner` keeps the one that mends
        program, edited = await in_thread(_program, call, body, session)
        return await runner.program(program, None, body.paused, edited, body.preview)
    job = _job(session, body)
    if body.conversation is not None:
        going_on = partial(
            follow_up, conversation=body.conversation, agent=job.agent, prompt=job.prompt
        )
        job = await session._handle.read(session.runtime.scope, going_on)
    return await runner.jobs([job], None, body.paused, body.preview)


def _job(session: Session, body: _Start) -> Job:
    if body.task is None:
        return Job(body.agent or "", storable_text(body.prompt or ""), main=True)
    catalog = RuntimeCatalog(session.runtime)
    return catalog.prompts.job(body.task, body.parameters or {}, body.agent, catalog.agents)


def _program(call: ApiCall, body: _Start, session: Session) -> tuple[Program, bool]:
    """The program to run, and whether it was edited.

    Its turn is charged for the compile. If that had no session, this one logs what it looked at.
    """
    listing = body.program or ""
    instructions = session.compile(listing).instructions
    program = Program(instructions, body.source or listing, untrusted=body.untrusted)
    compiles = [one for one in list(call.backend.compiled) if one.program.source == body.source]
    # Another tab may have compiled the same words for another session. The best comes last.
    compiles.sort(key=lambda one: (one.session == session.id, one.session is None))
    same = [one for one in compiles if str(one.program) == str(program)]
    for compiled in (same or compiles)[-1:]:
        if compiled.program.untrusted:
            program = Program(instructions, program.source, untrusted=True)
        if compiled.unlogged:
            session._handle.steer(session.scope, partial(_looks, session.id, body, compiled))
        with suppress(ValueError):  # another turn has just been charged
            call.backend.compiled.remove(compiled)
            session._handle.compiled.append((program, compiled.meter))
    edited = bool(compiles and not same) if body.edited is None else body.edited
    return program, edited and bool(body.source)


def _looks(id: str, body: _Start, compiled: Compiled, state: State) -> list[AnyEntry]:
    """Checked as the turn will be, so that they do not land in a session that someone else took."""
    _require_turns(id, body, state)
    recovery.make_way(state, id)
    return compiled.unlogged


ROUTES = [
    route("GET", "about", about),
    route("GET", "sessions/{id}/conversations", conversations),
    route("POST", "sessions", start),
]
