"""One request through the SDK, and what comes back."""

import json
from collections.abc import AsyncGenerator
from typing import Any, NamedTuple

from kvist.errors import OracleError, describe
from kvist.oracles.hosted.clients import connect
from kvist.oracles.hosted.failures import failure
from kvist.oracles.hosted.providers import Endpoint


class Received(NamedTuple):
    """An event of a stream, or else a whole response."""

    data: Any
    whole: bool


async def exchange(
    endpoint: Endpoint, path: str, body: bytes, streaming: bool
) -> AsyncGenerator[Received, None]:
    """Post ready bytes, which spares the SDK a walk through every message of the conversation."""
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
                    yield Received(event, whole=False)
            else:
                yield Received(json.loads(await stream.response.aread()), whole=True)
    except sdk.APIStatusError as error:
        raise _refusal(endpoint, error) from None
    except (sdk.APITimeoutError, httpx2.TimeoutException):
        raise OracleError(f"{endpoint.host} did not answer in time", "outage") from None
    except (sdk.APIConnectionError, httpx2.HTTPError, OSError) as error:
        cause = describe(error.__cause__ or error)
        raise OracleError(f"the connection to {endpoint.host} failed ({cause})", "outage") from None
    except sdk.APIError as error:
        raise failure(error.body or error.message) from None
    except (ValueError, RecursionError):
        raise not_the_protocol(endpoint) from None


def not_the_protocol(endpoint: Endpoint) -> OracleError:
    hint = f"check {endpoint.provider.url_variable}"
    return OracleError(f"{endpoint.host} sent something that is not a reply ({hint})", "outage")


def _refusal(endpoint: Endpoint, error: Any) -> OracleError:
    refusal = failure(error.body, error.status_code, error.response.headers)
    if error.status_code == 401:
        return OracleError(f"the key was refused (check {endpoint.key_source}): {refusal}")
    if error.status_code == 404:
        return OracleError(f"no such model or route at {endpoint.host}: {refusal}")
    return refusal
