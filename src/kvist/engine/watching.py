"""Tells those who look on what a run does: the callbacks of `Session.watch`, and streams."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from kvist.core.entries import (
    AnyEntry,
    AskOracle,
    Correction,
    Interrupted,
    OracleFailure,
    OracleResponse,
    TaskResult,
    TurnEnd,
    decode,
    encode,
)
from kvist.core.messages import Request
from kvist.core.state import AgentStack, State
from kvist.engine.drafts import Draft, Live


@dataclass(frozen=True, eq=False)
class Watcher:
    on_entry: Callable[[AnyEntry], object] | None
    on_text: Callable[[str, str], object] | None
    on_discard: Callable[[str], object] | None = None


class Onlookers:
    """Those of one run. `live` gives the session's `Live`, if someone streams it now."""

    def __init__(self, watchers: list[Watcher], live: Callable[[], Live | None]) -> None:
        self._watchers, self._live = watchers, live
        self._drafts: dict[str, Draft] = {}  # by stack, those that have not ended
        self._unfinished: dict[str, str] = {}  # by stack, the agent whose text is half written
        self._unchecked: dict[str, str] = {}  # and the one whose answer may yet be corrected

    def announce(self, entries: list[AnyEntry]) -> None:
        for entry in entries if self._drafts else ():
            if isinstance(entry, OracleResponse | OracleFailure) and entry.stack in self._drafts:
                self._drafts.pop(entry.stack).has_ended = True
        if live := self._live():
            live.note_change()
        for entry in entries if self._watchers else ():
            discarded = self._discarded_by(entry)
            for watcher in self._watchers:
                for agent in discarded:
                    if watcher.on_discard:
                        watcher.on_discard(agent)
                if watcher.on_entry:
                    watcher.on_entry(decode(encode(entry)))  # the state shares its values

    def streaming(self, state: State, stack: AgentStack, request: Request) -> Request:
        """The request, which streams only if anyone wants it to."""
        preview = state.preview  # a model may tell of held changes as if they were made
        is_watched = any(watcher.on_text for watcher in self._watchers)
        is_watched = is_watched and not (preview and preview.is_holding)
        show = partial(self._show, stack.id, stack.agent) if is_watched else None
        # A stream can take back what a preview has undone, so it goes on up to the first hold.
        live = None if preview and 0 < preview.current.held_after < stack.asking else self._live()
        if not live:
            return replace(request, on_text=show) if show else request
        draft = self._drafts[stack.id] = live.begin(stack.asking)

        def on_text(text: str) -> None:
            live.write(draft, False, text)
            if show:
                show(text)

        return replace(request, on_text=on_text, on_thinking=partial(live.write, draft, True))

    def close(self) -> None:
        """The run has stopped. A model call that it left may be made again, with no new entry."""
        for draft in self._drafts.values():
            draft.has_ended = draft.is_dropped = True
        if live := self._live():
            live.note_change()

    def _show(self, stack: str, agent: str, text: str) -> None:
        self._unfinished[stack] = agent
        for watcher in self._watchers:
            if watcher.on_text:
                watcher.on_text(agent, text)

    def _discarded_by(self, entry: AnyEntry) -> list[str]:
        agent = None
        match entry:
            case OracleResponse(stop="complete" | "paused"):
                if writer := self._unfinished.pop(entry.stack, None):
                    self._unchecked[entry.stack] = writer
            case OracleResponse() | OracleFailure() | Interrupted(slot=None):
                agent = self._unfinished.pop(entry.stack, None)
            case Correction():
                agent = self._unchecked.pop(entry.stack, None)
            case AskOracle() | TaskResult():
                self._unchecked.pop(entry.stack, None)
            case TurnEnd():
                agents, self._unfinished = list(self._unfinished.values()), {}
                return agents
        return [agent] if agent else []
