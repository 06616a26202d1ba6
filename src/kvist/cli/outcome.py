"""Where a turn stands, and the command that takes it further."""

from collections.abc import Iterator, Sequence
from math import ceil

from kvist.cli.exits import Exit
from kvist.cli.terminal import STATUS_STYLES, Part, counted, moment
from kvist.cli.workspace import Workspace
from kvist.core.budget import Meter
from kvist.core.messages import Usage
from kvist.core.questions import Question, prompt_of
from kvist.core.state import State
from kvist.history.results import Result
from kvist.values import Json, to_json

_EXITS = {"done": Exit.DONE, "failed": Exit.FAILED, "cancelled": Exit.FAILED}


def report(
    workspace: Workspace,
    result: Result,
    said: Sequence[str] = (),
    *,
    brief: bool = False,
    **more: Json,
) -> Exit:
    """`more` goes into the object that --json prints."""
    terminal = workspace.terminal
    if result.status != "done" or not brief:
        status: Part = (result.status, STATUS_STYLES.get(result.status, "warning"))
        reason = f": {result.error}" if result.error else ""
        facts = ", ".join([f"session {workspace.session.id}", *_spent(result.usage)])
        terminal.note(status, reason, (f" ({facts})", "dim"))
    for lead, command in _ways_on(workspace, result):
        terminal.note(lead, "\n  ", (command, "bold"))
    emit(workspace, result, said, **more)
    return _EXITS.get(result.status, Exit.WAITING)


def emit(workspace: Workspace, result: Result, said: Sequence[str] = (), **more: Json) -> None:
    if workspace.terminal.json:
        fields = {"session": workspace.session.id, **to_json(result), "said": said}
        workspace.terminal.data(fields | more)


def answer_command(workspace: Workspace, question: Question) -> str:
    answer = "yes" if question.kind == "approve" else "ANSWER"
    return workspace.command("answer", answer, question=question.id)


def _spent(usage: Usage) -> Iterator[str]:
    if usage.tokens:
        yield counted(usage.calls, "model call")
        yield counted(usage.tokens, "token")
    if usage.dollars:
        yield f"${usage.dollars:.4f}"


def _ways_on(workspace: Workspace, result: Result) -> Iterator[tuple[str, str]]:
    state = workspace.state
    if not state.open_turn:
        return
    for question in result.questions:
        yield prompt_of(question), answer_command(workspace, question)
    if result.status == "limit":
        yield "To go on with a higher limit:", workspace.command("resume", **_higher_limits(state))
    elif result.status == "failed":
        yield "Nothing is lost. To try again:", workspace.command("resume")
    elif result.wake_at is not None:
        yield f"A timer runs out at {moment(result.wake_at)}:", workspace.command("resume")
    elif not result.questions:
        yield "To carry on:", workspace.command("resume")


def _higher_limits(state: State) -> dict[str, object]:
    """Twice the turn's spending, for each limit that it or one of its agents has used up.

    If none is, a loop ran out of passes, and `calls` raises that limit too.
    """
    turn = state.turns[-1]
    stack = state.stacks.get(turn.halt.stack) if turn.halt else None
    higher: dict[str, object] = {}
    for meter in stack.meters if stack else [turn.meter]:
        for name, spent in _spending(meter).items():
            limit, doubled = getattr(meter.budget, name), 2 * _spending(turn.meter)[name] or 1
            if limit is not None and name == "dollars" and meter.unpriced:
                higher["max_dollars"] = "none"
            elif limit is not None and spent >= limit:
                higher[f"max_{name}"] = f"{doubled:.2g}" if name == "dollars" else ceil(doubled)
    return higher or {"max_calls": 2 * turn.meter.budget._passes}


def _spending(meter: Meter) -> dict[str, float]:
    return {
        "calls": meter.asked,
        "tokens": meter.usage.tokens,
        "dollars": meter.usage.dollars or 0,
        "seconds": meter.seconds,
    }
