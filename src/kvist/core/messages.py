"""What a model is sent, and what it sends back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from kvist.values import Json


class Record(msgspec.Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True, gc=False):
    """Frozen data that is stored, and shown, without its defaults.

    It holds only JSON, so it is in no cycle, and the collector need not look at a long log.
    """


class Usage(Record, frozen=True):
    """What model calls took. `input_tokens` includes the cached ones; unknown cost is None."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    dollars: float | None = None

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        unpriced = self.dollars is None and other.dollars is None
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            None if unpriced else (self.dollars or 0) + (other.dollars or 0),
        )


class ToolUse(Record, frozen=True, tag_field="do", tag="tool"):
    """A call of a tool. A model's `arguments` may be its raw JSON text, which the engine reads."""

    name: str
    arguments: Json = {}
    id: str = ""


class ToolSpec(Record, frozen=True):
    """A tool as a model sees it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: dict[str, Json]


class Message(Record, frozen=True):
    """One message. Those of role `tool` follow their calls at once, one each, in call order.

    In `calls`, ids are unique and arguments are objects. `extras` is what the reply carried.
    """

    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: tuple[ToolUse, ...] = ()
    call_id: str = ""
    tool: str = ""
    is_error: bool = False
    extras: dict[str, Json] | None = None


@dataclass(frozen=True)
class Request:
    """All that a model is given for one reply.

    `output` is the JSON Schema that a final text must fit. An oracle that can stream passes each
    piece of text to `on_text`, on the event loop, as it arrives.
    """

    instructions: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    output: dict[str, Json] | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    on_text: Callable[[str], None] | None = field(default=None, compare=False, repr=False)


class Reply(Record, frozen=True):
    """A model's reply. Only when `stop` is `complete` is its text an answer, or are its calls run.

    `paused` asks to be sent back so that the model can go on. `extras` holds whatever must return
    to the provider unchanged, such as signed reasoning, under a key that only that oracle reads.
    `model` is the model that really answered, where its name alone does not say.
    """

    text: str = ""
    calls: tuple[ToolUse, ...] = ()
    usage: Usage = Usage()
    stop: Literal["complete", "cut_off", "refused", "paused"] = "complete"
    extras: dict[str, Json] | None = None
    model: str = ""
