"""Reads a log as a `Run`, in the same way for a recording and for an eval's session."""

import re
from collections.abc import Sequence
from contextlib import suppress

from kvist.app.catalog import RuntimeCatalog
from kvist.core import entries as e
from kvist.core.fold import apply
from kvist.core.messages import ToolUse
from kvist.core.state import State, Turn
from kvist.engine.matching import filled
from kvist.engine.summary import source_of
from kvist.errors import KvistError
from kvist.evals.cases import Case
from kvist.evals.report import Run
from kvist.history.passes import MARK, previewed
from kvist.history.results import result_of
from kvist.tools.definition import Tool

_REFUSAL = "a hook refused "
_UNREACHABLE = re.compile(r"\w*(Connect|Timeout|OutcomeUnknown|Unavailable|URLError|gaierror)\w*\b")


def is_refused(turn: Turn) -> bool:
    """A hook's refusal of a model call or of a reply is a verdict on the work, and no outage."""
    return bool(turn.halt and turn.halt.reason.startswith(_REFUSAL))


class Observation:
    """`catalog` may have to ask a server for its tools, so making one blocks.

    `changes` has each call whose tool is not read-only in today's app, by its entry's number.
    """

    def __init__(
        self, case: Case, session: str, log: Sequence[e.AnyEntry], catalog: RuntimeCatalog
    ) -> None:
        self.run, self.state = Run(case.name, session), State()
        self.changes: dict[int, ToolUse] = {}
        self._catalog, self._unreal = catalog, previewed(log)
        self._open: dict[tuple[str, int], ToolUse] = {}
        self._said: list[list[str]] = []
        self._down: dict[object, str] = {}
        for entry in log:
            self._take(entry)
            apply(self.state, entry)
        self._conclude(case)

    @property
    def outage(self) -> str | None:
        """What failed, if that says nothing of how good the answers are."""
        turn = self.state.open_turn
        if turn and turn.halt and turn.halt.status == "failed" and not is_refused(turn):
            return turn.halt.reason  # the turn is kept for a resume
        return next(iter(self._down.values()), None)

    def _take(self, entry: e.AnyEntry) -> None:
        run, is_real = self.run, entry.seq not in self._unreal
        match entry:
            case e.TurnStart():
                self._said.append([])
                run.seconds += entry.seconds
            case e.Mend():
                run.seconds += entry.seconds
            case e.Say() if entry._is_shown and not (entry.of and entry.text.startswith(MARK)):
                self._said[-1].append(entry.text)
            case e.OracleResponse():
                run.seconds += entry.seconds
                self._down.pop(entry.stack, None)
            case e.OracleFailure():
                run.seconds += entry.seconds
                has_model = self.state.agent_stack(entry.stack).setup.model
                if entry.cause == "hook" and entry.error.startswith(_REFUSAL):
                    self._down.pop(entry.stack, None)
                elif entry.cause != "overflow" and (has_model or entry.cause != "fault"):
                    self._down[entry.stack] = entry.error  # its caller may carry on without it
            case e.AgentCall(job=job) if is_real:
                run.calls.append(ToolUse(job.agent, {"prompt": job.prompt}))
            case e.ToolCall():
                stack = self.state.stacks[entry.stack]
                is_retry = entry.slot in stack.calls and stack.calls[entry.slot].attempts
                tool = self._tool_of(entry)
                use = ToolUse(
                    entry.tool, filled(tool, entry.arguments) if tool else entry.arguments
                )
                self._open[entry.stack, entry.slot] = use
                if not (tool and tool.read_only):
                    self.changes[entry.seq] = use
                if is_real and not is_retry:
                    run.calls.append(use)
            case e.ToolResult() if call := self._open.pop((entry.stack, entry.slot), None):
                self._take_result(entry, call)

    def _take_result(self, result: e.ToolResult, use: ToolUse) -> None:
        if result.played == "stand-in":
            self.run.stand_ins.append(use)
        elif result.played == "blocked":
            self.run.blocked.append(use)
        elif result.played == "live":
            self.run.live_reads.append(use)
            self._down.pop(repr(use), None)
            if _UNREACHABLE.match(result.error or ""):
                self._down[repr(use)] = f"the live read {use.name} failed: {result.error}"

    def _tool_of(self, call: e.ToolCall) -> Tool | None:
        with suppress(KvistError):  # today's app may lack it
            stack = self.state.stacks[call.stack]
            found = self._catalog.tool(self.state, stack, call.tool)
            return found if isinstance(found, Tool) else None
        return None

    def _conclude(self, case: Case) -> None:
        run, state = self.run, self.state
        run.usage, run.metadata, run.seconds = state.usage, state.metadata, round(run.seconds, 3)
        for turn, planned, said in zip(state.turns, case.turns, self._said, strict=False):
            result = result_of(state, turn, lambda _, value, _answer: value)
            run.prompts.append(source_of(turn))
            run.outputs.append(result.output if turn.start.program is None else "\n".join(said))
            is_declined = turn.refusal is not None
            is_meant = result.status == "cancelled" and (planned.was_cancelled or is_declined)
            if run.status == "done" and result.status != "done" and not is_meant:
                asked = [f"no answer fits {one.text!r}" for one in result.questions]
                run.status, run.reason = result.status, result.error or "; ".join(asked)
