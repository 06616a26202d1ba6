"""Does what an intent says: calls the model, runs the tool, or asks the person.

Each effect gives the entry that records what happened, also when that is a failure. Its content
comes from outside, so it is made fit for the log here, before the fold sees it.

An effect reads the state when it is made, and never once it has started: the driver goes on
changing the state meanwhile.
"""

import asyncio
import inspect
import os
import random
import re
import sys
import time
from collections.abc import Awaitable, Callable, Container
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeAlias

from msgspec.structs import replace as with_fields

from kvist.app.agent import RuntimeOracle
from kvist.app.catalog import RuntimeCatalog
from kvist.app.io import IO
from kvist.app.toolboxes import Toolbox
from kvist.core.entries import (
    AnyEntry,
    AskOracle,
    Halt,
    Hold,
    HumanResponse,
    OracleFailure,
    OracleResponse,
    Reading,
    Recall,
    ScriptStart,
    ToolCall,
    readable,
)
from kvist.core.messages import Reply, Request, ToolUse, Usage
from kvist.core.questions import Question, prompt_of, read_answer
from kvist.core.state import AgentStack, Stack, State
from kvist.engine import tracing
from kvist.engine.attachments import Attacher, with_files_of
from kvist.engine.playback import Playback, clock_in, confined
from kvist.engine.tool_run import ToolRun, seconds_since
from kvist.engine.watching import Onlookers
from kvist.errors import BadValueError, KvistError, OracleError, describe
from kvist.oracles.fallback import Fallbacks, name_of_oracle
from kvist.oracles.protocol import CALLER, Caller, Oracle
from kvist.stores.protocol import Store
from kvist.threads import on_calling_thread
from kvist.timezone import local_zone
from kvist.tools.definition import Tool
from kvist.tools.shared_state import SharedState
from kvist.values import Json, as_json_text, from_json_text, storable_text, to_json

if TYPE_CHECKING:
    from kvist.engine.held_writes import HeldWrites
    from kvist.engine.hook_chain import HookChain

Effect: TypeAlias = Callable[[], Awaitable[AnyEntry | None]]

_ANSWER_ATTEMPTS = 10


