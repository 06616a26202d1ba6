"""A whole eval: check all that can be checked, run the cases side by side, and score each."""

import asyncio
import copy
import dataclasses
import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

from kvist.app.catalog import RuntimeCatalog
from kvist.app.templates import Template
from kvist.compiler.protocol import GIVEN_UP
from kvist.core.state import State
from kvist.engine.journal import read_log
from kvist.environment import Environment
from kvist.errors import KvistError, describe, unknown
from kvist.evals import judge as judging
from kvist.evals.cases import Case
from kvist.evals.observing import Observation
from kvist.evals.playing import Stage, UncompiledError, create_session, play
from kvist.evals.recordings import keep_export
from kvist.evals.report import Report, Run, read_report
from kvist.evals.scores import BUILT_IN, Scorer, built_in, own_score
from kvist.oracles.names import oracle_named
from kvist.oracles.protocol import Oracle
from kvist.stores.ids import new_id
from kvist.threads import in_thread, run_blocking
from kvist.tools.hints import name_of
from kvist.values import storable_text

MONITOR = "http://127.0.0.1:8765"


@dataclasses.dataclass(frozen=True)
class Settings:
    """As the arguments of `kvist.testing.evaluate`."""

    model: str | Oracle | None = None
    instructions: Mapping[str, str | Template] = dataclasses.field(default_factory=dict)
    scores: Sequence[Scorer] = ()
    without: Collection[str] = ()
    judge: str | Oracle | None = None
    baseline: str | os.PathLike[str] | Report | None = None
    threshold: float = 1.0
    parallel: int = 4
    timeout: float = 600
    offline: bool = False
    deps: Any = None
    monitor: str = MONITOR


