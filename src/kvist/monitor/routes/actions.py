"""Routes that change a session: answer, step, resume, cancel and fork."""

import math
import time
from contextlib import nullcontext, suppress
from typing import Annotated, Any, Literal

import msgspec

from kvist.core.budget import Budget
from kvist.core.entries import AnyEntry
from kvist.core.state import State
from kvist.engine.journal import read_log
from kvist.errors import KvistError, SessionBusyError
from kvist.files import offered
from kvist.history import forks
from kvist.history.overview import is_queued
from kvist.history.results import Result, result_of
from kvist.monitor.api import ApiCall, Body, HTTPError, route
from kvist.monitor.backend import Row
from kvist.monitor.routes.stops import open_question
from kvist.monitor.runner import Work
from kvist.sessions import recovery, steering
from kvist.sessions.session import Session
from kvist.stores.ids import checked_id
from kvist.stores.protocol import SessionRecord
from kvist.values import storable_text

_LONGEST_WAIT = 300
_BEGIN_SECONDS = 1.0
_POLL_SECONDS = 0.02


class _Seen(Body, kw_only=True):
    """The session as the client saw it. An action that would now mean another thing is refused."""

    created: float | None = None
    entries: int | None = None

    def require_session(self, record: SessionRecord) -> None:
        if self.created not in (None, record.created):
            raise HTTPError(409, f"session {record.id!r} was removed, and another has its id now")

    def require_unchanged(self, length: int) -> None:
        if self.entries not in (None, length):
            moved = f"the session has moved on from entry {self.entries} to {length}"
            raise SessionBusyError(f"{moved}, so nothing was done")

    def require_turn(self, state: State) -> None:
        if self.entries is None:
            return
        if not state.open_turn:
            raise HTTPError(409, f"the turn has already ended: it is {state.status}")
        if state.open_turn.start.seq > self.entries:
            raise HTTPError(409, "that turn has ended and another has begun, so nothing was done")


class _Answer(Body):
    question: str
    text: str
    time: float | None = None
    resume: bool = True
    unless_made: bool = False
    by: Annotated[str, msgspec.Meta(max_length=200)] = ""
    edit: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies it
    strike: tuple[int, ...] = ()


class _Resume(_Seen):
    budget: dict[Literal["calls", "tokens", "dollars", "seconds"], Any] | None = None


class _Fork(Body):
    at: int
    replace: Any = forks.Keep.ENTRY
    id: str | None = None
    time: float | None = None


def answer(call: ApiCall) -> object:
    record, body, wait = call.session(), call.body(_Answer), wait_seconds(call)
    with call.backend.answering if body.unless_made else nullcontext():
        if asked := open_question(call, record, body.question):
            _require_as_seen(asked, body)
        if asked and (body.edit or body.strike):
            _answer_with_edits(call, record, asked, body)
        else:  # if the question is not open, this says why
            _answer_as_asked(call, record, body)
    record = call.session()
    # A running driver reads the answer before it releases its lease, and a fleet is woken by it.
    if body.resume and not record.driven and not record.queue:
        with suppress(KvistError):  # the answer stands, and the reply says why it cannot run
            _run_in_background(call, record, Session.aresume)
    return outcome(call, record.id, wait)


def step(call: ApiCall) -> object:
    record, seen, wait = call.session(), call.body(_Seen), wait_seconds(call)
    seen.require_session(record)
    seen.require_unchanged(record.length)
    _run_in_background(call, record, _carrying_on(seen, None, 1), timers=False)
    _await_stop(call, record.id, _BEGIN_SECONDS)  # so that the next step can follow at once
    return outcome(call, record.id, wait)


def resume(call: ApiCall) -> object:
    record, body, wait = call.session(), call.body(_Resume), wait_seconds(call)
    budget = None if body.budget is None else Budget(**{str(k): v for k, v in body.budget.items()})
    body.require_session(record)
    body.require_unchanged(record.length)

    def resuming(state: State) -> list[AnyEntry]:
        body.require_unchanged(state.length)
        return recovery.resuming(state, budget)

    if record.queue:
        with call.backend.journals.at(record, record.length) as journal:
            journal.steer(resuming)
        call.backend.app.open(record.id).detach()
    else:
        _run_in_background(call, record, _carrying_on(body, budget, math.inf))
    return outcome(call, record.id, wait)


def cancel(call: ApiCall) -> object:
    record, seen, wait = call.session(), call.body(_Seen), wait_seconds(call)
    seen.require_session(record)

    def cancelling(state: State) -> list[AnyEntry]:
        seen.require_turn(state)
        return steering.cancelling(state)

    with call.backend.journals.at(record, record.length) as journal:
        journal.steer(cancelling)
    return outcome(call, record.id, wait)


