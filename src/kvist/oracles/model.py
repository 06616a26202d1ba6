"""A model by name, with the user's own prices and settings."""

import math
from collections.abc import Mapping

from kvist.core.messages import Reply, Request
from kvist.errors import KvistError, unknown
from kvist.oracles.hosted.settings import Settings
from kvist.oracles.names import oracle_named
from kvist.values import Json, to_json

_PRICES = ("input", "output", "cache_read", "cache_write")


class Model:
    """A hosted model with settings, for wherever a model's name is taken.

    `price` is in dollars for a million tokens, as in `{"input": 3, "output": 15}`; `cache_read` and
    `cache_write` cost as much as `input` unless given. `options` are added to every request.
    """

    def __init__(
        self,
        name: str,
        *,
        price: Mapping[str, float] | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        context_window: int | None = None,
        max_tokens: int | None = None,
        options: Mapping[str, object] | None = None,
    ) -> None:
        for keyword, text in {"name": name or 0, "base_url": base_url, "api_key": api_key}.items():
            if not isinstance(text, str | None):
                raise KvistError(f"Model's {keyword} must be text, and not empty")
        for keyword, count in {"context_window": context_window, "max_tokens": max_tokens}.items():
            if count is not None and (type(count) is not int or count < 1):
                raise KvistError(f"Model's {keyword} is a whole number above 0, not {count!r}")
        settings = Settings(
            _checked_price(price), base_url, api_key, context_window, max_tokens, _checked(options)
        )
        self._oracle = oracle_named(name, settings)
        self._is_plain = settings == Settings()
        self.name: str = getattr(self._oracle, "name", name)

    @property
    def context_window(self) -> int | None:
        return getattr(self._oracle, "context_window", None)

    async def reply(self, request: Request) -> Reply:
        return await self._oracle.reply(request)

    def __repr__(self) -> str:
        return f"Model({self.name!r})"


def _checked_price(price: Mapping[str, float] | None) -> dict[str, float] | None:
    if price is None:
        return None
    for kind, dollars in price.items() if isinstance(price, Mapping) else ():
        if kind not in _PRICES:
            raise KvistError(f"Model's price: {unknown('key', str(kind), _PRICES)}")
        if not isinstance(dollars, int | float) or not 0 <= dollars < math.inf:
            raise KvistError(f"Model's price for {kind} is a number from 0 up, not {dollars!r}")
    if not isinstance(price, Mapping) or not {"input", "output"} <= price.keys():
        example = '{"input": 3, "output": 15}'
        raise KvistError(f"Model's price is dollars for a million tokens, as in {example}")
    return dict(price)


def _checked(options: Mapping[str, object] | None) -> dict[str, Json]:
    fields = to_json({} if options is None else options, "Model's options")
    if not isinstance(fields, dict):
        raise KvistError("Model's options are a dict of request fields")
    return fields
