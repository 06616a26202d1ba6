"""A body as JSON. Each message is encoded once, and copied once for each request."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import msgspec

from kvist.core.messages import Message

_MAX_BYTES = 32 << 20
_ENTRY_BYTES = 300


class Encodings:
    """Remembers `encode(message)` by the message's identity, and starts afresh when it is full."""

    def __init__(self, encode: Callable[[Message], bytes], max_bytes: int = _MAX_BYTES) -> None:
        self._encode, self._max_bytes = encode, max_bytes
        self._known: dict[int, tuple[bytes, Message]] = {}  # holding a message keeps its id its own
        self._bytes = 0

    def of(self, messages: Iterable[Message]) -> list[bytes]:
        find = self._known.get
        return [(find(id(message)) or self._add(message))[0] for message in messages]

    def _add(self, message: Message) -> tuple[bytes, Message]:
        entry = self._encode(message), message
        self._known[id(message)] = entry
        self._bytes += len(entry[0]) + _ENTRY_BYTES
        if self._bytes > self._max_bytes:
            self._known.clear()
            self._bytes = 0
        return entry


class Array(NamedTuple):
    """A field of a body. A part is one JSON value, several with commas between, or empty."""

    parts: list[bytes]


def encode_body(body: Mapping[str, object]) -> bytes:
    """In one join: in a long conversation, each further copy costs as much as sending it."""
    fields: list[bytes] = []
    for name, value in body.items():
        key = msgspec.json.encode(name) + b":"
        if isinstance(value, Array):
            fields += _enclosed(key + b"[", value.parts, b"]")
        else:
            fields.append(key + msgspec.json.encode(value))
    return b",".join(_enclosed(b"{", fields, b"}"))


def _enclosed(opening: bytes, parts: list[bytes], closing: bytes) -> list[bytes]:
    parts = list(filter(None, parts)) or [b""]
    parts[0] = opening + parts[0]
    parts[-1] += closing
    return parts
