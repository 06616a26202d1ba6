"""Reads a chat that was held elsewhere, and mends it so that every provider takes it.

Providers demand that a person speaks first, that call ids are unique, and that each call is
followed at once by its one result.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from kvist.core.entries import AnyEntry, ChatHistory
from kvist.core.messages import Message, ToolUse
from kvist.core.state import AgentStack, State
from kvist.engine.effects import with_call_ids
from kvist.errors import KvistError, unknown
from kvist.files import File, from_base64, with_references
from kvist.values import Json, as_text, to_json

_OPENING = Message("user", "[The conversation starts here.]")
_NO_RESULT = "No result of this call was recorded, so its outcome is unknown."
_ROLES = "user", "assistant", "tool", "function", "system", "developer"
_TEXTS = "text", "input_text", "output_text"
_FILES = "image", "document", "image_url", "input_audio", "file", "input_image", "input_file"
# Reasoning is signed for the request that it answered, and is refused in any other.
_REASONING = "thinking", "redacted_thinking", "reasoning"


def history_entry(agent: str, messages: object) -> ChatHistory:
    if not isinstance(messages, Sequence) or isinstance(messages, str | bytes):
        raise KvistError(f"messages= takes a list of messages, not {type(messages).__name__}")
    chat = _Chat()
    for index, given in enumerate(messages):
        try:
            for message in _read(_plain(given), is_leading=not chat.rounds):
                chat.add(message)
        except KvistError as error:
            raise KvistError(f"messages[{index}]: {error}") from None
    return ChatHistory(stack=agent, agent=agent, messages=tuple(chat.messages()))


def loading(state: State, entry: ChatHistory) -> list[AnyEntry]:
    """The same history again changes nothing, so that an app may give it with each request."""
    had = _conversation(state, entry.agent)
    if tuple(had[: len(entry.messages)]) == entry.messages:
        return []
    if had:
        raise KvistError(f"agent {entry.agent!r} already has a conversation in this session")
    if state.open_turn:
        raise KvistError("the session has an unfinished turn: resume or cancel it first")
    return [entry]


def could_be_loaded(state: State, entry: ChatHistory) -> bool:
    """For an imported entry: whether `loading` would have given it here."""
    is_free = not (state.open_turn or _conversation(state, entry.agent))
    mended = history_entry(entry.agent, entry.messages)
    return is_free and (entry.stack, entry.messages) == (mended.stack, mended.messages)


def _conversation(state: State, agent: str) -> Sequence[Message]:
    stack = state.stacks.get(agent)
    return stack.conversation.messages if isinstance(stack, AgentStack) else []


@dataclass
class _Round:
    """A person's message, or a model's with the results of its calls, by position."""

    message: Message
    results: dict[int, Message] = field(default_factory=dict)


class _Chat:
    def __init__(self) -> None:
        self.rounds: list[_Round] = []
        self._askers: dict[str, _Round] = {}  # by call id: some servers repeat theirs in each reply

    def add(self, message: Message) -> None:
        if message.role == "tool":
            return self._add_result(message)
        if not (message.text.strip() or message.calls):
            return None
        last = self.rounds[-1] if self.rounds else None
        if last and last.message.role == message.role == "assistant" and not last.results:
            text = "\n\n".join(filter(None, [last.message.text, message.text]))
            last.message = Message("assistant", text, last.message.calls + message.calls)
        else:
            self.rounds.append(_Round(message))
        self._askers |= {call.id: self.rounds[-1] for call in message.calls}
        return None

    def _add_result(self, result: Message) -> None:
        if not (asker := self._askers.get(result.call_id)):
            raise KvistError(f"no call before this result has its id, {result.call_id[:80]!r}")
        for slot, call in enumerate(asker.message.calls):
            if call.id == result.call_id and slot not in asker.results:
                asker.results[slot] = result
                return
        raise KvistError(f"the call {result.call_id[:80]!r} already has a result")

    def messages(self) -> Iterator[Message]:
        if self.rounds and self.rounds[0].message.role != "user":
            yield _OPENING
        used: set[str] = set()
        for number, one in enumerate(self.rounds):
            calls = with_call_ids(one.message.calls, used, number)
            calls = tuple(
                c if type(c.arguments) is dict else replace(c, arguments={}) for c in calls
            )
            used.update(call.id for call in calls)
            yield replace(one.message, calls=calls)
            for slot, call in enumerate(calls):
                result = one.results.get(slot) or Message("tool", _NO_RESULT, is_error=True)
                yield replace(result, call_id=call.id, tool=call.name)


def _plain(given: object) -> dict[str, Json]:
    """A `Message` in the form of Anthropic's. An object of either SDK is a Pydantic model."""
    if isinstance(given, Message):
        if not all(isinstance(call, ToolUse) for call in given.calls or ()):
            raise KvistError("a Message's calls are ToolUse objects")
        uses = [msgspec.structs.asdict(call) for call in given.calls or ()]
        given = {
            "role": given.role,
            "content": _with_files(given),
            "tool_calls": [use | {"function": use} for use in uses],
            "tool_call_id": given.call_id,
            "is_error": given.is_error,
        }
    fields = to_json(given, "the message")
    if not isinstance(fields, dict):
        raise KvistError(f"a message is a Message or a dict, not {type(given).__name__}")
    return fields


def _with_files(message: Message) -> str:
    files = message.files or ()
    if not (isinstance(files, list | tuple) and all(isinstance(one, File) for one in files)):
        raise KvistError("a Message's files are File objects")
    for unbound in (one for one in files if one._source is None):
        unbound.read()  # which says why it has no bytes
    return with_references(as_text(message.text or ""), files) if files else message.text