class Effects:
    """The outside world of one run: its models, its tools, its person and its watchers.

    Most runs have no hooks, preview, eval or file, so what those need is made on first use.
    """

    def __init__(
        self,
        catalog: RuntimeCatalog,
        io: IO | None,
        store: Store,
        session: str,
        onlookers: Onlookers,
    ) -> None:
        self.catalog, self.can_ask = catalog, io is not None
        self._io, self._store, self._session, self._onlookers = io, store, session, onlookers
        self.tool_runs: dict[int | str, ToolRun] = {}  # by the number of their `ToolCall`
        self._is_traced = tracing.is_set_up()

    @cached_property
    def hooks(self) -> "HookChain":
        from kvist.engine.hook_chain import HookChain

        return HookChain(self.catalog, self._session)

    @cached_property
    def _writes(self) -> "HeldWrites":
        from kvist.engine.held_writes import HeldWrites

        return HeldWrites(self.catalog, getattr(self._store, "path", None))

    @cached_property
    def _playback(self) -> Playback:
        return Playback()

    @cached_property
    def _attacher(self) -> Attacher:
        return Attacher()

    def announce(self, entries: list[AnyEntry]) -> None:
        self._onlookers.announce(entries)

    async def say(self, text: str) -> None:
        if self._io is not None and inspect.isawaitable(shown := self._io.say(text)):  # type: ignore[func-returns-value]
            await shown

    def ask(self, state: State, question: str) -> Effect:
        return partial(self._ask, state.question(question), state.asked[question].stack)

    def is_slow_to_fill(self, state: State, entry: AnyEntry) -> bool:
        """Whether `fill_in` reads the store or the disk."""
        if isinstance(entry, Hold):
            return self._writes.is_write(state, entry)
        return isinstance(entry, Recall)

    def fill_in(self, state: State, entry: AnyEntry) -> AnyEntry:
        """An entry from the deciders, with what only the outside world can tell."""
        match entry:
            case ToolCall(key=""):
                return with_fields(entry, key=os.urandom(16).hex())
            case Reading(what="clock"):
                return with_fields(entry, value=round(clock_in(state, time.time()), 6))
            case Reading():
                return with_fields(entry, value=int.from_bytes(os.urandom(6)))
            case ScriptStart():
                version = "{}.{}".format(*sys.version_info)
                return with_fields(entry, zone=local_zone(), python=version)
            case Halt(status="failed") if self.catalog.redactor and entry.stack:
                failure = getattr(state.stacks[entry.stack], "failure", None)
                if not (failure and failure.error == entry.reason):  # that is redacted already
                    return with_fields(entry, reason=self.catalog.redactor.error(entry.reason))
            case Hold():
                return with_fields(entry, diff=self._writes.diff(state, entry))
            case Recall():
                from kvist.engine.tool_context import memory_scope
                from kvist.tools.memory import Memory

                stack = state.agent_stack(entry.stack)
                scope = memory_scope(state, self.catalog, (stack.job or stack).agent)
                text = (memory := Memory(self._store, scope)).learnings()
                return Recall(stack=stack.id, text=text, untrusted=memory._has_read_untrusted)
        return entry

    def perform(self, state: State, intent: AskOracle | ToolCall) -> Effect:
        stack = state.stacks[intent.stack]
        if isinstance(intent, AskOracle):
            assert isinstance(stack, AgentStack)
            effect = self._model_call(state, stack, intent)
        elif state.eval:
            tool = self.catalog.tool(state, stack, intent.tool)
            for_real = partial(self._tool_call, state, stack, intent)
            effect = self._playback.effect(state, intent, tool, self.catalog.agents, for_real)
        else:
            effect = self._tool_call(state, stack, intent)
        if state.eval:
            effect = partial(confined, effect)
        if not self._is_traced:
            return effect
        model = self._oracle_for(state, stack, intent)[1] if isinstance(intent, AskOracle) else ""
        return tracing.traced(effect, self._session, stack, intent, model)

    def _oracle_for(self, state: State, stack: Stack, intent: AskOracle) -> tuple[Oracle, str]:
        """With its name, if the agent has several."""
        oracle = self.catalog.oracle(state, state.agent_stack(stack.id).agent)
        if not isinstance(oracle, Fallbacks):
            return oracle, ""
        oracle = oracle.oracles[min(intent.fallback, len(oracle.oracles) - 1)]
        return oracle, name_of_oracle(oracle)

    def _model_call(self, state: State, stack: AgentStack, intent: AskOracle) -> Effect:
        request = self._onlookers.streaming(state, stack, stack.request())
        oracle, name = self._oracle_for(state, stack, intent)
        if state.files and not isinstance(oracle, RuntimeOracle):
            oracle = self._attacher.around(oracle, state, stack)
        used_ids = stack.conversation.call_ids
        assert stack.working_on
        tools = self.catalog.toolbox_of(state, stack.agent, stack.working_on.setting)
        call = partial(call_model, oracle, request, intent, used_ids, tools, self._session, name)
        if not (self.catalog.hooks or self.catalog.redactor or intent.rewrite):
            return call
        from kvist.engine.after_hooks import hooked_model_call

        context = self.hooks.context(state, stack, entry=intent.seq)
        return partial(hooked_model_call, call, self.hooks, context, self.catalog.redactor)

    def _tool_call(self, state: State, stack: Stack, intent: ToolCall) -> Effect:
        tool = self.catalog.tool(state, stack, intent.tool)
        assert isinstance(tool, Tool)
        context = shared = exposure = None
        call = stack.calls[intent.slot]
        redactor = self.catalog.redactor.knowing(intent.arguments)
        if tool._injected:
            from kvist.engine.tool_context import Exposure, RunningSession

            is_tainted = bool(stack.taint or call.taint or call.untrusted)
            exposure = Exposure(is_tainted, state.trust.shared)
            session = RunningSession(
                state, self.catalog, self._store, self._session, exposure, redactor
            )
            context = session.context(stack, intent)
            if intent.exclusive:
                rights = self.catalog.rights(context.agent)
                shared = exposure.shared = SharedState(state.shared, rights)
        release = None if tool._is_async else self.catalog.threads.start()
        run = ToolRun(tool, intent, call.attempts, context, shared, release, exposure)
        run.redactor = redactor
        if self.catalog.hooks and self.hooks.of["after_tool"]:
            from kvist.engine.after_hooks import hooked_result

            told = self.hooks.context(state, stack, intent.key, intent.seq)
            run.after_hooks = partial(hooked_result, self.hooks, told, redactor, intent)
        self.tool_runs[intent.seq] = run
        return run.run

    async def _ask(self, question: Question, stack: str) -> HumanResponse | None:
        assert self._io is not None
        prompt = prompt_of(question)
        complaint = ""
        with suppress(EOFError):
            for _ in range(_ANSWER_ATTEMPTS):
                answer = await on_calling_thread(partial(self._io.ask, complaint + prompt))
                answer = await answer if inspect.isawaitable(answer) else answer
                try:
                    text = self.catalog.redactor.answer(question, read_answer(question, answer))
                except KvistError as error:
                    complaint = f"{error}\n"
                else:
                    by = storable_text(str(getattr(self._io, "person", "")))
                    return HumanResponse(stack=stack, question=question.id, text=text, by=by)
        self.can_ask = False
        return None


