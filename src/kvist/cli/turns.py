"""Run a turn from the command line, here or on a fleet, until it ends or must wait.

Each way to start a turn ends in `TurnRunner._drive`.
"""

import importlib.util
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from msgspec import to_builtins
from msgspec.structs import replace

from kvist.cli import debugger, plans, reporting
from kvist.cli.exits import BrokenRunError, Exit
from kvist.cli.options import Limits
from kvist.cli.programs import ShownCompiler, Source, compiled, parameters_of, show_program
from kvist.cli.reporting import LiveOutput
from kvist.cli.terminal import local_time
from kvist.cli.workspace import Workspace
from kvist.core.budget import Budget
from kvist.core.changes import outcome, tally
from kvist.errors import KvistError, describe, missing_extra
from kvist.history.results import Result
from kvist.sessions import recovery
from kvist.sessions.detaching import DEFAULT_QUEUE, checked_queue
from kvist.sessions.stepping import upcoming
from kvist.stores.schedule import schedule_of
from kvist.threads import run_blocking
from kvist.values import Json, as_text, to_json

_POLL_SECONDS = 0.5


class NeedsAppError(KvistError):
    """A session that remembers no app still needs a tool or an agent."""


class TurnRunner:
    """Each public method runs one turn, reports it, and returns the exit status.

    Args:
        no_input: Stop at a question or a timer, and do not wait.
        brief: Print no status for a turn that is done.
        debug: Start the turn in the debugger.
        queue: Only record the start of the turn, and hand the session to this queue's workers.
        follows_up: Whether the caller takes `refusal` as the next request.

    Attributes:
        refusal: The reason with which the person has just refused the last turn's plan, if any.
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
        follows_up: bool = False,
    ) -> None:
        if debug and queue:
            raise KvistError("a session that a fleet runs cannot be stepped: fork it")
        self._queue, self._paused = queue, debug or bool(queue)
        self.refusal, self._follows_up = "", follows_up
        self._workspace, self._limits = workspace, limits
        self._no_input, self._brief, self._debug = no_input, brief, debug
        self._session, self._terminal = workspace.session, workspace.terminal

    def run(
        self,
        source: Source,
        *,
        confirm: bool,
        show: bool = True,
        preview: bool = False,
        parameters: dict[str, Json] | None = None,
    ) -> Exit:
        """A preview's plan is the one question, so it needs no `confirm`."""
        self._require_no_open_turn()
        values = parameters_of(source.saved, parameters or {}) if source.saved else None
        budget = self._budget(Budget())
        # The debugger shows each effect before it happens, and a fleet's tools run on its workers.
        program = compiled(source, self._workspace, budget, preview=preview and not self._paused)
        if show:
            show_program(program, self._workspace, values)
        asks = confirm and not preview and self._terminal.has_person
        if asks and not self._terminal.confirm("Run it?"):
            self._terminal.note("Not run.")
            self._terminal.data({"error": "not run"})
            return Exit.FAILED
        turn = partial(self._session.turn, budget=budget, paused=self._paused, preview=preview)
        return self._drive(lambda: turn(program, parameters=values), None)

    def call(self, agent: str, prompt: str, preview: bool = False) -> Exit:
        self._require_no_open_turn()
        if not prompt.strip():
            raise KvistError("the prompt is empty")
        budget = self._budget(recovery.budget_of(self._workspace.catalog, [agent]))
        call = partial(self._session.call, budget=budget, paused=self._paused, preview=preview)
        return self._drive(lambda: call(agent, prompt), agent)

    def tasks(
        self, words: Sequence[str], agent: str | None, values: dict[str, Json], preview: bool
    ) -> Exit:
        """Start tasks, each named as TASK or TASK:AGENT, with the `values` that it declares."""
        self._require_no_open_turn()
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
            lambda: run_blocking(self._session._runner.jobs(jobs, budget, self._paused, preview)),
            speaker,
        )

    def resume(self) -> Exit:
        turn = self._workspace.state.open_turn
        budget = self._budget(turn.meter.budget if turn else Budget())
        if self._queue:
            return hand_over(self._workspace, self._queue, budget)
        self._require_code()
        self._lend_compiler()
        return self._drive(lambda: self._session.resume(budget), self._speaker())

    def step(self) -> Exit:
        self._require_code()
        self._lend_compiler()
        with self._live_output(self._speaker()) as live:
            result, done = debugger.step(self._workspace)
            ahead = upcoming(self._session)
        debugger.show_done(self._workspace, done)
        if ahead:
            debugger.show_next(self._workspace, ahead)
        following = debugger.next_fields(ahead) if ahead else None
        return self._report(result, live, did=to_builtins(done), next=following)

    def _lend_compiler(self) -> None:
        if (turn := self._workspace.state.open_turn) and turn.start.mendable:
            self._session.compiler = ShownCompiler(self._workspace.model, self._terminal.spinner)

    def _speaker(self) -> str | None:
        """Return the agent that the open turn addresses, if there is exactly one."""
        turn = self._workspace.state.open_turn
        return turn.start.jobs[0].agent if turn and len(turn.start.jobs) == 1 else None

    def _budget(self, current: Budget) -> Budget | None:
        return replace(current, **self._limits) if self._limits else None

    def _require_no_open_turn(self) -> None:
        """Refuse now if an unfinished turn is in the way, since a compile may take long."""
        workspace, self.refusal = self._workspace, ""
        try:
            recovery.make_way(workspace.state, self._session.id)
        except KvistError as error:
            error.add_note(f"  {workspace.command('resume')}\n  {workspace.command('cancel')}")
            raise
        if not workspace.has_app:
            self._terminal.note("This session remembers no app: give --app for tools and agents.")

    def _require_code(self) -> None:
        """Check that the app has the tools and agents that the unfinished turn needs.

        This comes before `Workspace.remember`, so that a wrong `--app` cannot replace the right
        one.
        """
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
            return hand_over(self._workspace, self._queue)
        with self._live_output(speaker) as live:
            result = start()
            if self._debug:
                prompt = debugger.Debugger(self._workspace, result, self._slept)
                result = prompt.run(self._past_timers)
            else:
                result = self._past_timers(result)
        return self._report(result, live)

    def _past_timers(self, result: Result) -> Result:
        while self._slept(result):
            result = self._session.resume()
        return result

    @contextmanager
    def _live_output(self, speaker: str | None) -> Iterator[LiveOutput]:
        """Show the run as it happens. If it is cut short, add the command that resumes it."""
        workspace, terminal = self._workspace, self._terminal
        agent = workspace.catalog.agents.get(speaker or "")
        speaker = speaker if agent and agent.output in (None, str) else None
        live = LiveOutput(workspace, speaker, not self._no_input, self._follows_up)
        self._session.runtime.io = live
        on_text = live.on_text if terminal.has_screen else None
        try:
            with (
                terminal.spinner.running("Running"),
                self._session.watch(
                    on_entry=live.on_entry, on_text=on_text, on_discard=live.on_discard
                ),
            ):
                workspace.remember()
                yield live
        except KeyboardInterrupt as stop:
            raise self._with_resume_hint(stop) from None
        except SystemExit as error:
            raise self._with_resume_hint(
                BrokenRunError(f"a tool raised {describe(error)}")
            ) from None
        except KvistError as error:
            if live.has_begun:
                raise self._with_resume_hint(BrokenRunError(str(error))) from None
            raise
        live.end_reply()

    def _report(self, result: Result, live: LiveOutput, **more: Json) -> Exit:
        self._show_reply(result, live.streamed)
        approver, refusal = live.approver, self._workspace.state.turns[-1].refusal
        self.refusal = approver.refusal if approver.refusal == refusal else ""
        return reporting.report(
            self._workspace, result, live.said, brief=self._brief, shown=approver.shown, **more
        )

    def _slept(self, result: Result) -> bool:
        """Sleep until the timer runs out or the log changes. Return whether it slept."""
        due = result.wake_at
        if due is None or result.status != "waiting" or result.questions or self._no_input:
            return False
        self._terminal.note((f"Sleeping until {local_time(due)}", "dim"))
        self._terminal.spinner.show("Sleeping")
        length = self._workspace.state.length
        while (left := due - time.time()) > 0 and self._workspace.state.length == length:
            time.sleep(min(left, _POLL_SECONDS))
        return True

    def _show_reply(self, result: Result, streamed: str) -> None:
        """Print an agent's reply, unless it has already been streamed."""
        by_agent = self._workspace.state.turns[-1].start.program is None
        if by_agent and result.output is not None and not self._terminal.json:
            several = len(self._workspace.state.turns[-1].roots) > 1
            outputs = to_json(result.output if several else [result.output])
            reply = "\n".join(as_text(output) for output in outputs if output is not None)
            if reply.strip() != streamed.strip():
                self._terminal.out(reply)

    def _with_resume_hint(self, error: BaseException) -> BaseException:
        is_open = True
        with suppress(KvistError):  # the store may be what broke
            is_open = self._workspace.state.open_turn is not None
            if plans.has_begun(changes := self._workspace.changes):
                error.add_note("\n".join([*map(str, outcome(changes)), tally(changes)]))
        if is_open:
            error.add_note(f"To carry on:\n  {self._workspace.command('resume')}")
        return error


