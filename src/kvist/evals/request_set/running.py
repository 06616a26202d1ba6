"""Runs each request as a user's runs: compiled, previewed, and with every plan approved.

These sessions have no `Eval` entry, since the shop's tools may really run.
"""

import asyncio
import re
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from datetime import date
from itertools import takewhile

from kvist.app.catalog import RuntimeCatalog
from kvist.compiler.protocol import GIVEN_UP
from kvist.core.questions import Question
from kvist.environment import Environment
from kvist.errors import KvistError, OracleError, StoreError
from kvist.evals.cases import Case, CaseTurn
from kvist.evals.evaluation import Evaluation, Settings, cause_of
from kvist.evals.observing import Observation
from kvist.evals.playing import WatchedCompiler
from kvist.evals.report import Run
from kvist.evals.request_set import judging
from kvist.evals.request_set.requests import Request, requests_on
from kvist.evals.request_set.scorecard import Scorecard
from kvist.evals.request_set.shop import Shop
from kvist.language.parser import script_program
from kvist.language.program import Program
from kvist.oracles.names import default_model
from kvist.sessions.session import Session
from kvist.stores.memory import MemoryStore
from kvist.stores.protocol import Store
from kvist.threads import Job, in_thread, until_done

_MAX_QUESTIONS = 20
_YES_OR_NO = re.compile(r"\by(es)? ?(/|or) ?no?\b", re.IGNORECASE)


class SetEvaluation(Evaluation):
    """Without a `store`, its sessions are not kept."""

    report: Scorecard

    def __init__(self, store: Store | None, settings: Settings) -> None:
        cases = [_as_case(request) for request in requests_on(date.today())]
        super().__init__(
            Environment(store=MemoryStore() if store is None else store), cases, settings
        )
        self._is_kept, self._is_down = store is not None, False
        model = str(getattr(settings.model, "name", settings.model or default_model()))
        self.report = Scorecard(self.report.id, len(cases), settings.threshold, model=model)

    def _waiting(self) -> Iterator[tuple[int, Case]]:
        """All requests have one model, so after an outage the rest would only repeat it."""
        return takewhile(lambda _: not self._is_down, super()._waiting())

    async def _run_case(self, case: Case, id: str) -> Run:
        today = date.today()
        run = await self._attempt(case, id, today)
        if date.today() != today:  # "tomorrow" has moved
            run = await self._attempt(case, f"{id}-again", date.today())
        if run.error is None:
            run.baseline = (self._earlier or {}).get(case.name)
        return run

    async def _attempt(self, case: Case, id: str, today: date) -> Run:
        limit, given_up = self._settings.timeout, Future[None]()
        GIVEN_UP.set(given_up)
        job = Job(lambda: self._play(case, id, today))
        try:
            async with asyncio.timeout(limit) as timer:
                return await job.outcome()
        except Exception as error:
            if not timer.expired():
                self._is_down = True
                return Run(case.name, error=cause_of(error, None))
            late = Run(case.name, error=cause_of(error, limit))
        finally:
            given_up.set_result(None)
        await in_thread(self._cancel, id)
        await until_done(job)  # or it would slow the next request down
        return late

    def _cancel(self, id: str) -> None:
        with suppress(KvistError):  # it may have no turn yet
            self._stage.env.session(id).cancel()

    def _play(self, case: Case, id: str, today: date) -> Run:
        [request] = [one for one in requests_on(today) if one.name == case.name]
        shop, compiler = Shop(today), WatchedCompiler(self._settings.model)
        with shop.app(self._store) as env:
            session = env.session(id, compiler=compiler, metadata={"eval": self.report.id})
            if request.earlier:
                text, script = request.earlier
                session.turn(Program(script_program(script).instructions, text))
                shop.changes.clear()
            started = time.monotonic()
            refusal = _refusal_of(request, session, compiler)
            seconds = round(time.monotonic() - started, 3)
            seen = Observation(case, id, session.log, RuntimeCatalog(session.runtime))
            if seen.state.open_turn:  # or it would wait in the Inbox
                session.cancel()
        if compiler.outage:
            raise compiler.outage
        run = seen.run
        if refusal is not None and compiler.meter:
            run.status, run.reason = judging.REFUSED, refusal
            run.prompts.append(request.text)
            run.outputs.append(None)
            run.usage += compiler.meter.usage
        run.seconds, run.stand_ins = seconds, shop.changes
        run.session = id if self._is_kept and self._store.find(id) else ""
        judging.score(run, request, shop.changes)
        return run


def _as_case(request: Request) -> Case:
    texts = [request.earlier[0], request.text] if request.earlier else [request.text]
    return Case(request.name, "the built-in set", [CaseTurn(request=text) for text in texts])


def _refusal_of(request: Request, session: Session, compiler: WatchedCompiler) -> str | None:
    """Run the request as far as it goes. If it gets no program, give the reason."""
    try:
        result = session.turn(request.text, preview=True)
    except KvistError as error:
        has_replied = compiler.meter and compiler.meter.asked
        if isinstance(error, OracleError | StoreError) or not has_replied:
            raise
        return str(error).partition("\nTools: ")[0]
    answer = request.answer
    for _ in range(_MAX_QUESTIONS):
        if result.status != "waiting" or not result.questions:
            break
        question = result.questions[0]
        if _wants_a_yes(question):
            session.answer(question.id, "yes", by="eval")
        elif answer and (not question.choices or answer in question.choices):
            session.answer(question.id, answer, by="eval")
            answer = None
        else:
            break
        result = session.resume()
    return None


def _wants_a_yes(question: Question) -> bool:
    """A program that makes sure before it acts is no worse for that."""
    is_offered = "yes" in (question.choices or ()) or _YES_OR_NO.search(question.text)
    return question.kind == "plan" or bool(is_offered)
