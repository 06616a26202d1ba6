"""A reply from the Responses API, whole or in events."""

from typing import Any, Literal

import msgspec

from kvist.core.messages import Reply, ToolUse, Usage
from kvist.errors import OracleError
from kvist.oracles.hosted.failures import ended_early, failure

_Fields = dict[str, Any]

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_IN_THE_REPLY = ("content", "call_id", "name", "arguments")


class ResponsesReader:
    """Deltas are only shown. The reply is read from finished items, as an unstreamed one is."""

    def __init__(self) -> None:
        self.cache_writes = 0
        self._response: _Fields = {}
        self._done: list[_Fields] = []

    def whole(self, response: Any) -> None:
        self._response = response
        if response.get("error") or response["status"] == "failed":
            raise _failure(response.get("error"))

    def event(self, event: Any) -> str:
        match event["type"]:
            case "response.output_text.delta" | "response.refusal.delta":
                return msgspec.convert(event["delta"], str)
            case "response.output_item.done":
                self._done.append(event)
            case "error":
                raise _failure(event)
            case kind if kind in _LAST_EVENTS:
                self.whole({"status": kind.removeprefix("response.")} | event["response"])
        return ""

    def reply(self) -> Reply:
        items = self._items()
        stop = self._stop(items)
        messages = [item for item in items if item["type"] == "message"]
        calls = [item for item in items if item["type"] == "function_call"]
        # Commentary is no part of an answer, but beside calls it is all that the model says.
        answers = [message for message in messages if message.get("phase") != "commentary"]
        shown = answers if answers and not calls else messages
        has_more = any(_is_special(item) for item in items)
        return Reply(
            text="".join(map(_text, shown)),
            calls=tuple(map(_use, calls)) if stop == "complete" else (),
            usage=self._usage(),
            stop=stop,
            extras={"layout": _layout(items, shown)} if has_more and stop == "complete" else None,
            model=str(self._response.get("model") or ""),
        )

    def _items(self) -> list[_Fields]:
        """Some servers leave the output, or its encrypted part, out of the last event."""
        listed: list[_Fields] = self._response.get("output") or []
        done = sorted(self._done, key=lambda event: event.get("output_index", 0))
        return [event["item"] for event in done] if len(done) >= len(listed) else listed

    def _stop(self, items: list[_Fields]) -> Literal["complete", "cut_off", "refused"]:
        status = self._response.get("status")
        if status == "cancelled":
            raise OracleError("the server cancelled the reply", "outage")
        if status not in ("completed", "incomplete"):
            raise ended_early()
        reason = (self._response.get("incomplete_details") or {}).get("reason")
        parts = (part for item in items for part in item.get("content") or ())
        if reason == "content_filter" or any(part["type"] == "refusal" for part in parts):
            return "refused"
        statuses = {status, *(item.get("status") for item in items)}
        return "cut_off" if "incomplete" in statuses else "complete"

    def _usage(self) -> Usage:
        usage = self._response.get("usage") or {}
        counts = usage | (usage.get("input_tokens_details") or {})
        names = "input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens"
        sent, written, cached, self.cache_writes = (max(int(counts.get(n) or 0), 0) for n in names)
        return Usage(0, sent, written, cached)


def _failure(error: Any) -> OracleError:
    reported = failure(error)
    code = str(error.get("code")) if isinstance(error, dict) else ""
    is_final = "policy" in code or code == "data_residency_mismatch"
    return OracleError(str(reported), "rejected") if is_final else reported


def _text(message: _Fields) -> str:
    return "".join(part.get("text") or part.get("refusal") or "" for part in message["content"])


def _use(item: _Fields) -> ToolUse:
    name = msgspec.convert(item["name"], str)
    return ToolUse(name, item.get("arguments") or {}, str(item.get("call_id") or ""))


def _is_special(item: _Fields) -> bool:
    return item["type"] not in ("message", "function_call") or bool(item.get("phase"))


def _layout(items: list[_Fields], shown: list[_Fields]) -> list[_Fields]:
    """The items in order, less what the reply itself holds. A text leaves its `length` behind."""
    layout = []
    for item in items:
        rest = {name: value for name, value in item.items() if name not in _IN_THE_REPLY}
        if item["type"] == "function_call":
            layout.append(rest)
        elif item in shown:
            layout.append(rest | {"length": len(_text(item))})
        elif item.get("encrypted_content") or item.get("content"):
            layout.append(item)  # a bare id would be refused, since the server has stored nothing
    return layout
