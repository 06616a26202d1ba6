"""A reply from the Messages API, whole or in events."""

from collections import defaultdict
from contextlib import suppress
from typing import Any, Literal

import msgspec

from kvist.core.messages import Reply, ToolUse, Usage
from kvist.errors import OracleError
from kvist.oracles.hosted.failures import ended_early, failure

_Fields = dict[str, Any]

# Any other reason counts as cut off: only a reply that is known to be whole may be acted on.
_STOPS: dict[str, Literal["complete", "refused", "paused"]] = {
    "end_turn": "complete",
    "stop_sequence": "complete",
    "tool_use": "complete",
    "pause_turn": "paused",
    "refusal": "refused",
}
# For each kind of delta, the field of the block that it extends, and the field that it comes in.
_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("signature", "signature"),
    "input_json_delta": ("input", "partial_json"),
}


class MessagesReader:
    """Unlike the SDK's stream helper, it never mends arguments that were cut short."""

    def __init__(self) -> None:
        self.cache_writes = 0
        self._message: _Fields = {}
        self._counts: _Fields = {}
        self._blocks: dict[int, _Fields] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)

    def whole(self, response: Any) -> None:
        if response.get("error"):
            raise failure(response)
        self._note(response, response.get("usage"))
        self._blocks = dict(enumerate(response["content"]))

    def event(self, event: Any) -> str:
        match event:
            case {"type": "message_start", "message": message}:
                self._note(message, message.get("usage"))
            case {"type": "content_block_start", "index": index, "content_block": block}:
                self._blocks[index] = block
                fields = "text", "thinking", "signature"
                return "".join(self._extend(index, field, block.get(field)) for field in fields)
            case {"type": "content_block_delta", "delta": delta} if delta["type"] in _DELTAS:
                field, source = _DELTAS[delta["type"]]
                return self._extend(event["index"], field, delta[source])
            case {"type": "message_delta", "delta": delta}:
                self._note(delta, event.get("usage"))
            case {"type": "error"}:
                raise failure(event)
        return ""

    def reply(self) -> Reply:
        stop = _stop(self._message.get("stop_reason"))
        for (index, field), pieces in self._pieces.items():
            self._blocks[index][field] = "".join(pieces)
        blocks = [b for b in self._blocks.values() if stop == "complete" or b["type"] != "tool_use"]
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        if stop == "refused":
            text = self._message.get("stop_details", {}).get("explanation") or text
        layout = [_placeholder(block) for block in blocks]
        has_more = stop in ("complete", "paused") and any(isinstance(p, dict) for p in layout)
        cached = self._count("cache_read_input_tokens")
        sent = self._count("input_tokens") + cached + self.cache_writes
        return Reply(
            text=text,
            calls=tuple(_use(block) for block in blocks if block["type"] == "tool_use"),
            usage=Usage(0, sent, self._count("output_tokens"), cached),
            stop=stop,
            extras={"layout": layout} if has_more else None,
            model=str(self._message.get("model", "")),
        )

    def _note(self, fields: _Fields, counts: _Fields | None) -> None:
        self._message |= {name: value for name, value in fields.items() if value}
        self._counts |= {name: n for name, n in (counts or {}).items() if n is not None}
        self.cache_writes = self._count("cache_creation_input_tokens")

    def _count(self, name: str) -> int:
        return max(int(self._counts.get(name, 0)), 0)

    def _extend(self, index: int, field: str, piece: str | None) -> str:
        """Add to a block, and give what that adds to the answer."""
        if not piece:
            return ""
        self._pieces[index, field].append(piece)
        return piece if field == "text" else ""


def _stop(reason: str | None) -> Literal["complete", "cut_off", "refused", "paused"]:
    if not reason:
        raise ended_early()
    if reason == "model_context_window_exceeded":
        raise OracleError("the reply ran past the end of the context window", "overflow")
    if reason == "schema_enforcement_failed":
        raise OracleError("the reply did not fit its schema, and was discarded", "outage")
    return _STOPS.get(reason, "cut_off")


def _use(block: _Fields) -> ToolUse:
    arguments = block.get("input")
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            value = msgspec.json.decode(arguments)
            # The engine would read a string a second time, and might find an object in it.
            arguments = arguments if isinstance(value, str) else value
    name = msgspec.convert(block["name"], str)
    return ToolUse(name, {} if arguments is None else arguments, str(block.get("id") or ""))


def _placeholder(block: _Fields) -> _Fields | int | None:
    """A block as `extras` keeps it: a text as its length, a call as null, and the rest whole."""
    if block["type"] == "text":
        return len(block["text"])
    return None if block["type"] == "tool_use" else block