_USABLE_CALL_ID = re.compile(r"[\w-]{1,40}", re.ASCII)


async def call_model(
    oracle: Oracle,
    request: Request,
    intent: AskOracle,
    used_ids: Container[str],
    tools: Toolbox,
    session: str,
    name: str,
) -> OracleResponse | OracleFailure:
    """One attempt at a model call. `name` is for the log, if the agent has several models."""
    if intent.delay:
        await asyncio.sleep(intent.delay * random.uniform(1, 1.2))  # so that retries spread out
    CALLER.set(caller := Caller(session))
    started = time.perf_counter()
    try:
        reply = await oracle.reply(request)
        if not isinstance(reply, Reply):
            raise TypeError(f"an oracle gives a Reply, not {type(reply).__name__}")
        calls = tuple(_with_decimals(use, tools) for use in reply.calls)
        response = OracleResponse(
            stack=intent.stack,
            text=storable_text(reply.text),
            calls=with_call_ids(calls, used_ids, intent.seq),
            stop=reply.stop,
            usage=_counted(reply.usage),
            extras=to_json(reply.extras, "the reply's extras"),
            model=name if reply.model == "" else reply.model,
            seconds=seconds_since(started + caller.queued_seconds),
        )
        if reply.files:
            response = with_files_of(reply, response, is_typed=bool(request.output))
        return readable(response, "the model's reply")
    except (Exception, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise  # the driver's, and not one that leaked out of the oracle
        failure = _failure(intent, error, seconds_since(started + caller.queued_seconds))
        return with_fields(failure, model=name)


def _with_decimals(use: ToolUse, tools: Toolbox) -> ToolUse:
    if isinstance(use.arguments, str) and isinstance(tool := tools.get(use.name), Tool):
        return with_fields(use, arguments=tool._with_decimals(use.arguments))
    return use


def _counted(usage: Usage) -> Usage | None:
    known = usage.calls or usage.tokens or usage.dollars is not None
    return with_fields(usage, calls=1) if known else None


def _failure(intent: AskOracle, error: BaseException, seconds: float) -> OracleFailure:
    failure = partial(OracleFailure, stack=intent.stack, seconds=seconds)
    if isinstance(error, OracleError):
        message = storable_text(str(error))
        spent = _counted(error.usage) if isinstance(error.usage, Usage) else None
        return failure(error=message, cause=error.kind, retry_after=error.retry_after, usage=spent)
    unreachable = isinstance(error, ConnectionError | TimeoutError)
    message = storable_text(str(error) if type(error) is KvistError else describe(error))
    return failure(error=message, cause="rejected" if unreachable else "fault")


def with_call_ids(
    calls: tuple[ToolUse, ...], used: Container[str], seq: int
) -> tuple[ToolUse, ...]:
    """Calls with their arguments read, and with ids that any provider takes and none repeats."""
    uses: dict[str, ToolUse] = {}
    for slot, use in enumerate(calls):
        id = use.id or ""
        if not _USABLE_CALL_ID.fullmatch(id) or id in used or id in uses:
            id = f"call_{seq}_{slot}"
        while id in used or id in uses:
            id += "x"
        uses[id] = ToolUse(storable_text(use.name) or "unnamed", _read_arguments(use.arguments), id)
    return tuple(uses.values())


def _read_arguments(sent: object) -> Json:
    """An object, or else the text that the model sent in place of one."""
    try:
        arguments = to_json(sent)
        if isinstance(arguments, str):
            arguments = from_json_text(arguments, "") if arguments.strip() else None
    except BadValueError:
        return storable_text(str(sent))
    if arguments is None:
        return {}
    return arguments if isinstance(arguments, dict) else as_json_text(arguments)
