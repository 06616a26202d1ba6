"""Routes that turn a request into a program to read, and tell how far the model is."""

import asyncio
from contextlib import nullcontext
from dataclasses import replace
from typing import Annotated

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from kvist.app.catalog import RuntimeCatalog
from kvist.app.reach import reach_of
from kvist.compiler.llm import LLMCompiler
from kvist.compiler.protocol import GIVEN_UP
from kvist.core.entries import Look
from kvist.core.messages import show_call
from kvist.core.state import State
from kvist.engine.journal import read_log
from kvist.errors import KvistError
from kvist.language.parser import starts_with_sign
from kvist.monitor.api import ApiCall, Body, route
from kvist.monitor.compiles import Compiled, log_in_memory
from kvist.monitor.routes.actions import require_runnable
from kvist.oracles.local import progress
from kvist.sessions import recovery
from kvist.sessions.hosting import model_of
from kvist.stores.ids import checked_id
from kvist.stores.protocol import SessionRecord


class _Compile(Body):
    request: str
    syntax: bool = False
    session: str | None = None
    preview: bool = False
    id: Annotated[str, msgspec.Meta(min_length=1, max_length=100)] | None = None


def compile_request(call: ApiCall) -> object:
    body, backend = call.body(_Compile), call.backend
    record = None if body.session is None else call.store.find(checked_id(body.session))
    if record:
        require_runnable(call, replace(record, driven=False))  # a compile needs no lease
    # After the body, all that a connection can receive is its end: the client has gone.
    GIVEN_UP.set(asyncio.run_coroutine_threadsafe(_end_of(call.request), call.request.state.loop))
    drafting = backend.drafts.kept(body.id) if body.id else nullcontext()
    with backend.app.session(body.session if record else None) as session, drafting:
        if is_plain := not (body.syntax or starts_with_sign(body.request)):
            session.compiler = LLMCompiler(model_of(session))
        if not record:  # the person has yet to choose its id, and may never run the program
            log_in_memory(session)
        with session._state() as state:
            length, may_look = state.length, body.preview and is_plain and _is_ready(record, state)
        program = session.compile(body.request, preview=may_look)
        with session._state() as state:
            reach = reach_of(program, RuntimeCatalog(session.runtime), state)
            has_looked = may_look and state.length > length
    handle = session._handle
    entries = read_log(handle.store, session.id, length) if has_looked else []
    for one, meter in handle.compiled:
        backend.compiled.append(Compiled(one, meter, body.session, [] if record else entries))
    seen = (one for one in entries if isinstance(one, Look) and not one.error)
    looks = dict.fromkeys(show_call(one.tool, one.arguments) for one in seen)
    origin = {"source": body.request, "looks": list(looks), "untrusted": program.untrusted}
    return {"program": str(program)} | origin | vars(reach)


def _is_ready(record: SessionRecord | None, state: State) -> bool:
    """Whether a turn could start here now. A fleet's tools run only on its workers."""
    try:
        recovery.make_way(state, "")
    except KvistError:
        return False
    return not (record and (record.driven or record.queue))


async def _end_of(request: Request) -> None:
    await request.receive()


def _with_loop(plain: Route) -> Route:
    """Let a handler, which runs on a thread, use the server's event loop."""

    async def endpoint(request: Request) -> Response:
        request.state.loop = asyncio.get_running_loop()
        response: Response = await plain.endpoint(request)
        return response

    return Route(plain.path, endpoint, methods=plain.methods)


def model(call: ApiCall) -> object:
    backend, id = call.backend, call.text("compile")
    draft = backend.drafts.text(id) if id else backend.runner.mending.text(call.text("session"))
    return {"stages": list(progress.under_way), "draft": draft}


ROUTES = [_with_loop(route("POST", "compile", compile_request)), route("GET", "model", model)]
