"""Acting on an intent: calling the model, running the tool, or talking to the person.

An effect reads the state when it is made, and never after it has started. It gives the entry that
records what happened.
"""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from kvist.core.entries import AnyEntry, AskOracle, HumanResponse, ToolCall
from kvist.core.questions import Question, prompt_of, read_answer
from kvist.core.state import AgentStack, Stack, State
from kvist.engine import tracing
from kvist.engine.catalog import RuntimeCatalog
from kvist.engine.effects.model import consult
from kvist.engine.effects.surroundings import SessionSurroundings
from kvist.engine.effects.tool import run_tool
from kvist.engine.io import IO
from kvist.errors import KvistError
from kvist.stores.protocol import Store
from kvist.threads import on_calling_thread
from kvist.tools.definition import Tool
from kvist.tools.shared_state import SharedState

Effect: TypeAlias = Callable[[], Awaitable[AnyEntry | None]]

_ANSWER_ATTEMPTS = 10


@dataclass(frozen=True, eq=False)
class Watcher:
    on_entry: Callable[[AnyEntry], object] | None
    on_text: Callable[[str, str], object] | None


class Effects:
    def __init__(
        self,
        catalog: RuntimeCatalog,
        io: IO | None,
        store: Store,
        session: str,
        watchers: list[Watcher],
    ) -> None:
        self.catalog, self.can_ask = catalog, io is not None
        self._io, self._store, self._session, self._watchers = io, store, session, watchers
        self._is_traced = tracing.is_set_up()

    def announce(self, entries: list[AnyEntry]) -> None:
        for watcher in self._watchers:
            for entry in entries:
                if watcher.on_entry:
                    watcher.on_entry(entry)

    async def say(self, text: str) -> None:
        if self._io is not None and inspect.isawaitable(shown := self._io.say(text)):  # type: ignore[func-returns-value]
            await shown

    def ask(self, state: State, question: str) -> Effect:
        return partial(self._ask, state.question(question), state.asked[question].stack)

    def surroundings(self, state: State) -> SessionSurroundings:
        return SessionSurroundings(state, self.catalog, self._store, self._session)

    def perform(self, state: State, intent: AskOracle | ToolCall) -> Effect:
        stack = state.stacks[intent.stack]
        if isinstance(intent, AskOracle):
            assert isinstance(stack, AgentStack)
            effect = self._consulting(state, stack, intent)
        else:
            effect = self._running(state, stack, intent)
        return tracing.traced(effect, self._session, stack, intent) if self._is_traced else effect

    def _consulting(self, state: State, stack: AgentStack, intent: AskOracle) -> Effect:
        request = stack.request()
        if self._watchers and any(watcher.on_text for watcher in self._watchers):
            request = replace(request, on_text=partial(self._stream, stack.agent))
        oracle = self.catalog.oracle(state, stack.agent)
        return partial(consult, oracle, request, intent, stack.conversation.call_ids)

    def _running(self, state: State, stack: Stack, intent: ToolCall) -> Effect:
        tool = self.catalog.tool(state, stack, intent.tool)
        assert isinstance(tool, Tool)
        context = self.surroundings(state).context(stack, intent) if tool._injected else None
        shared = None
        if context and intent.exclusive:
            shared = SharedState(state.shared, self.catalog.rights(context.agent))
        return partial(run_tool, tool, intent, context, shared, stack.calls[intent.slot].attempts)

    def _stream(self, agent: str, text: str) -> None:
        for watcher in self._watchers:
            if watcher.on_text:
                watcher.on_text(agent, text)

    async def _ask(self, question: Question, stack: str) -> HumanResponse | None:
        assert self._io is not None
        prompt = prompt_of(question)
        complaint = ""
        with suppress(EOFError):
            for _ in range(_ANSWER_ATTEMPTS):
                answer = await on_calling_thread(partial(self._io.ask, complaint + prompt))
                answer = await answer if inspect.isawaitable(answer) else answer
                try:
                    text = read_answer(question, answer)
                except KvistError as error:
                    complaint = f"{error}\n"
                else:
                    return HumanResponse(stack=stack, question=question.id, text=text)
        self.can_ask = False
        return None