def _read(fields: dict[str, Json], is_leading: bool) -> Iterator[Message]:
    role, kind, content = fields.get("role"), fields.get("type"), fields.get("content")
    if role is None:  # an item of OpenAI's Responses API
        if kind == "function_call":
            yield Message("assistant", calls=(_use(fields, fields.get("call_id"), "arguments"),))
        elif kind == "function_call_output":
            yield _result(fields.get("call_id"), fields.get("output"))
        elif kind not in _REASONING:
            raise KvistError("it has no role" + (f", and {_unsupported(kind)}" if kind else ""))
    elif role in ("system", "developer"):
        if not is_leading:
            raise KvistError(
                f"a {role} message cannot stand inside a conversation: leave it out, and put its "
                "text in the agent's instructions"
            )
    elif role in ("tool", "function"):
        id = fields.get("tool_call_id" if role == "tool" else "name")
        yield _result(id, content, fields.get("is_error"))
    elif role == "assistant":
        yield _reply(fields)
    elif role == "user":
        if fields.get("tool_calls") or "content" not in fields:
            raise KvistError("a user's message has a content, and no tool calls")
        results, rest = _split(content, "tool_result")
        yield from (
            _result(r.get("tool_use_id"), r.get("content"), r.get("is_error")) for r in results
        )
        yield Message("user", _text(rest))
    else:
        raise KvistError(unknown("role", as_text(role)[:80], _ROLES))


def _reply(fields: dict[str, Json]) -> Message:
    if fields.keys().isdisjoint(("content", "tool_calls", "function_call", "refusal")):
        raise KvistError("an assistant's message has a content or tool calls")
    uses, rest = _split(fields.get("content") or fields.get("refusal"), "tool_use")
    calls = [_use(use, use.get("id"), "input") for use in uses]
    for call in _objects(fields.get("tool_calls") or [], "tool_calls"):
        calls.append(_use(call.get("function"), call.get("id"), "arguments"))
    if isinstance(old := fields.get("function_call"), dict):  # its result goes by the name
        calls.append(_use(old, old.get("name"), "arguments"))
    return Message("assistant", _text(rest), tuple(calls))


def _use(call: Json, id: Json, arguments: str) -> ToolUse:
    if not (isinstance(call, dict) and isinstance(call.get("name"), str)):
        raise KvistError("one of its tool calls names no function")
    return ToolUse(call["name"], call.get(arguments), as_text(id or ""))


def _result(id: Json, content: Json, is_error: Json = False) -> Message:
    """An app may have kept what its tool returned, and not the text that was made of it."""
    kinds = (*_TEXTS, "image", "image_url", "input_image", "input_file", "document")
    has_parts = isinstance(content, list) and any(
        isinstance(part, dict) and part.get("type") in kinds for part in content
    )
    text = _text(content) if has_parts else "" if content is None else as_text(content)
    return Message("tool", text, call_id=as_text(id or ""), is_error=bool(is_error))


def _split(content: Json, kind: str) -> tuple[list[dict[str, Json]], list[dict[str, Json]]]:
    """The parts of this kind, and the others."""
    if isinstance(content, str | None):
        return [], [{"type": "text", "text": content or ""}]
    parts = _objects(content, "content")
    return [p for p in parts if p.get("type") == kind], [p for p in parts if p.get("type") != kind]


def _objects(value: Json, name: str) -> list[dict[str, Any]]:
    if not (isinstance(value, list) and all(isinstance(part, dict) for part in value)):
        raise KvistError(f"its {name} is {'text or ' * (name == 'content')}a list of objects")
    return value


def _text(parts: Json) -> str:
    texts = []
    for part in _objects(parts, "content"):
        if (kind := part.get("type")) in (*_TEXTS, "refusal"):
            if not isinstance(text := part.get("refusal" if kind == "refusal" else "text"), str):
                raise KvistError(f"a part of the type {kind!r} has no text")
            texts.append(text)
        elif kind in _FILES:
            texts.append(with_references("", [_file(part)]))
        elif kind not in _REASONING:
            raise KvistError(_unsupported(kind))
    return "\n\n".join(filter(None, texts))


def _file(part: dict[str, Any]) -> File:
    """A URL or a provider's id is never fetched."""
    inner = part.get("source") or part.get(part["type"]) or part.get("image_url")
    fields = part | (inner if isinstance(inner, dict) else {"url": inner})
    name, data = (
        fields.get("filename") or fields.get("title"),
        fields.get("data") or fields.get("file_data"),
    )
    media_type = fields.get("media_type") or (fields.get("format") and f"audio/{fields['format']}")
    if fields["type"] == "text" and isinstance(data, str):  # a plain document of Anthropic's
        return File(data.encode(), "text/plain", name=name)
    if isinstance(url := data or fields.get("url"), str) and url.startswith("data:"):
        head, _, data = url.removeprefix("data:").partition(",")
        media_type = head.partition(";")[0]
    if not isinstance(data, str):
        raise KvistError(
            f"a part of the type {part['type']!r} cannot be loaded without its bytes: give them "
            "in base64, or leave it out"
        )
    return from_base64(data, media_type, name, f"a part of the type {part['type']!r}")


def _unsupported(kind: Json) -> str:
    return f"a part of the type {as_text(kind)[:80]!r} cannot be loaded: leave it out, or give text"
