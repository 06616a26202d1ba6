"""A message for a session that may be busy: it is logged at once, and gets a turn in order.

The sender waits, and starts that turn itself, with its own deps and readers. The sender may also
die, or leave because the turn ahead waits for a person. Then a `resume` or a later sender runs it.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from kvist.app.redaction import Redactor
from kvist.core import queue
from kvist.core.budget import Budget
from kvist.core.entries import AnyEntry, Queued
from kvist.core.misfits import has_doubts
from kvist.core.state import State, Turn
from kvist.errors import KvistError, SessionBusyError
from kvist.history.results import Result, Typed, result_of
from kvist.sessions import recovery, steering
from kvist.sessions.detaching import is_at_rest, until_at_rest
from kvist.sessions.handle import SessionHandle

IfBusy: TypeAlias = Literal["refuse", "queue", "interrupt"]

_LOOK_SECONDS, _LONGEST_LOOK = 0.02, 0.4
# So long a session must lie still before a sender does work that is someone else's.
_PATIENCE_SECONDS = 1.0


def checked_if_busy(if_busy: IfBusy) -> IfBusy:
    if if_busy not in get_args(IfBusy):
        raise KvistError(f"if_busy= takes 'refuse', 'queue' or 'interrupt', not {if_busy!r}")
    return if_busy


class _Move(NamedTuple):
    """What a sender can do next. With no `message`, that is to resume the unfinished turn."""

    length: int
    place: int
    message: Queued | None = None


@dataclass(frozen=True)
class MessageQueue:
    """One session's. `start` runs a message's turn, perhaps paused, and `resume` the open turn."""

    handle: SessionHandle
    scope: dict[str, Any]
    typed: Typed
    start: Callable[[Queued, bool], Awaitable[Result]]
    resume: Callable[[Budget | None], Awaitable[Result]]

    def add(self, message: Queued, may_wait: bool) -> int:
        """Log the message, unless its `key` is known, and give its number. This blocks."""
        seq = 0

        def change(state: State) -> list[AnyEntry]:
            nonlocal seq
            if seq := state.message_keys.get(message.key, 0):
                return []
            if not may_wait:
                recovery.make_way(state, self.handle.id)
            entries = [*(_interrupting(state) if message.interrupts else ()), message]
            seq = state.length + len(entries)
            return entries

        self.handle.steer(self.scope, change)
        return seq

    async def run_in_turn(self, seq: int, when_next: Callable[[], None] | None = None) -> Result:
        """The result of message `seq`, or else of the turn that holds it up, with no output.

        `when_next` is called once, when no other message is ahead or the wait is over.
        """
        handle, tried_at, patience = self.handle, 0, _PATIENCE_SECONDS
        still: tuple[int, float] | None = None  # at which length, and since when
        while True:
            is_resting = await handle.off_loop(is_at_rest, handle)
            look = partial(self._look, seq=seq, is_resting=is_resting, tried_at=tried_at)
            move = await handle.read(self.scope, look)
            if when_next and (isinstance(move, Result) or move.place <= 1):
                when_next()
                when_next = None
            if isinstance(move, Result):
                return move
            if handle.resources.is_closing:
                raise KvistError(f"the environment was closed; resume {handle.id!r} later")
            if not is_resting:
                still, patience = None, _PATIENCE_SECONDS
            elif not still or still[0] != move.length:
                still = move.length, time.monotonic()
            is_own = move.message and move.message.seq == seq
            if still and (is_own or time.monotonic() >= still[1] + patience):
                with suppress(SessionBusyError):
                    await (self.start(move.message, False) if move.message else self.resume(None))
                    tried_at, patience = handle.seen_length, 0
                    continue
            await asyncio.sleep(min(_LOOK_SECONDS * (move.place or 1), _LONGEST_LOOK))

    def _look(self, state: State, seq: int, is_resting: bool, tried_at: int) -> Result | _Move:
        turn = _turn_of(state, seq)
        is_stuck = is_resting and (state.length == tried_at or _needs_a_person(state))
        if turn and (turn.end or is_stuck):
            return result_of(state, turn, self.typed)
        place = sum(one <= seq for one in state.queue)
        if not turn and (message := _next_message(state)):
            return _Move(state.length, place, message)
        if is_stuck:
            return replace(result_of(state, state.turns[-1], self.typed), output=None)
        return _Move(state.length, place)

    async def run_rest(self, result: Result, steps: float = math.inf) -> Result:
        """After a resume that gave `result`, run the messages that wait. Gives the last result."""
        if steps != math.inf and result.status != "paused":
            return result
        while message := await self.handle.read(self.scope, _next_message):
            try:
                result = await self.start(message, steps != math.inf)
            except SessionBusyError:  # its sender was quicker
                if result.status == "paused":
                    raise
                break
        return result

    async def resume_when_free(self, budget: Budget | None, retries: bool) -> None:
        """Leave the running to whoever does it now, and take over what they leave undone.

        Without `retries` or a budget, a turn that has halted stays so.
        """
        handle = self.handle
        while True:
            if not await handle.off_loop(is_at_rest, handle):
                retries = False
                await until_at_rest(handle)
            with suppress(SessionBusyError):
                if retries or budget or await handle.read(self.scope, _has_work):
                    await self.resume(budget)
                await self.run_rest(Result("paused"))
                return
            retries = False
            await asyncio.sleep(_LOOK_SECONDS)


def _interrupting(state: State) -> list[AnyEntry]:
    """The end of a turn that has no tool to wait for. A driver ends any other."""
    turn = state.open_turn
    if not turn or queue.is_free(state) or has_doubts(state):
        return []
    if state.preview and state.preview.question:  # so that the agent knows what it proposed
        return steering.answering(state, state.preview.question, "no", Redactor(None))
    return [] if queue.is_unread(state, turn) else [queue.INTERRUPTED]


def _turn_of(state: State, seq: int) -> Turn | None:
    if seq in state.queue:
        return None
    return next(turn for turn in reversed(state.turns) if turn.start.queued == seq)


def _next_message(state: State) -> Queued | None:
    return next(iter(state.queue.values()), None) if queue.is_free(state) else None


def _has_work(state: State) -> bool:
    return bool(not state.open_turn.halt if state.open_turn else state.active)


def _needs_a_person(state: State) -> bool:
    """Whether it would be no use to resume the unfinished turn."""
    turn = state.open_turn
    if not turn or state.in_flight:
        return False
    if any(question.form == "doubt" for question in state.asked.values()):
        return True
    return bool(turn.halt or state.asked) and not queue.must_stop(state, turn)
