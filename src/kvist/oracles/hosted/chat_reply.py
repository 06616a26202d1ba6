"""A reply from the Chat Completions API, whole or in chunks."""

import json
from typing import Any, Literal

import msgspec

from kvist.core.messages import Reply, ToolUse, Usage
from kvist.oracles.hosted.failures import ended_early, failure

_Fields = dict[str, Any]

# Any other reason counts as cut off: only a reply that is known to be whole may be acted on.
_STOPS: dict[str, Literal["complete", "refused"]] = {
    "stop": "complete",
    "tool_calls": "complete",
    "function_call": "complete",
    "eos": "complete",
    "eos_token": "complete",
    "end_turn": "complete",
    "stop_sequence": "complete",
    "content_filter": "refused",
}
_FAILED = ("error", "abort", "insufficient_system_resource")
# Servers repeat these in every chunk. All other text arrives in pieces.
_LABELS = ("role", "id", "type", "format", "channel")
_NOT_SENT_BACK = ("role", "content", "refusal", "annotations", "index")


class _Pieces(list[str]):
    """A text that is still arriving."""


class ChatReader:
    """A whole response is read as a stream of one chunk, so both give the same reply."""

    def __init__(self) -> None:
        self.cache_writes = 0
        self._message: _Fields = {}
        self._calls: list[_Fields] = []
        self._open: dict[int | None, _Fields] = {}
        self._usage = Usage()
        self._finish = self._model = ""

    def whole(self, response: Any) -> None:
        self._note(response)
        choice = response["choices"][0]
        message = choice["message"]
        calls = [call | {"index": i} for i, call in enumerate(message.get("tool_calls") or ())]
        self._add(choice, message | {"tool_calls": calls})

    def event(self, chunk: Any) -> str:
        self._note(chunk)
        choices = chunk.get("choices") or ()
        return "".join(self._add(c, c.get("delta") or {}) for c in choices if not c.get("index"))

    def reply(self) -> Reply:
        if not self._finish:
            raise ended_early()
        message = _settled(self._message)
        calls = [_settled(call) for call in sorted(self._calls, key=self._rank())]
        refusal = message.get("refusal")
        extras = {"message": _without(message, *_NOT_SENT_BACK), "calls": list(map(_kept, calls))}
        return Reply(
            text=message.get("content", "") + (refusal or ""),
            calls=tuple(map(_use, calls)),
            usage=self._usage,
            stop="refused" if refusal else _STOPS.get(self._finish, "cut_off"),
            extras=dict(extras) if extras["message"] or any(extras["calls"]) else None,
            model=self._model,
        )

    def _note(self, response: _Fields) -> None:
        if response.get("error"):
            raise failure(response)
        self._model = str(response.get("model") or self._model)
        if usage := response.get("usage"):
            details = usage.get("prompt_tokens_details") or {}
            self.cache_writes = _count(details, "cache_write_tokens")
            self._usage = Usage(
                input_tokens=_count(usage, "prompt_tokens"),
                output_tokens=_count(usage, "completion_tokens"),
                cached_tokens=_count(details, "cached_tokens"),
            )

    def _add(self, choice: _Fields, delta: _Fields) -> str:
        self._finish = (choice.get("finish_reason") or self._finish).lower()
        if choice.get("error") or self._finish in _FAILED:
            raise failure(choice.get("error") or f"it stopped with {self._finish!r}")
        text = _text(delta.get("content"))
        _merge(self._message, _without(delta, "tool_calls", "function_call") | {"content": text})
        for fragment in delta.get("tool_calls") or ():
            self._add_to_call(fragment)
        if function := delta.get("function_call"):
            self._add_to_call({"function": function})
        return text + _text(delta.get("refusal"))

    def _add_to_call(self, fragment: _Fields) -> None:
        index = fragment.get("index")
        function = dict(fragment.get("function") or {})
        if not isinstance(function.get("arguments"), str | None):
            function["arguments"] = json.dumps(function["arguments"], ensure_ascii=False)
        call = self._open.get(index)
        if call is None or _starts_another(call, fragment.get("id"), function):
            call = self._open[index] = {"index": index, "function": {}}
            self._calls.append(call)
        if function.get("name") == "".join(call["function"].get("name", ())):
            del function["name"]
        _merge(call, fragment | {"function": function})

    def _rank(self) -> Any:
        """Calls go by their indices where those tell them apart, and else as they came."""
        numbered = len(self._open) == len(self._calls) and None not in self._open
        return lambda call: call["index"] if numbered else 0


def _starts_another(call: _Fields, id: str | None, function: _Fields) -> bool:
    """Some servers give all calls one index, or none, and some give them no ids either."""
    if not (function.get("name") and "name" in call["function"]):
        return False
    if id and call.get("id") and id != call["id"]:
        return True
    try:
        json.loads("".join(call["function"].get("arguments", ())))
    except ValueError:
        return False
    return bool(function.get("arguments")) or [function["name"]] != call["function"]["name"]


def _merge(fields: _Fields, more: _Fields) -> None:
    for name, value in more.items():
        known = fields.get(name)
        if value is None or (value == "" and name in (*_LABELS, "name")):
            continue
        if isinstance(value, str) and name not in _LABELS:
            if not isinstance(known, _Pieces):
                known = fields[name] = _Pieces()
            if "signature" not in name or known != [value]:
                known.append(value)
        elif isinstance(value, dict) and isinstance(known, dict | None):
            _merge(fields.setdefault(name, {}), value)
        elif isinstance(value, list) and type(known) is list:
            known.extend(value)
        else:
            fields[name] = list(value) if isinstance(value, list) else value


def _settled(value: Any) -> Any:
    if isinstance(value, _Pieces):
        # A server may cut between the two halves of an escaped character.
        return "".join(value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {name: _settled(item) for name, item in value.items()}
    return value


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    if not isinstance(content, str | None):
        raise TypeError("content is not text")
    return content or ""


def _use(call: _Fields) -> ToolUse:
    function = call["function"]
    name = msgspec.convert(function.get("name", ""), str)
    return ToolUse(name, function.get("arguments") or {}, str(call.get("id", "")))


def _kept(call: _Fields) -> _Fields:
    """The fields of a call that the API does not define."""
    function = _without(call["function"], "name", "arguments")
    kept = _without(call, "index", "id", "type", "function")
    return kept | {"function": function} if function else kept


def _without(fields: _Fields, *names: str) -> _Fields:
    return {name: value for name, value in fields.items() if name not in names}


def _count(usage: _Fields, name: str) -> int:
    return max(int(usage.get(name) or 0), 0)