def fork(call: ApiCall) -> object:
    record, body, wait = call.session(), call.body(_Fork), wait_seconds(call)
    id = call.new_id() if body.id is None else checked_id(body.id)
    if body.time is not None:
        forks.require_entry(record.id, body.at, record.length)
        if read_log(call.store, record.id, body.at - 1, body.at)[0].time != body.time:
            raise HTTPError(409, f"entry {body.at} is another one now: the session was replaced")
    is_repeat = call.key and body.id is None and call.store.find(id)
    if not is_repeat:
        forks.fork(
            call.store, record.id, body.at, body.replace, id, call.backend.app.redactor(record)
        )
    return outcome(call, id, wait)


def _answer_as_asked(call: ApiCall, record: SessionRecord, body: _Answer) -> None:
    redactor, by = call.backend.app.redactor(record), storable_text(body.by)

    def answering(state: State) -> list[AnyEntry]:
        entries = steering.answering(state, body.question, body.text, redactor, by)
        if body.edit or body.strike:  # it was asked a moment ago, and they must not be dropped
            raise KvistError(f"there was no open approval or plan {body.question!r}")
        return entries

    with call.backend.journals.at(record, record.length) as journal:
        journal.steer(answering)


def _answer_with_edits(call: ApiCall, record: SessionRecord, asked: Row, body: _Answer) -> None:
    if body.edit and (refusal := call.backend.app.lack_of_code(record)):
        raise HTTPError(409, f"an edit is checked against the session's tools, but {refusal}")
    edit: dict[Any, Any] = body.edit
    if asked["kind"] == "plan":  # JSON has only text for keys
        numbers = {str(change.number): change.number for change in asked["changes"]}
        edit = {numbers.get(key, key): arguments for key, arguments in edit.items()}
    with call.backend.app.session(record.id) as session:
        session.answer(body.question, body.text, by=body.by, edit=edit, strike=body.strike)


def _require_as_seen(asked: Row, body: _Answer) -> None:
    if body.time not in (None, asked["time"]):
        raise KvistError(f"{body.question} is another question now: the session was replaced")
    made = (asked.get("fork") or {}).get("made")
    if made and asked["kind"] == "plan":
        struck = {c.number for c in asked["changes"] if c.status == "struck"}
        struck = {number for number in struck if str(number) not in body.edit} | set(body.strike)
        made = next((one for one in made["changes"] if one["number"] not in struck), None)
    if body.unless_made and made:
        first = f"session {made['session']!r} got to the same call first"
        raise HTTPError(409, f"{first}, so nothing was done")


def require_runnable(call: ApiCall, record: SessionRecord) -> None:
    if refusal := call.backend.app.refusal(record):
        raise HTTPError(409, f"session {record.id!r} cannot run here; {refusal}")
    if record.driven:
        raise SessionBusyError(f"session {record.id!r} is already running")


def wait_seconds(call: ApiCall) -> int:
    """Read `?wait=`. Handlers do this before they act, so that a bad value changes nothing."""
    return call.number("wait", 0, _LONGEST_WAIT)


def outcome(call: ApiCall, id: str, wait: int) -> object:
    """Describe the session, with its result if it stops within `wait` seconds."""
    stopped = wait and _await_stop(call, id, wait)
    if not (record := call.store.find(id)):
        raise HTTPError(404, f"session {id!r} has been removed")
    reply = call.backend.describe(record)
    if stopped:
        with call.backend.journals.at(record, record.length) as journal:
            if turns := journal.state.turns:
                result = result_of(journal.state, turns[-1], lambda _, value, _answer: value)
                reply["result"] = msgspec.to_builtins(result, enc_hook=offered)
    return reply


def _carrying_on(seen: _Seen, budget: Budget | None, steps: float) -> Work:
    """Check again as the driver commits, since another may have come and gone by then."""

    async def work(session: Session) -> Result:
        runner = session._runner
        runner.precondition = lambda state: seen.require_unchanged(state.length)
        return await runner.carry_on(budget, steps)

    return work


def _run_in_background(
    call: ApiCall, record: SessionRecord, work: Work, *, timers: bool = True
) -> None:
    require_runnable(call, record)
    with suppress(TimeoutError):  # a repeated model call adds no entry until its reply
        call.backend.runner.start(record.id, work, timers=timers).result(_BEGIN_SECONDS)


def _await_stop(call: ApiCall, id: str, seconds: float) -> bool:
    """Wait until nothing runs the session. Return False if the time runs out first."""
    deadline = time.monotonic() + seconds
    runner, store = call.backend.runner, call.store
    while runner.is_running(id) or ((now := store.find(id)) and (now.driven or is_queued(now))):
        if time.monotonic() > deadline or call.backend.closing.wait(_POLL_SECONDS):
            return False
    return True


ROUTES = [
    route("POST", f"sessions/{{id}}/{action.__name__}", action)
    for action in (answer, step, resume, cancel, fork)
]
