"""The digest of a session that the store keeps beside its log, so that a list reads no entries."""

import re

import msgspec

from kvist.core.state import State, Turn
from kvist.files import abridged
from kvist.values import Json

_TITLE_LENGTH = 120
# What every script starts with says nothing of this one.
_SCRIPT_FRAME = re.compile(r"\Apython\n(?: *(?:# kvist:.*|import .*|from .*|)\n)*")


def source_of(turn: Turn) -> str:
    start = turn.start
    asked = "; ".join(job.prompt or job.task for job in start.jobs)
    return start.source or start.program or asked


def summary_of(state: State) -> dict[str, Json]:
    """It is of the first `length` entries.

    `asked` has each open question's entry and agent, and the `ToolCall` that it is about if that
    was cut off.
    """
    title = source_of(state.turns[0])[: _TITLE_LENGTH * 8] if state.turns else ""
    if state.turns and state.turns[0].start.program and not state.turns[0].start.source:
        title = _SCRIPT_FRAME.sub("", title).strip().replace("\n", "; ")
    if state.turns and state.turns[0].start.edited:
        title = f"(edited) {title}"
    title = " ".join(abridged(title).split())
    return {
        "status": state.status,
        "title": title if len(title) <= _TITLE_LENGTH else f"{title[: _TITLE_LENGTH - 1]}…",
        "idle": not (state.open_turn or state.active or state.queue),
        "turns": len(state.turns),
        "turn": state.turns[-1].start.seq if state.turns else None,
        "format": state.turns[0].start.format if state.turns else 0,
        "length": state.length,
        "metadata": state.metadata,
        "busy": bool(state.in_flight),
        **({"eval": state.eval.run} if state.eval else {}),
        "asked": [
            [entry.seq, state.agent_of(entry.stack), state.cut_off_at(entry)]
            for entry in state.asked.values()
        ],
        "wake_at": min(state.timers.values(), default=None),
        "usage": msgspec.structs.asdict(state.usage),
    }
