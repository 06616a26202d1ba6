"""The steps of a call that are the same for every hosted API."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import aclosing
from dataclasses import replace as replace_field
from functools import partial
from typing import Any, ClassVar, Protocol, TypeVar

from msgspec.structs import replace

from kvist.core.messages import Message, Reply, Request, Usage
from kvist.errors import OracleError
from kvist.oracles.hosted.encodings import Encodings, encode_body
from kvist.oracles.hosted.exchange import exchange, not_the_protocol
from kvist.oracles.hosted.prices import listed_cost, own_cost
from kvist.oracles.hosted.providers import Endpoint, Provider, locate
from kvist.oracles.hosted.settings import Settings
from kvist.oracles.hosted.tool_names import with_own_names
from kvist.text import printable
from kvist.threads import in_thread

_T = TypeVar("_T")

_LONGEST_MESSAGE = 400


class Reader(Protocol):
    """Builds one reply from plain JSON.

    It raises `failures.failure(event)` for an error and `failures.ended_early()` without a stop
    reason. It need not check shapes: a KeyError, a TypeError or the like counts as an outage.
    """

    cache_writes: int  # how many of the input tokens were written to the provider's cache

    def event(self, event: Any, /) -> str:
        """Take in one event of a stream, and give the text that it adds to the answer."""

    def whole(self, response: Any, /) -> None:
        """Take in a response that was not streamed."""

    def reply(self) -> Reply:
        """The reply, unpriced, with the provider's tool names and with `extras` not yet keyed."""


class HostedOracle(ABC):
    """A subclass converts to and from its API. All else happens here."""

    provider: ClassVar[Provider]
    path: ClassVar[str]

    def __init__(self, model: str, settings: Settings | None = None) -> None:
        self.model, self.settings = model, settings or Settings()
        self.name = f"{self.provider.prefix}:{model}"
        self.context_window = self.settings.context_window
        self._encodings: dict[str, Encodings] = {}

    @abstractmethod
    def encode(self, message: Message) -> bytes:
        """A message as JSON, which is cached. Its `extras` are this API's own, or None.

        Tool names go through `tool_names.wire_name`.
        """

    @abstractmethod
    def body(self, request: Request, encoded: list[bytes]) -> dict[str, Any]:
        """The request's fields, `stream` included. An `Array` holds encoded messages."""

    @abstractmethod
    def reader(self) -> Reader: ...

    async def reply(self, request: Request) -> Reply:
        endpoint = locate(self.provider, self.settings)
        reader = self.reader()
        try:
            reply = await self._ask(request, endpoint, reader)
        except OracleError as error:
            raise self._presentable(error, endpoint) from None
        dollars = await self._cost(reply.usage, reader.cache_writes, endpoint)
        return replace(
            reply,
            calls=with_own_names(reply.calls, request.tools),
            usage=replace(reply.usage, calls=1, dollars=dollars),
            extras={endpoint.extras_key: reply.extras} if reply.extras else None,
            model="" if reply.model == self.model else reply.model,
        )

    async def _ask(self, request: Request, endpoint: Endpoint, reader: Reader) -> Reply:
        body = self._full_body(request, endpoint)
        parts = exchange(endpoint, self.path, encode_body(body), bool(body.get("stream")))
        was_whole = False
        async with aclosing(parts):
            async for data, was_whole in parts:
                take = reader.whole if was_whole else reader.event
                if (text := _reading(endpoint, take, data)) and request.on_text:
                    request.on_text(text)
        reply = _reading(endpoint, reader.reply)
        if was_whole and reply.text and request.on_text:
            request.on_text(reply.text)
        return reply

    def _full_body(self, request: Request, endpoint: Endpoint) -> dict[str, Any]:
        key = endpoint.extras_key
        if key not in self._encodings:
            self._encodings[key] = Encodings(partial(_encode_for, self.encode, key))
        request = replace_field(request, max_tokens=request.max_tokens or self.settings.max_tokens)
        body = self.body(request, self._encodings[key].of(request.messages))
        return _merged(body, self.settings.options)

    async def _cost(self, usage: Usage, cache_writes: int, endpoint: Endpoint) -> float | None:
        if self.provider.free and not self.settings.price:
            return 0.0
        if not usage.tokens:
            return None
        if self.settings.price:
            return own_cost(self.settings.price, usage, cache_writes)
        return await in_thread(listed_cost, endpoint, self.model, usage, cache_writes)

    def _presentable(self, error: OracleError, endpoint: Endpoint) -> OracleError:
        """The error as one short line that names the model and holds no secret."""
        line = printable(" ".join(endpoint.redact(str(error)).split()))
        if len(line) > _LONGEST_MESSAGE:
            line = line[:_LONGEST_MESSAGE] + "..."
        return OracleError(f"{self.name}: {line}", error.kind, error.retry_after)


def _encode_for(encode: Callable[[Message], bytes], key: str, message: Message) -> bytes:
    if message.extras:
        own = message.extras.get(key)
        message = replace(message, extras=own if isinstance(own, dict) else None)
    return encode(message)


def _reading(endpoint: Endpoint, read: Callable[..., _T], *data: object) -> _T:
    try:
        return read(*data)
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError):
        raise not_the_protocol(endpoint) from None


def _merged(body: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """`body` with the user's options over it. Objects are merged, and None removes a field."""
    merged = dict(body)
    for name, value in options.items():
        if value is None:
            merged.pop(name, None)
        elif isinstance(value, dict) and isinstance(merged.get(name), dict):
            merged[name] = _merged(merged[name], value)
        else:
            merged[name] = value
    return merged
