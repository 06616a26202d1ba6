"""Runs one case in a session of its own, turn by turn."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from kvist.app.catalog import RuntimeCatalog
from kvist.app.redaction import Redactor
from kvist.app.templates import Template
from kvist.compiler.protocol import METER
from kvist.core.budget import Meter
from kvist.core.entries import AnyEntry, Configure, Eval, Metadata, TurnStart, encode
from kvist.core.fold import apply
from kvist.core.state import State
from kvist.engine.attachments import SessionFiles, stored
from kvist.engine.journal import Journal, clock
from kvist.engine.summary import summary_of
from kvist.environment import Environment
from kvist.errors import KvistError, OracleError, StoreError
from kvist.evals.cases import Case, CaseTurn
from kvist.evals.observing import is_refused
from kvist.evals.person import Answer, Person
from kvist.files import opened
from kvist.history.results import Result
from kvist.language.program import Program
from kvist.oracles.protocol import Oracle
from kvist.sessions.session import Session
from kvist.stores.files import create_with
from kvist.stores.protocol import SessionRecord
from kvist.threads import in_thread

_BY = "eval"


@dataclass(frozen=True)
class Stage:
    """What all the cases of one eval run with. `env` has the model that replaces the agents'."""

    run: str
    env: Environment
    instructions: Mapping[str, str | Template]
    deps: Any
    offline: bool


class UncompiledError(KvistError):
    """The model wrote no program for a request, which is a wrong answer and no outage."""

    def __init__(self, reason: str, meter: Meter | None) -> None:
        super().__init__(reason)
        self.meter = meter


class WatchedCompiler:
    """It keeps the meter, since a compile that fails leaves no entry with its cost."""

    def __init__(self, model: str | Oracle | None) -> None:
        self._model = model
        self.meter: Meter | None = None
        self.outage: OracleError | None = None  # mending a preview would hide it

    def compile(self, source: str, context: dict[str, Any] | None = None) -> Program:
        from kvist.compiler.llm import LLMCompiler

        self.meter = METER.get()
        try:
            return LLMCompiler(self._model).compile(source, context)
        except OracleError as error:
            self.outage = error
            raise


def create_session(stage: Stage, case: Case, id: str) -> None:
    """Its first entry is the mark, so that no crash and no fork gives a session without it."""
    store, log = stage.env.store, case.recording.log if case.recording else []
    source = SessionFiles(case.recording.id if case.recording else "", store)
    files = [*(opened(one, source) for entry in log for one in entry.files), *case.files]
    redactor = stage.env._redactor
    mark = Eval(
        seq=1,
        time=clock(),
        files=tuple(dict.fromkeys(file._reference for file in files)),
        run=stage.run,
        case=case.name,
        results=tuple(
            replace(one, result=redactor.result(one.result)) if one.loose else one
            for one in case.results
        ),
        clocks=tuple(entry.time for entry in log if isinstance(entry, TurnStart)),
        offline=stage.offline,
    )
    entries: list[AnyEntry] = [Metadata(values=case.metadata)] if case.metadata else []
    for agent, text in stage.instructions.items():
        plain = text.source if isinstance(text, Template) else text
        entries.append(Configure(agent=agent, instructions=plain, templated=plain is not text))
    journal = Journal(store, id)
    apply(journal.state, mark)  # `stage` would take its files away
    lines = [encode(mark), *(encode(journal.stage(entry, clock())) for entry in entries)]
    record = SessionRecord(id, summary=summary_of(journal.state), origin=stage.env._origin)
    kept = [stored(1, file) for file in {file.sha256: file for file in files}.values()]
    if not create_with(store, record, lines, kept):
        raise KvistError(f"there is already a session {id!r}")


async def play(stage: Stage, case: Case, id: str) -> None:
    """Until the last turn ends, or one cannot. What came of it is in the log."""
    compiler, person = WatchedCompiler(stage.env._model), Person(case)
    session = await stage.env.asession(id, compiler=compiler, deps=stage.deps)
    answerer = session
    if case.recording and (redactor := stage.env._redactor):  # a log is not redacted twice
        session._runtime._redactor = redactor.knowing([turn.request for turn in case.turns])
        answerer = await stage.env.asession(id, deps=stage.deps)
        answerer._runtime._redactor = Redactor(str)
    for turn in case.turns:
        person.begin(turn)
        if before := [_as_today(entry, stage) for entry in turn.before]:
            await in_thread(session._steer, lambda state, before=before: before)
        result = await _start(session, turn, compiler)
        while result.status == "waiting" and await in_thread(_answer, session, answerer, person):
            result = await session.aresume()
        if compiler.outage:
            raise compiler.outage
        if result.status in ("waiting", "limit") and turn.was_cancelled:
            await session.acancel()
        elif (last := (await in_thread(_state_of, session)).open_turn) and not is_refused(last):
            return


async def _start(session: Session, turn: CaseTurn, compiler: WatchedCompiler) -> Result:
    options: dict[str, Any] = {"budget": turn.budget, "preview": turn.preview}
    if turn.request:
        try:  # by itself, since `aturn` would compile one case at a time
            program = await session.acompile(turn.request, **options)
        except (OracleError, StoreError):
            raise
        except KvistError as error:
            raise UncompiledError(str(error), compiler.meter) from None
        return await session.aturn(program, **options)
    if turn.task:
        return await session.atask(turn.task, turn.parameters, agent=turn.agent, **options)
    if not (start := turn.start):
        return await session.acall(turn.agent or "", turn.prompt, **options)
    if not (start.jobs or start.program is not None):  # a message woke an agent
        return await session.aresume(turn.budget)
    again = replace(start, budget=turn.budget or start.budget, usage=None, seconds=0.0, queued=0)
    return await session._runner._start(again, paused=False)


def _as_today(entry: AnyEntry, stage: Stage) -> AnyEntry:
    """What the eval is to try out wins over how the recorded session was configured."""
    if isinstance(entry, Configure):
        if entry.lent or stage.env._model:
            entry = replace(entry, model=None, lent=False)
        if entry.agent in stage.instructions:
            entry = replace(entry, instructions=None, templated=False)
    return entry


def _state_of(session: Session) -> State:
    with session._state() as state:
        return state


def _answer(session: Session, unredacted: Session, person: Person) -> bool:
    answers: list[Answer] = person.answers(_state_of(session), RuntimeCatalog(session.runtime))
    for answer in answers:
        to = unredacted if answer.is_recorded else session
        to.answer(answer.question, answer.text, by=_BY, edit=answer.edit, strike=answer.strike)
    return bool(answers)
