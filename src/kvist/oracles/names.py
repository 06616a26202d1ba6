"""Models by name."""

import os
from importlib import import_module

from kvist.errors import KvistError, nearest
from kvist.oracles.protocol import Oracle, Settings

_LOCAL_FORMS = "local, local:OWNER/REPO, local:OWNER/REPO/FILE.gguf, local:PATH"
_HOSTED = {
    "anthropic": ("anthropic", "AnthropicOracle"),
    "openai": ("responses", "ResponsesOracle"),
    "openai-chat": ("chat", "ChatOracle"),
    "ollama": ("chat", "OllamaOracle"),
}


def default_model() -> str:
    """The name of the model to use when none is given."""
    return os.environ.get("KVIST_MODEL", "").strip() or "local"


def oracle_named(name: str, settings: Settings | None = None) -> Oracle:
    """The oracle for `name`, at once: nothing is fetched or loaded before its first reply."""
    written, colon, model = (part.strip() for part in name.partition(":"))
    prefix = written.lower()
    if prefix == "local" and (model or not colon):
        if settings and settings != Settings():
            raise KvistError(f"{name!r} takes no settings: they are for hosted models")
        from kvist.oracles.local.oracle import LocalOracle

        return LocalOracle(model or None)
    if prefix in _HOSTED and model:
        module, oracle = _HOSTED[prefix]
        hosted: Oracle = getattr(import_module(f"kvist.oracles.hosted.{module}"), oracle)(
            model, settings
        )
        return hosted
    prefixes = ["local", *_HOSTED]
    close = None if prefix in prefixes else nearest(prefix, prefixes)
    hint = f"did you mean {close + colon + model!r}? The" if close else "the"
    forms = ", ".join([_LOCAL_FORMS, *(f"{prefix}:MODEL" for prefix in _HOSTED)])
    raise KvistError(f"unknown model {name!r}; {hint} forms are {forms}")
