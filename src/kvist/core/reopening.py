"""`open_result`: the tool with which an agent reads what condensing left out of its conversation.

It only looks at the stack's own messages, so the deciders answer it, with a `ToolResult` and no
`ToolCall`. The fold lets such a result vouch for nothing. So every text stays as trusted or as
untrusted as it was when the stack first read it, and the stack has had its taint since then.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from kvist.core.entries import ToolResult
from kvist.core.file_weights import around
from kvist.core.messages import Message, ToolSpec, show_call
from kvist.core.state import AgentStack, Call, Stack
from kvist.errors import BadValueError
from kvist.language.schema import fit_arguments
from kvist.values import Json

OPENER = ToolSpec(
    "open_result",
    "Read a result or a message that was left out of this conversation, or search them all.",
    {
        "type": "object",
        "properties": {
            "id": {"type": "integer", "description": "The number after #."},
            "query": {"type": "string", "description": "Exact text to find."},
            "start": {"type": "integer", "description": "Characters or matches to skip."},
        },
    },
)

_AROUND = 100  # characters on each side of a match
_MOST_MATCHES = 20
_MOST_SKIPPED = 1 << 30


def is_asked_for(stack: Stack, call: Call) -> bool:
    """Only a model can call it, and only once it has been offered."""
    if not isinstance(stack, AgentStack) or call.hops:
        return False
    opener = stack.conversation.opener(stack.setup)
    return opener is not None and opener.name == call.tool


def result(stack: Stack, slot: int, call: Call) -> ToolResult:
    assert isinstance(stack, AgentStack) and stack.conversation.summary
    entry = ToolResult(stack=stack.id, slot=slot, tool=call.tool)
    try:
        text = _answer(stack.conversation.messages, call, stack.conversation.summary.page)
    except BadValueError as error:
        return replace(entry, error=str(error))
    return replace(entry, value=text, untrusted=bool(stack.taint))


def _answer(messages: Sequence[Message], call: Call, page: int) -> str:
    if not isinstance(call.arguments, dict):
        raise BadValueError("the arguments must be one JSON object")
    given = {name: value for name, value in call.arguments.items() if value not in (None, "")}
    arguments: dict[str, Json] = fit_arguments(given, OPENER.parameters)
    id, query, start = arguments.get("id"), arguments.get("query"), int(arguments.get("start", 0))
    numbers = range(len(messages) - 1)  # the last is the reply that has this call
    if id is not None and id not in numbers:
        raise BadValueError(f"there is no #{id}: the ids are 0 to {len(numbers) - 1}")
    if not 0 <= start <= _MOST_SKIPPED:
        raise BadValueError(f"start is from 0 to {_MOST_SKIPPED}, not {start}")
    if query:
        searched = numbers if id is None else [int(id)]
        return _found(_matches(messages, searched, query, call.tool), start, page)
    if id is None:
        raise BadValueError("give an id to read, a query to find, or both")
    text = _text_of(messages[int(id)], call.tool)
    if start and start >= len(text):
        raise BadValueError(f"#{id} has only {len(text)} characters")
    if not start and len(text) <= page:
        return text
    start, end = around(text, start)[0], around(text, min(start + page, len(text)))[1]
    more = f" For more, use start={end}." if end < len(text) else ""
    return f"{text[start:end]}\n[Characters {start} to {end} of {len(text)} in #{id}.{more}]"


def _text_of(message: Message, opener: str) -> str:
    uses = (use for use in message.calls if use.name != opener)
    calls = (show_call(use.name, use.arguments, whole=True) for use in uses)
    return "\n".join(filter(None, [message.text, *calls]))


def _matches(
    messages: Sequence[Message], numbers: range | list[int], query: str, opener: str
) -> Iterator[str]:
    pattern = re.compile(re.escape(query), re.IGNORECASE)
    for number in numbers:
        message = messages[number]
        if message.tool == opener and len(numbers) > 1:  # it only repeats another
            continue
        text, end = _text_of(message, opener), 0
        while match := pattern.search(text, end):
            start = around(text, max(match.start() - _AROUND, 0))[0]
            end = around(text, match.end() + _AROUND)[1]
            yield f"#{number} ({message.tool or message.role}) from {start}: {text[start:end]}"


def _found(matches: Iterator[str], start: int, page: int) -> str:
    shown: list[str] = []
    for match in islice(matches, start, None):
        page -= len(match)
        if shown and (page < 0 or len(shown) == _MOST_MATCHES):
            return "\n\n".join([*shown, f"[For more matches, use start={start + len(shown)}.]"])
        shown.append(match)
    return "\n\n".join(shown) or "No match."
