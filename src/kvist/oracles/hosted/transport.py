"""Sends a request through a provider's SDK, and keeps the SDK's clients.

A client's connections belong to the event loop that opened them. So each loop has its own clients,
and closes them when it ends.
"""

import asyncio
import importlib
import json
import os
import threading
import weakref
from collections.abc import AsyncGenerator
from typing import Any
from urllib.parse import parse_qsl

from kvist.errors import OracleError, describe, missing_extra
from kvist.oracles.hosted.failures import failure
from kvist.oracles.hosted.providers import OLLAMA, Endpoint
from kvist.threads import in_thread

Connection = tuple[Any, Any]  # the SDK's module, and a client made from it


async def post(
    endpoint: Endpoint, path: str, body: bytes, streaming: bool
) -> AsyncGenerator[tuple[Any, bool], None]:
    """Yield `(event, False)` for each event of a stream, or else `(response, True)` once.

    The body is already encoded, which spares the SDK a walk through every message.
    """
    sdk, client = await connect(endpoint)
    import httpx2

    try:
        stream = await client.post(
            path,
            content=body,
            cast_to=object,
            stream=True,
            stream_cls=sdk.AsyncStream[object],
            options={"headers": {"Content-Type": "application/json"}},
        )
        async with stream:
            # Some servers stream, or do not, whatever they were asked.
            kind = stream.response.headers.get("content-type", "").lower()
            if "event-stream" in kind or (streaming and "json" not in kind and "html" not in kind):
                async for event in stream:
                    yield event, False
            else:
                yield json.loads(await stream.response.aread()), True
    except sdk.APIStatusError as error:
        raise _status_error(endpoint, error) from None
    except (sdk.APITimeoutError, httpx2.TimeoutException):
        raise OracleError(f"{endpoint.host} did not answer in time", "outage") from None
    except (sdk.APIConnectionError, httpx2.HTTPError, OSError) as error:
        cause = describe(error.__cause__ or error)
        raise OracleError(f"the connection to {endpoint.host} failed ({cause})", "outage") from None
    except sdk.APIError as error:
        raise failure(error.body or error.message) from None
    except (ValueError, RecursionError):
        raise malformed_reply(endpoint) from None


def malformed_reply(endpoint: Endpoint) -> OracleError:
    hint = f"check {endpoint.provider.url_variable}"
    return OracleError(f"{endpoint.host} sent something that is not a reply ({hint})", "outage")


def _status_error(endpoint: Endpoint, error: Any) -> OracleError:
    refusal = failure(error.body, error.status_code, error.response.headers)
    if error.status_code == 401:
        return OracleError(f"the key was refused (check {endpoint.key_source}): {refusal}")
    if error.status_code == 404:
        return OracleError(f"no such model or route at {endpoint.host}: {refusal}")
    return refusal


class _Pool:
    """One loop's connections."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.connections: dict[Endpoint, Connection] = {}
        self.opening = asyncio.Lock()
        # A loop has no hook for its end, but `asyncio.run` closes the generators that it started.
        self.lifetime = self._live(loop)
        self.at_exit = weakref.finalize(threading.current_thread(), self._end, loop, os.getpid())

    async def _live(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None, None]:
        try:
            yield
        finally:
            _forget(loop)
            for _, client in self.connections.values():
                await client.close()

    def _end(self, loop: asyncio.AbstractEventLoop, owner: int) -> None:
        if owner == os.getpid() and not loop.is_closed() and not loop.is_running():
            loop.run_until_complete(self.lifetime.aclose())


_pools: dict[asyncio.AbstractEventLoop, _Pool] = {}


async def connect(endpoint: Endpoint) -> Connection:
    """The running loop's client for `endpoint`, made on first use."""
    loop = asyncio.get_running_loop()
    if not (pool := _pools.get(loop)):
        for closed in [other for other in list(_pools) if other.is_closed()]:
            _forget(closed)
        pool = _pools[loop] = _Pool(loop)
        await anext(pool.lifetime)
    if endpoint not in pool.connections:
        async with pool.opening:
            if endpoint not in pool.connections:
                pool.connections[endpoint] = await in_thread(_open, endpoint)
    return pool.connections[endpoint]


def _forget(loop: asyncio.AbstractEventLoop) -> None:
    if pool := _pools.pop(loop, None):
        pool.at_exit.detach()


def _open(endpoint: Endpoint) -> Connection:
    provider = endpoint.provider
    try:
        sdk = importlib.import_module(provider.sdk)
    except ImportError:
        raise missing_extra(provider.sdk, f"a model named {provider.prefix}:...") from None
    url, _, query = endpoint.url.partition("?")  # the SDK would put the route after the query
    options = {
        "base_url": url,
        "default_query": dict(parse_qsl(query)),
        "api_key": endpoint.key or "none",  # without one, the SDK looks for a key of its own
        "max_retries": 0,
        # The SDK's own pool, when collected, would close itself on whichever loop is running.
        "http_client": sdk.DefaultAsyncHttpxClient(),
    }
    if provider.sdk == "anthropic":
        return sdk, sdk.AsyncAnthropic(**options, open_telemetry=False)
    if provider is OLLAMA:
        options["default_headers"] = _without_openai_account(sdk, endpoint)
    return sdk, sdk.AsyncOpenAI(**options)


def _without_openai_account(sdk: Any, endpoint: Endpoint) -> dict[str, object]:
    """Headers that undo those which the SDK takes from the OPENAI_ variables."""
    custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
    names = ["OpenAI-Organization", "OpenAI-Project", *(line.split(":")[0] for line in custom)]
    omitted = {name.strip(): sdk.Omit() for name in names if name.strip()}
    return omitted | {"Authorization": f"Bearer {endpoint.key or 'none'}"}