def chosen_queue(
    workspace: Workspace, detach: bool, queue: str | None, temporal: str | None
) -> str | None:
    """Return the fleet queue that should run the session, or None to run it here.

    A session that was detached before stays on its queue, also without `--detach`.
    """
    if not detach and queue is None and temporal is None:
        return workspace.queue
    schedule = schedule_of(workspace.stored.store)
    if not detach and not workspace.queue:
        raise KvistError("--queue and --temporal go with --detach")
    queue = checked_queue(queue) if queue is not None else workspace.queue or DEFAULT_QUEUE
    if temporal is not None:
        require_temporal("--temporal")
        from kvist.fleet.connection import has_workers

        if not run_blocking(has_workers(temporal, schedule, queue)):
            warning = f"the queue {queue} has no worker; the session waits until one starts"
            workspace.terminal.warn(warning)
    return queue


def hand_over(workspace: Workspace, queue: str, budget: Budget | None = None) -> Exit:
    """Detach the session to `queue`, and tell the user how to follow it."""
    terminal, session = workspace.terminal, workspace.session
    session.detach(queue, budget=budget)
    terminal.note(f"Handed to the queue {queue}. To see it:\n  {workspace.command('log')}")
    terminal.plain(session.id)
    terminal.data({"session": session.id, "status": "queued", "queue": queue})
    return Exit.DONE


def require_temporal(purpose: str) -> None:
    if not importlib.util.find_spec("temporalio"):
        raise missing_extra("temporal", purpose)
