"""Messages as JSON, encoded once however often they are sent."""

from collections.abc import Callable, Iterable

import msgspec

from kvist.core.conversation import Message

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


def array(parts: Iterable[bytes]) -> msgspec.Raw:
    """A JSON array to put in a body. A part is one value, several with commas between, or empty."""
    return msgspec.Raw(b"[%b]" % b",".join(filter(None, parts)))
