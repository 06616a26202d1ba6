"""What a user may set for a hosted model."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kvist.values import Json


@dataclass(frozen=True)
class Settings:
    """The keywords of `Model`. The address and the key may hold secrets, so neither is shown."""

    price: Mapping[str, float] | None = None
    base_url: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    context_window: int | None = None
    max_tokens: int | None = None
    options: Mapping[str, Json] = field(default_factory=dict)
