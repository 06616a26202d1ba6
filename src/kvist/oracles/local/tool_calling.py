"""The passes through a model that make one reply, where tools are involved."""

import dataclasses
from typing import Any, Protocol

from msgspec.structs import replace

from kvist.core.messages import Message, Reply, Request, Usage
from kvist.oracles.local import prompted_tools
from kvist.values import as_text


class Generate(Protocol):
    """One pass. `options` are further fields of llama.cpp's request."""

    async def __call__(self, request: Request, **options: Any) -> Reply: ...


async def reply_to(request: Request, generate: Generate, template_has_tools: bool) -> Reply:
    if not (request.tools or any(message.calls for message in request.messages)):
        return await generate(request)
    consult = _with_template if template_has_tools else _with_prompt
    if request.output is None or not request.tools:
        return await consult(request, generate)

    # A schema leaves no room for a call, so it binds only once the model has chosen to answer.
    draft = await consult(dataclasses.replace(request, output=None, on_text=None), generate)
    if draft.calls or draft.stop != "complete":
        return replace(draft, text="")
    ask = f"Give that answer as JSON that fits this schema: {as_text(request.output)}"
    messages = [*request.messages, Message("assistant", draft.text), Message("user", ask)]
    answer = await consult(dataclasses.replace(request, messages=messages), generate)
    return replace(answer, usage=_as_one_call(draft, answer))


async def _with_template(request: Request, generate: Generate) -> Reply:
    """The general path: the model's template writes the markup, and llama.cpp reads it."""
    if request.tools and request.output is not None:
        return await generate(request, tool_choice="none")
    return await generate(request)


async def _with_prompt(request: Request, generate: Generate) -> Reply:
    plain = dataclasses.replace(
        request,
        instructions=prompted_tools.instructions_with(request.tools, request.instructions),
        messages=list(prompted_tools.plain_messages(request.messages)),
        tools=(),
    )
    if request.output is not None:
        return await generate(plain)
    first = await _pass_with_markup(request, plain, generate)
    calls = prompted_tools.without_repeats(first.calls, request.messages)
    if calls or first.stop != "complete" or (first.text and not first.calls):
        return replace(first, calls=calls)

    # It only repeated itself, or said nothing. The same prompt is cached, so this costs little.
    gap = "\n\n" if first.text else ""
    if gap and request.on_text:
        request.on_text(gap)
    grammar = prompted_tools.PROSE_GRAMMAR
    second = await _pass_with_markup(request, plain, generate, grammar=grammar)
    return replace(
        second,
        text=first.text + gap + second.text,
        calls=prompted_tools.without_repeats(second.calls, request.messages),
        usage=_as_one_call(first, second),
    )


async def _pass_with_markup(
    request: Request, plain: Request, generate: Generate, **options: Any
) -> Reply:
    """A reply to `plain`, with its calls read and only its prose passed to `request.on_text`."""
    written = shown = ""

    def show(prose: str) -> None:
        nonlocal shown
        if len(prose) > len(shown):
            if request.on_text:
                request.on_text(prose[len(shown) :])
            shown = prose

    def take(piece: str) -> None:
        nonlocal written
        written += piece
        show(prompted_tools.prose_so_far(written))

    stop = [prompted_tools.END_OF_CALLS]
    reply = await generate(dataclasses.replace(plain, on_text=take), stop=stop, **options)
    if reply.stop != "complete":
        return replace(reply, text=shown)
    prose, calls = prompted_tools.read_reply(reply.text, request.tools)
    show(prose)
    return replace(reply, text=prose, calls=calls)


def _as_one_call(first: Reply, second: Reply) -> Usage:
    return replace(first.usage + second.usage, calls=1)
