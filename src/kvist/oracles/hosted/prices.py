"""What a call cost."""

from collections.abc import Mapping
from contextlib import suppress

from kvist.core.messages import Usage
from kvist.oracles.hosted.providers import Endpoint


def custom_cost(price: Mapping[str, float], usage: Usage, cache_writes: int) -> float:
    """Dollars at the user's prices, which are for a million tokens."""
    fresh = max(usage.input_tokens - usage.cached_tokens - cache_writes, 0)
    return (
        fresh * price["input"]
        + usage.cached_tokens * price.get("cache_read", price["input"])
        + cache_writes * price.get("cache_write", price["input"])
        + usage.output_tokens * price["output"]
    ) / 1e6


def listed_cost(endpoint: Endpoint, model: str, usage: Usage, cache_writes: int) -> float | None:
    """Dollars by genai-prices' bundled list, or None. The first call loads it, which blocks."""
    try:
        import genai_prices
    except ImportError:
        return None
    # A host with no list of its own is taken for a proxy of the provider.
    for url in endpoint.url, endpoint.provider.default_url:
        with suppress(LookupError, ValueError):
            tokens = genai_prices.Usage(
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cache_read_tokens=usage.cached_tokens,
                cache_write_tokens=cache_writes,
            )
            return float(genai_prices.calc_price(tokens, model, provider_api_url=url).total_price)
    return None
