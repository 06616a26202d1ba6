"""The steps of a call that are the same for every hosted API.

Find the endpoint, encode the request, post it, feed the response to a `Reader`, and price the
reply. Every error leaves through `_sanitized`, because a server may echo the key.
"""

from collections.abc import Callable, Mapping
from contextlib import aclosing
from dataclasses import replace as replace_field
from functools import partial
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from msgspec.structs import replace

from kvist.core.messages import Message, Reply, Request, Usage
from kvist.errors import OracleError
from kvist.oracles.hosted.encoding import EncodingCache, encode_body, with_real_names
from kvist.oracles.hosted.prices import custom_cost, listed_cost
from kvist.oracles.hosted.providers import Endpoint, Provider, resolve_endpoint
from kvist.oracles.hosted.transport import malformed_reply, post
from kvist.oracles.protocol import Settings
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
        """The reply so far. `HostedOracle` adds the price, real tool names and `extras`' key."""


class Api(NamedTuple):
    """How to speak one HTTP API.

    Attributes:
        path: The route to post to.
        encode: Turns one message into JSON, which is cached. The message's `extras` are this
            API's own, or None. Tool names must go through `wire_name`.
        body: Takes the model's name, the request and the encoded messages, and returns the
            request's fields, `stream` included.
        reader: Makes the `Reader` for one reply.
    """

    path: str
    encode: Callable[[Message], bytes]
    body: Callable[[str, Request, list[bytes]], dict[str, Any]]
    reader: Callable[[], Reader]


class HostedOracle:
    """An oracle for a hosted model. A subclass sets `provider` and `api`."""

    provider: ClassVar[Provider]
    api: ClassVar[Api]

    def __init__(self, model: str, settings: Settings | None = None) -> None:
        self.model, self.settings = model, settings or Settings()
        self.name = f"{self.provider.prefix}:{model}"
        self.context_window = self.settings.context_window
        self._encodings: dict[str, EncodingCache] = {}

    async def reply(self, request: Request) -> Reply:
        endpoint = resolve_endpoint(self.provider, self.settings)
        reader = self.api.reader()
        try:
            reply = await self._ask(request, endpoint, reader)
        except OracleError as error:
            raise self._sanitized(error, endpoint) from None
        dollars = await self._cost(reply.usage, reader.cache_writes, endpoint)
        return replace(
            reply,
            calls=with_real_names(reply.calls, request.tools),
            usage=replace(reply.usage, calls=1, dollars=dollars),
            extras={endpoint.extras_key: reply.extras} if reply.extras else None,
            model="" if reply.model == self.model else reply.model,
        )

    async def _ask(self, request: Request, endpoint: Endpoint, reader: Reader) -> Reply:
        body = self._full_body(request, endpoint)
        parts = post(endpoint, self.api.path, encode_body(body), bool(body.get("stream")))
        was_whole = False
        async with aclosing(parts):
            async for data, was_whole in parts:
                take = reader.whole if was_whole else reader.event
                if (text := _parsing(endpoint, take, data)) and request.on_text:
                    request.on_text(text)
        reply = _parsing(endpoint, reader.reply)
        if was_whole and reply.text and request.on_text:
            request.on_text(reply.text)
        return reply

    def _full_body(self, request: Request, endpoint: Endpoint) -> dict[str, Any]:
        key = endpoint.extras_key
        if key not in self._encodings:
            self._encodings[key] = EncodingCache(partial(_encode_for, self.api.encode, key))
        request = replace_field(request, max_tokens=request.max_tokens or self.settings.max_tokens)
        body = self.api.body(self.model, request, self._encodings[key].of(request.messages))
        return _merged(body, self.settings.options)

    async def _cost(self, usage: Usage, cache_writes: int, endpoint: Endpoint) -> float | None:
        if self.provider.free and not self.settings.price:
            return 0.0
        if not usage.tokens:
            return None
        if self.settings.price:
            return custom_cost(self.settings.price, usage, cache_writes)
        return await in_thread(listed_cost, endpoint, self.model, usage, cache_writes)

    def _sanitized(self, error: OracleError, endpoint: Endpoint) -> OracleError:
        """The error as one short line that names the model and holds no secret."""
        line = printable(" ".join(endpoint.redact(str(error)).split()))
        if len(line) > _LONGEST_MESSAGE:
            line = line[:_LONGEST_MESSAGE] + "..."
        return OracleError(f"{self.name}: {line}", error.kind, error.retry_after)


def _encode_for(encode: Callable[[Message], bytes], key: str, message: Message) -> bytes:
    """Encode a message with only the `extras` that came from this API at this host."""
    if message.extras:
        own = message.extras.get(key)
        message = replace(message, extras=own if isinstance(own, dict) else None)
    return encode(message)


def _parsing(endpoint: Endpoint, read: Callable[..., _T], *data: object) -> _T:
    """Call a reader. If the JSON has the wrong shape, that is the server's outage."""
    try:
        return read(*data)
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError):
        raise malformed_reply(endpoint) from None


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
