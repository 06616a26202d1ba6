"""Models by name."""

import os
from collections.abc import Callable
from typing import NamedTuple

from kvist.errors import KvistError, nearest
from kvist.oracles.local.oracle import LocalOracle
from kvist.oracles.protocol import Oracle


class _Provider(NamedTuple):
    build: Callable[[str | None], Oracle]  # from what follows the colon, if there is one
    forms: str


_PROVIDERS = {
    "local": _Provider(
        LocalOracle, "local, local:OWNER/REPO, local:OWNER/REPO/FILE.gguf, local:PATH"
    ),
}


def default_model() -> str:
    """The name of the model to use when none is given."""
    return os.environ.get("KVIST_MODEL", "").strip() or "local"


def oracle_named(name: str) -> Oracle:
    """The oracle for `name`, at once: nothing is fetched or loaded before its first reply."""
    prefix, colon, model = (part.strip() for part in name.partition(":"))
    provider = _PROVIDERS.get(prefix.lower())
    if provider and (model or not colon):
        return provider.build(model or None)
    close = None if provider else nearest(prefix, _PROVIDERS)
    hint = f"did you mean {close + colon + model!r}? The" if close else "the"
    forms = ", ".join(provider.forms for provider in _PROVIDERS.values())
    raise KvistError(f"unknown model {name!r}; {hint} forms are {forms}")
