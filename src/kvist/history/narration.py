"""Tells a log as events. They follow from the log alone, so every process tells it alike.

An entry gives at most one event that must not be repeated, and gives it last. That is why an
entry's number is enough to go on from. A reply's or a call's id is the number of its first entry.

A previewed turn is told up to its first held change. When a pass is undone, so are its events.
"""

from copy import deepcopy
from dataclasses import dataclass, replace

from kvist.core import entries as e
from kvist.core.state import Call, Preview, ScriptStack, State
from kvist.engine.journal import Journal, read_entry
from kvist.engine.summary import source_of
from kvist.history.events import (
    Answered,
    Asked,
    Called,
    Discard,
    Event,
    Replied,
    Returned,
    Said,
    Started,
)

_Place = tuple[str, int]  # a stack and a slot


@dataclass(slots=True)
class _Call:
    """The numbers are of entries. `ended` is set only if an undone pass would reopen the call."""

    id: int
    place: _Place
    tool: str = ""
    called: int = 0
    running: int = 0
    ended: int = 0


class Narrator:
    """`writing` has, by stack, each reply that is under way, as the event that would drop it.

    A reply without text is told as an empty `Replied`, which readers are not given.
    """

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.chats: list[e.ChatHistory] = []  # they were held elsewhere, and have no events
        self.writing: dict[str, Discard] = {}
        self._replies: dict[str, Discard] = {}  # each stack's latest, which may be corrected
        self._calls: dict[_Place, _Call] = {}
        self._questions: dict[str, _Call] = {}
        self._undoable: list[tuple[Discard, _Call | None]] = []

    @property
    def state(self) -> State:
        return self.journal.state

    def take(self, line: bytes) -> list[Event]:
        """Fold the next entry, and give its events."""
        state = self.state
        entry = read_entry(self.journal.session, state.length + 1, line)
        # The fold is about to forget these.
        place, agent = _place_of(state, entry), _agent_of(state, entry.stack)
        stack = state.active.get(place[0]) if place else None
        call = stack.calls.get(place[1]) if stack and place else None
        since, undone_after = call.since if call else 0, _undone_after(state.preview, entry)

        self.journal.take([line])
        events: list[Event] = [*self._undo(undone_after)] if undone_after else []
        if place and not isinstance(entry, e.HumanResponse):
            events += self._end_of_call(entry, place, call, since, agent)
        events += self._events_of(entry, call, agent)
        return [
            replace(event, seq=entry.seq if event is events[-1] else entry.seq - 1)
            for event in events
        ]

    @property
    def _is_held(self) -> bool:
        return bool(self.state.preview and self.state.preview.current.held_after)

    def _events_of(self, entry: e.AnyEntry, call: Call | None, agent: str | None) -> list[Event]:
        state, stack = self.state, entry.stack
        match entry:
            case e.TurnStart():
                roots = list(state.turns[-1].roots)
                stack = roots[0] if len(roots) == 1 else ""
                prompt = source_of(state.turns[-1])
                return [Started(seq=0, stack=stack, agent=_agent_of(state, stack), prompt=prompt)]
            case e.AskOracle() if not self._is_held:
                self._begin_reply(entry, agent)
            case e.Reuse() if state.preview and not self._is_held:
                replies = state.preview.exchanges[entry.of].replies
                if replies and isinstance(replies[-1], e.OracleResponse):
                    self._begin_reply(entry, agent)
                    return self._end_reply(stack, replies[-1])
            case e.OracleResponse() | e.OracleFailure() | e.Interrupted(slot=None):
                return self._end_reply(stack, entry)
            case e.Correction() if stack in self._replies and not self._is_held:
                return [self._replies.pop(stack)]
            case e.TaskResult() if not self._is_held:
                self._replies.pop(stack, None)
            case e.ToolCall() | e.AgentCall() if not self._is_held:
                return self._begin_call(entry, agent)
            case e.AskHuman():
                return [self._ask(entry, agent)]
            case e.HumanResponse():
                return [self._answer(entry, call, agent)]
            case e.ChatHistory():
                self.chats.append(entry)
            case e.Say() if entry._is_shown:
                return [Said(seq=0, stack=stack, agent=agent, text=entry.text)]
            case e.TurnEnd():
                unfinished: list[Event] = [*self.writing.values()]
                for kept in self.writing, self._replies, self._calls, self._questions:
                    kept.clear()
                self._undoable.clear()
                return unfinished
        return []

    def _begin_reply(self, entry: e.AskOracle | e.Reuse, agent: str | None) -> None:
        reply = Discard(seq=entry.seq, stack=entry.stack, agent=agent, id=entry.seq)
        self.writing[entry.stack] = reply
        self._replies.pop(entry.stack, None)
        if self.state.preview:
            self._undoable.append((reply, None))

    def _end_reply(self, stack: str, entry: e.AnyEntry) -> list[Event]:
        if not (reply := self.writing.pop(stack, None)):
            return []
        if not (isinstance(entry, e.OracleResponse) and entry.stop in ("complete", "paused")):
            return [reply]
        self._replies[stack] = reply
        return [Replied(seq=0, stack=stack, agent=reply.agent, id=reply.id, text=entry.text)]

    def _begin_call(self, entry: e.ToolCall | e.AgentCall, agent: str | None) -> list[Event]:
        place = entry.stack, entry.slot
        call = self._calls.setdefault(place, _Call(entry.seq, place))
        call.running = entry.seq
        if call.called:
            return []
        if isinstance(entry, e.ToolCall):
            call.tool, arguments = entry.tool, deepcopy(entry.arguments)
        else:
            call.tool, arguments = entry.job.agent, {"prompt": entry.job.prompt}
        call.called, stack = entry.seq, entry.stack
        if self.state.preview:
            self._undoable.append((Discard(seq=0, stack=stack, agent=agent, id=call.id), call))
        return [
            Called(seq=0, stack=stack, agent=agent, id=call.id, tool=call.tool, arguments=arguments)
        ]

    def _end_of_call(
        self, entry: e.AnyEntry, place: _Place, folded: Call | None, since: int, agent: str | None
    ) -> list[Event]:
        if not ((call := self._calls.get(place)) and folded and folded.phase == "settled"):
            return []
        # A tool that was running has its result for good. Any other may rest on a held change.
        is_own = isinstance(entry, e.ToolResult) and not entry.then and since == call.running
        if self._is_held and not is_own:
            return []
        del self._calls[place]
        call.ended = 0 if is_own else entry.seq
        value, error = deepcopy(folded.outcome)
        tool = call.tool or folded.tool
        return [
            Returned(
                seq=0, stack=place[0], agent=agent, id=call.id, tool=tool, value=value, error=error
            )
        ]

    def _ask(self, entry: e.AskHuman, agent: str | None) -> Asked:
        question, place = deepcopy(self.state.question(f"q{entry.seq}")), (entry.stack, entry.slot)
        if entry.form == "approve" and not self._is_held:
            self._calls.setdefault(place, _Call(entry.seq, place))
        if call := None if self._is_held else self._calls.get(place):
            self._questions[question.id] = call
        id = call.id if call else None
        return Asked(seq=0, stack=entry.stack, agent=agent, question=question, call=id)

    def _answer(self, entry: e.HumanResponse, folded: Call | None, agent: str | None) -> Answered:
        call = self._questions.pop(entry.question, None)
        is_ended = call and folded and folded.phase == "settled"
        if call and is_ended:
            self._calls.pop(call.place, None)
        return Answered(
            seq=0,
            stack=entry.stack,
            agent=agent,
            question=entry.question,
            text=entry.text,
            by=entry.by,
            call=call.id if call and is_ended else None,
        )

    def _undo(self, point: int) -> list[Discard]:
        """The fold has gone back to entry `point`."""
        undone, kept = [], []
        self._calls = {at: c for at, c in self._calls.items() if max(c.id, c.called) <= point}
        self.writing = {stack: one for stack, one in self.writing.items() if one.id <= point}
        for event, call in self._undoable:
            if (call.called if call else event.id) > point:
                undone.append(event)
                continue
            kept.append((event, call))
            if call and call.ended > point:
                self._calls[call.place], call.ended = call, 0
        self._undoable = kept
        return undone


def _place_of(state: State, entry: e.AnyEntry) -> _Place | None:
    """The call that an entry may end."""
    if isinstance(entry, e.HumanResponse) and (asked := state.asked.get(entry.question)):
        return asked.stack, asked.slot
    if isinstance(entry, e.ScriptEnd):
        script = state.stacks.get(entry.stack)
        return (script.caller.id, script.start.slot) if isinstance(script, ScriptStack) else None
    slot = getattr(entry, "slot", None)
    return None if slot is None else (entry.stack, slot)


def _agent_of(state: State, stack: str) -> str | None:
    return state.agent_of(stack) if stack in state.stacks else None


def _undone_after(preview: Preview | None, entry: e.AnyEntry) -> int:
    """The entry that this one takes a previewed turn back to, or 0. See `core.fold.previews`."""
    if not preview:
        return 0
    match entry:
        case e.AskHuman(form="plan") | e.Recheck() | e.Halt(mendable=True) | e.Mend():
            return preview.checkpoint
        case e.TurnEnd() if preview.current.held_after:
            return preview.checkpoint
    return 0
