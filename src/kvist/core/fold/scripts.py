"""Folding a script's entries: what it has asked for, and the answers."""

from kvist.core.entries import Reading, Say, ScriptEnd
from kvist.core.fold import programs
from kvist.core.state import Outcome, ProgramStack, ScriptStack, State
from kvist.scripts.requests import Answer

_NO_OUTPUT = "(The script printed nothing.)"


def say(state: State, stack: ScriptStack, entry: Say) -> None:
    stack.requests.append(entry)
    if isinstance(stack.caller, ProgramStack) and not stack.captured:
        programs.note_said(state, stack.caller, entry.text)


def take_reading(state: State, entry: Reading) -> None:
    stack = state.script_stack(entry.stack)
    stack.answers[len(stack.requests)] = Answer(entry.value)
    stack.requests.append(entry)


def output_of(stack: ScriptStack, end: ScriptEnd) -> Outcome:
    """What the caller of `run_python` gets."""
    printed = [entry.text for entry in stack.requests if isinstance(entry, Say)]
    if end.error is None:
        return Outcome("\n".join(printed) if printed else _NO_OUTPUT)
    return Outcome(error="\n".join([*printed, programs.located(stack.code, end)]))