class Evaluation:
    """Making one raises for wrong use, and runs nothing. `report` grows as the cases end."""

    def __init__(self, env: Environment, cases: list[Case], settings: Settings) -> None:
        _check_settings(settings)
        self._cases, self._settings, self._store = cases, settings, env.store
        self.report = Report(f"eval-{new_id()}", len(cases), settings.threshold)
        env = copy.copy(env)
        if settings.model is not None:
            env._model = settings.model
            if isinstance(settings.model, str):  # for whoever resumes one of its sessions
                env._origin = env._origin | {"model": settings.model}
        self._stage = Stage(
            self.report.id, env, settings.instructions, settings.deps, settings.offline
        )
        self._earlier = _earlier_runs(settings.baseline, cases)
        catalog = self._catalog()
        for agent, text in settings.instructions.items():
            catalog.configuring(State(), agent, text, None, None, None)
        for case in cases:
            with _at(case.place):
                self._check(case, catalog)

    def run(self, on_end: Callable[[Run], object] = lambda run: None) -> Report:
        started, given_up = time.monotonic(), Future[None]()
        token = GIVEN_UP.set(given_up)
        try:
            run_blocking(self._run_all(on_end), shared=True)
        finally:
            given_up.set_result(None)
            GIVEN_UP.reset(token)
            order = {case.name: number for number, case in enumerate(self._cases)}
            self.report.runs.sort(key=lambda run: order[run.case])
            self.report.seconds = round(time.monotonic() - started, 3)
        return self.report

    def _catalog(self) -> RuntimeCatalog:
        return RuntimeCatalog(self._stage.env.session().runtime)

    def _check(self, case: Case, catalog: RuntimeCatalog) -> None:
        settings = self._settings
        if case.expected.judge and not (settings.judge or "judge" in settings.without):
            raise KvistError("it expects a judge: name a model as the judge, or go without that")
        has_deps = settings.deps is not None or self._stage.env._build_deps
        if case.recording and case.recording.needs_deps and not has_deps:
            raise KvistError(
                "it was run with deps=: have Environment(deps=) build them from the session's "
                "metadata, or give evaluate its own deps="
            )
        for turn in case.turns:
            if turn.task:
                job = catalog.prompts.job(turn.task, turn.parameters, turn.agent, catalog.agents)
                catalog.agent(job.agent)
            elif turn.prompt:
                own = list(self._stage.env.agents)
                if not turn.agent and len(own) != 1:
                    raise KvistError(f"it names no agent; choose from {', '.join(own) or 'none'}")
                turn.agent = catalog.agent(turn.agent or own[0]).name
        named = [use.name for use in (*case.expected.calls, *case.expected.never)]
        named += [one.result.tool for one in case.results if one.loose]
        # A slip in `never` would pass for good.
        if named and (strange := set(named) - (known := _callable_names(catalog))):
            raise KvistError(unknown("tool", min(strange), known))

    def _waiting(self) -> Iterator[tuple[int, Case]]:
        return enumerate(self._cases, 1)

    async def _run_all(self, on_end: Callable[[Run], object]) -> None:
        waiting = self._waiting()

        async def work() -> None:
            for number, case in waiting:
                run = await self._run_case(case, f"{self.report.id}-{number}")
                self.report.runs.append(run)
                on_end(run)

        async with asyncio.TaskGroup() as group:
            for _ in range(min(self._settings.parallel, len(self._cases))):
                group.create_task(work())

    async def _run_case(self, case: Case, id: str) -> Run:
        run, limit = Run(case.name), self._settings.timeout
        try:
            await in_thread(self._create, case, id)
            run.session = id
            async with asyncio.timeout(limit) as timer:
                try:
                    await play(self._stage, case, id)
                    uncompiled = None
                except UncompiledError as error:
                    uncompiled = error
                run, recorded = await in_thread(self._observe, case, id, uncompiled)
                if run.error is None:
                    await self._compare(case, run, recorded)
        except Exception as error:
            is_late = isinstance(error, TimeoutError) and run.session and timer.expired()
            run.error = cause_of(error, limit if is_late else None)
            run.scores, run.notes = {}, {}
        return run

    def _create(self, case: Case, id: str) -> None:
        if case.recording and case.recording.export:
            keep_export(self._store, case, self.report.id)
        create_session(self._stage, case, id)

    def _observe(
        self, case: Case, id: str, uncompiled: UncompiledError | None
    ) -> tuple[Run, Run | None]:
        """The eval's run, and the recording's."""
        catalog = RuntimeCatalog(self._stage.env.session(id).runtime)
        now = Observation(case, id, read_log(self._store, id), catalog)
        run = now.run
        run.error = now.outage
        if uncompiled:
            run.status, run.reason = "failed", str(uncompiled)
            run.prompts.append(case.turns[len(run.prompts)].request)
            run.outputs.append(None)
            if meter := uncompiled.meter:
                run.usage, run.seconds = run.usage + meter.usage, run.seconds + meter.seconds
        if not case.recording:
            return run, None
        then = Observation(case, case.recording.id, case.recording.log, catalog)
        calls = enumerate(case.recording.calls, 1)
        unused = (seq for number, seq in calls if number not in now.state.canned)
        missed = (then.changes[seq] for seq in unused if seq in then.changes)
        overruled = {one.result.tool for one in case.results if one.loose}
        run.missed = [use for use in missed if use.name not in overruled or use not in run.calls]
        return run, then.run

    async def _compare(self, case: Case, run: Run, recorded: Run | None) -> None:
        if self._earlier is not None:
            run.baseline = self._earlier.get(case.name)
        elif recorded:
            await self._score(case, recorded, None)
            run.baseline = recorded
        await self._score(case, run, recorded)
        other = run.baseline.session if run.baseline else ""
        if other and (await in_thread(self._store.find, other)) is not None:
            pair = f"{_in_url(other)}/compare/{_in_url(run.session)}"
            run.link = f"{self._settings.monitor.rstrip('/')}/sessions/{pair}"

    async def _score(self, case: Case, run: Run, recorded: Run | None) -> None:
        """`recorded` is None for the recording itself."""
        settings, scored = self._settings, dict[str, tuple[float | None, str]]()
        for name, faults in built_in(run, case.expected, bool(case.recording)):
            if name not in settings.without:
                scored[name] = float(not faults), "; ".join(faults)
        for function in settings.scores:
            scored[name_of(function)] = await own_score(function, run)
        if settings.judge and "judge" not in settings.without:
            if criterion := case.expected.judge or (recorded and judging.AS_GOOD):
                scored["judge"] = await self._judge(settings.judge, criterion, run, recorded)
            elif case.recording:  # it is as good as itself
                scored["judge"] = 1.0, ""
        run.scores = {name: score for name, (score, _) in scored.items() if score is not None}
        run.notes = {name: note for name, (_, note) in scored.items() if note}

    async def _judge(
        self, model: str | Oracle, criterion: str, run: Run, recorded: Run | None
    ) -> tuple[float, str]:
        result = await judging.judged(model, criterion, run, recorded)
        self.report.judging += result.usage
        if result.status != "done":
            raise KvistError(f"the judge gave no verdict: {result.error}")
        return float(result.output.meets_criterion), result.output.reason


