"""Starting a turn, or carrying on with one, until it ends or must wait."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec import to_builtins
from msgspec.structs import replace

from kvist.cli import debugger, fleet, outcome, preview
from kvist.cli.exits import BrokenRunError, Exit
from kvist.cli.narrator import Narrator
from kvist.cli.options import Limits
from kvist.cli.sources import Source, compiled
from kvist.cli.terminal import moment
from kvist.cli.workspace import Workspace
from kvist.core.budget import Budget
from kvist.errors import KvistError, describe
from kvist.history.results import Result
from kvist.sessions import recovery
from kvist.sessions.stepping import upcoming
from kvist.threads import run_blocking
from kvist.values import Json, as_text, to_json

_NAP_SECONDS = 0.5


class NeedsAppError(KvistError):
    """A session with no remembered app has work left for a tool or an agent."""


class Turns:
    """Each method runs one turn, reports it, and gives the exit status.

    `brief` leaves out the report of a turn that went well. `debug` starts one in the debugger.
    With a `queue`, a turn is only begun here, and then handed to that fleet.
    """

    def __init__(
        self,
        workspace: Workspace,
        limits: Limits,
        *,
        no_input: bool = False,
        brief: bool = False,
        debug: bool = False,
        queue: str | None = None,
    ) -> None:
        if debug and queue:
            raise KvistError("a session that a fleet runs cannot be stepped: fork it")
        self._queue, self._paused = queue, debug or bool(queue)
        self._workspace, self._limits = workspace, limits
        self._no_input, self._brief, self._debug = no_input, brief, debug
        self._session, self._terminal = workspace.session, workspace.terminal

    def run(self, source: Source, *, confirm: bool, show: bool = True) -> Exit:
        self._require_way()
        budget = self._budget(Budget())
        program = compiled(source, self._workspace, budget)
        if show:
            preview.show(program, self._workspace)
        if confirm and self._terminal.has_person and not self._terminal.confirm("Run it?"):
            self._terminal.note("Not run.")
            self._terminal.data({"error": "not run"})
            return Exit.FAILED
        return self._drive(
            lambda: self._session.turn(program, budget=budget, paused=self._paused), None
        )

    def call(self, agent: str, prompt: str) -> Exit:
        self._require_way()
        if not prompt.strip():
            raise KvistError("the prompt is empty")
        budget = self._budget(recovery.budget_of(self._workspace.catalog, [agent]))
        return self._drive(
            lambda: self._session.call(agent, prompt, budget=budget, paused=self._paused), agent
        )

    def tasks(self, words: Sequence[str], agent: str | None, values: dict[str, Json]) -> Exit:
        """Each word is TASK or TASK:AGENT. Each task gets those of `values` that it declares."""
        self._require_way()
        catalog, jobs = self._workspace.catalog, []
        pairs = [word.partition(":")[::2] for word in words]
        declared = {
            task: {name for link in catalog.prompts.chain(task) for name in link.parameters or ()}
            for task, _ in pairs
        }
        strays = values.keys() - set().union(*declared.values())  # passed on, to be refused
        for task, own_agent in pairs:
            own = {name: values[name] for name in values.keys() & (declared[task] | strays)}
            jobs.append(catalog.prompts.job(task, own, own_agent or agent, catalog.agents))
        budget = self._budget(recovery.budget_of(catalog, [job.agent for job in jobs]))
        speaker = jobs[0].agent if len(jobs) == 1 else None
        return self._drive(
            lambda: run_blocking(self._session._start_jobs(jobs, budget, self._paused)), speaker
        )

    def resume(self) -> Exit:
        turn = self._workspace.state.open_turn
        budget = self._budget(turn.meter.budget if turn else Budget())
        if self._queue:
            return fleet.hand_over(self._workspace, self._queue, budget)
        self._require_code()
        return self._drive(lambda: self._session.resume(budget), self._speaker())

    def step(self) -> Exit:
        self._require_code()
        with self._narrated(self._speaker()) as narrator:
            result, done = debugger.step(self._workspace)
            ahead = upcoming(self._session)
        debugger.show_done(self._workspace, done)
        if ahead:
            debugger.show_next(self._workspace, ahead)
        following = debugger.next_fields(ahead) if ahead else None
        return self._report(result, narrator, did=to_builtins(done), next=following)

    def _speaker(self) -> str | None:
        turn = self._workspace.state.open_turn
        return turn.start.jobs[0].agent if turn and len(turn.start.jobs) == 1 else None

    def _budget(self, current: Budget) -> Budget | None:
        return replace(current, **self._limits) if self._limits else None

    def _require_way(self) -> None:
        """Before a compile, which may take long."""
        workspace = self._workspace
        try:
            recovery.make_way(workspace.state, self._session.id)
        except KvistError as error:
            error.add_note(f"  {workspace.command('resume')}\n  {workspace.command('cancel')}")
            raise
        if not workspace.has_app:
            self._terminal.note("This session remembers no app: give --app for tools and agents.")

    def _require_code(self) -> None:
        """Before the app is remembered, so that a wrong `--app` does not replace the right one."""
        workspace = self._workspace
        if "imported" in workspace.env._origin and not workspace.has_app:
            raise NeedsAppError(
                f"session {self._session.id!r} was imported, and runs only once it is given an app:"
                f"\n  {workspace.command('resume', app='APP')}"
            )
        try:
            recovery.take_over(workspace.state, workspace.catalog, 0, None)
        except KvistError:
            if workspace.has_app:
                raise
            raise NeedsAppError(
                f"session {self._session.id!r} remembers no app, and needs its tools or agents:"
                f"\n  {workspace.command('resume', app='APP')}"
            ) from None

    def _drive(self, start: Callable[[], Result], speaker: str | None) -> Exit:
        if self._queue:
            self._workspace.remember()
            start()
            return fleet.hand_over(self._workspace, self._queue)
        with self._narrated(speaker) as narrator:
            result = start()
            if self._debug:
                result = debugger.Debugger(self._workspace, result, self._slept).run(
                    self._past_timers
                )
            else:
                result = self._past_timers(result)
        return self._report(result, narrator)

    def _past_timers(self, result: Result) -> Result:
        while self._slept(result):
            result = self._session.resume()
        return result

    @contextmanager
    def _narrated(self, speaker: str | None) -> Iterator[Narrator]:
        workspace, terminal = self._workspace, self._terminal
        agent = workspace.catalog.agents.get(speaker or "")
        speaker = speaker if agent and agent.output in (None, str) else None
        narrator = Narrator(terminal, workspace.state, speaker, may_ask=not self._no_input)
        self._session.runtime.io = narrator
        on_text = narrator.on_text if terminal.has_screen else None
        try:
            with (
                terminal.spinner.turning("Running"),
                self._session.watch(on_entry=narrator.on_entry, on_text=on_text),
            ):
                workspace.remember()
                yield narrator
        except KeyboardInterrupt as stop:
            raise self._with_way_back(stop) from None
        except SystemExit as error:
            raise self._with_way_back(BrokenRunError(f"a tool raised {describe(error)}")) from None
        except KvistError as error:
            if narrator.has_begun:
                raise self._with_way_back(BrokenRunError(str(error))) from None
            raise
        narrator.end_reply()

    def _report(self, result: Result, narrator: Narrator, **more: Json) -> Exit:
        self._show_reply(result, narrator.streamed)
        return outcome.report(self._workspace, result, narrator.said, brief=self._brief, **more)

    def _slept(self, result: Result) -> bool:
        """Wait for a timer, or until another process steers the session."""
        due = result.wake_at
        if due is None or result.status != "waiting" or result.questions or self._no_input:
            return False
        self._terminal.note((f"Sleeping until {moment(due)}", "dim"))
        self._terminal.spinner.show("Sleeping")
        length = self._workspace.state.length
        while (left := due - time.time()) > 0 and self._workspace.state.length == length:
            time.sleep(min(left, _NAP_SECONDS))
        return True

    def _show_reply(self, result: Result, streamed: str) -> None:
        by_agent = self._workspace.state.turns[-1].start.program is None
        if by_agent and result.output is not None and not self._terminal.json:
            several = len(self._workspace.state.turns[-1].roots) > 1
            outputs = to_json(result.output if several else [result.output])
            reply = "\n".join(as_text(output) for output in outputs if output is not None)
            if reply.strip() != streamed.strip():
                self._terminal.out(reply)

    def _with_way_back(self, error: BaseException) -> BaseException:
        is_open = True
        with suppress(KvistError):  # the store may be what broke
            is_open = self._workspace.state.open_turn is not None
        if is_open:
            error.add_note(f"To carry on:\n  {self._workspace.command('resume')}")
        return error
