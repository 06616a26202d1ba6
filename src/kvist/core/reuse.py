"""Finds what an earlier pass of a preview was told, so that no one is asked or paid twice."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from kvist.core.context import Setup
from kvist.core.entries import AskHuman, Hold, Reading, Reuse, Summary
from kvist.core.messages import Message
from kvist.core.state import (
    AgentStack,
    Call,
    Exchange,
    Preview,
    ProgramStack,
    Stack,
    callers_of,
)
from kvist.values import Json, canonical


def key_of(*parts: Json) -> bytes:
    return canonical(parts)


def change_key(hold: Hold) -> bytes:
    """Two agents may each have a tool of their own under one name."""
    return key_of(hold.tool, hold.arguments, hold.agent)


def model_key(agent: str, messages: Sequence[Message]) -> bytes:
    """It only narrows the search. The messages themselves decide."""
    return key_of("model", agent, len(messages), messages[-1].text[-200:])


def question_key(entry: AskHuman) -> bytes:
    """An approval is of its call. Its warning names an entry, which differs from pass to pass."""
    text = "" if entry.form == "approve" else entry.text
    return key_of(entry.form, text, entry.choices, entry.tool, entry.arguments)


def place_of(stack: Stack) -> tuple[int, ...]:
    """The passes of the loops that a stack is in. Its id differs from one preview to the next."""
    stacks = stack, *callers_of(stack)
    return tuple(one.index for one in stacks if isinstance(one, ProgramStack))


def answer(preview: Preview, stack: Stack, entry: AskHuman | Reading) -> Reuse | None:
    if isinstance(entry, Reading):
        return _best(preview.unused.get(key_of(entry.what), ()), stack, 0, entry.line)
    key = question_key(entry)
    return _best(preview.unused.get(key, ()), stack, entry.slot, entry.line)


def result(preview: Preview, stack: Stack, slot: int, call: Call, arguments: Json) -> Reuse | None:
    return _best(
        preview.unused.get(key_of("tool", call.tool, arguments), ()), stack, slot, call.line
    )


def reply(preview: Preview, stack: AgentStack, setup: Setup) -> Reuse | None:
    messages = stack.conversation.messages.copy()
    for text in stack.inbox:
        messages.append(Message("user", text))

    def is_same(exchange: Exchange) -> bool:
        assert exchange.prompt
        then, seen, length = exchange.prompt
        return then == setup and seen[:length] == messages

    return _best(filter(is_same, preview.unused.get(model_key(stack.agent, messages), ())), stack)


def summary_for(exchange: Exchange, stack: Stack) -> Summary | None:
    """The summary that a reused reply was written after, unless the stack has it already."""
    if not (then := exchange.summary):
        return None
    assert isinstance(stack, AgentStack)
    now = stack.conversation.summary
    is_same = now and replace(now, seq=then.seq, time=then.time, stack=then.stack) == then
    return None if is_same else then


def _best(found: Iterable[Exchange], stack: Stack, slot: int = 0, line: int = 0) -> Reuse | None:
    """Parallel passes may ask the same in another order, and each should get its own answer."""
    place, best = place_of(stack), None
    for exchange in found:
        if exchange.place == place:
            best = exchange
            break
        best = best or exchange
    return Reuse(stack=stack.id, slot=slot, line=line, of=best.intent.seq) if best else None