def cause_of(error: Exception, passed_limit: float | None) -> str:
    if passed_limit is not None:
        return f"it took over {passed_limit:g} seconds"
    return storable_text(str(error) if isinstance(error, KvistError) else describe(error))


def _check_settings(settings: Settings) -> None:
    for what, model in ("model", settings.model), ("judge", settings.judge):
        if isinstance(model, str):
            oracle_named(model)
        elif not isinstance(model, Oracle | None):
            raise KvistError(f"{what}= takes a model's name or an Oracle, not {model!r}")
    threshold, parallel, timeout = settings.threshold, settings.parallel, settings.timeout
    texts = settings.instructions.values() if isinstance(settings.instructions, Mapping) else [None]
    functions = settings.scores if isinstance(settings.scores, list | tuple) else [None]
    for name, fits, wanted in [
        ("threshold", isinstance(threshold, int | float) and 0 <= threshold <= 1, "from 0 to 1"),
        ("parallel", type(parallel) is int and parallel > 0, "a whole number from 1 up"),
        ("timeout", isinstance(timeout, int | float) and timeout > 0, "a number of seconds"),
        ("instructions", all(isinstance(x, str | Template) for x in texts), "texts by agent"),
        ("scores", all(map(callable, functions)), "a list of functions"),
        ("without", isinstance(settings.without, list | tuple | set), "a list of names"),
    ]:
        if not fits:
            raise KvistError(f"{name} must be {wanted}, not {getattr(settings, name)!r}")
    for name in set(settings.without) - set(BUILT_IN):
        raise KvistError(unknown("built-in score", name, BUILT_IN))
    names = [*BUILT_IN, *map(name_of, settings.scores)]
    for name in {name for name in names if names.count(name) > 1}:
        raise KvistError(f"two scores are named {name!r}: give your function another name")


def _earlier_runs(
    baseline: str | os.PathLike[str] | Report | None, cases: list[Case]
) -> dict[str, Run] | None:
    if baseline is None:
        return None
    if not isinstance(baseline, str | os.PathLike | Report):
        raise KvistError(f"baseline= takes a report or its file, not {baseline!r}")
    report = baseline if isinstance(baseline, Report) else read_report(baseline)
    scored = (run for run in report.runs if run.error is None)
    runs = {run.case: dataclasses.replace(run, baseline=None, link=None) for run in scored}
    if not any(case.name in runs for case in cases):
        raise KvistError("the baseline has scores for none of these cases, which it knows by name")
    return runs


def _callable_names(catalog: RuntimeCatalog) -> set[str]:
    state, tasks = State(), ["", *(task.name for task in catalog.prompts.all_tasks())]
    boxes = [catalog.toolbox_of(state, agent, task) for agent in catalog.agents for task in tasks]
    return {*catalog.agents, *catalog.toolboxes.of_programs, *(n for box in boxes for n in box)}


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except KvistError as error:
        raise KvistError(f"{place}: {error}") from None


def _in_url(id: str) -> str:
    """As the page's `urls.js` has it: a browser would drop "." and ".."."""
    return quote(f"{id}\t" if id in (".", "..") else id, safe="")
