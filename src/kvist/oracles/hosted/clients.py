"""SDK clients. Connections belong to an event loop, so each loop has its own, and closes them."""

import asyncio
import importlib
import os
import threading
import weakref
from collections.abc import AsyncGenerator
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from kvist.errors import missing_extra
from kvist.oracles.hosted.providers import OLLAMA, Endpoint
from kvist.threads import in_thread


class Connection(NamedTuple):
    sdk: Any
    client: Any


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
            for connection in self.connections.values():
                await connection.client.close()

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
        return Connection(sdk, sdk.AsyncAnthropic(**options, open_telemetry=False))
    if provider is OLLAMA:
        options["default_headers"] = _without_openai_account(sdk, endpoint)
    return Connection(sdk, sdk.AsyncOpenAI(**options))


def _without_openai_account(sdk: Any, endpoint: Endpoint) -> dict[str, object]:
    """Headers that undo those which the SDK takes from the OPENAI_ variables."""
    custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
    names = ["OpenAI-Organization", "OpenAI-Project", *(line.split(":")[0] for line in custom)]
    omitted = {name.strip(): sdk.Omit() for name in names if name.strip()}
    return omitted | {"Authorization": f"Bearer {endpoint.key or 'none'}"}
