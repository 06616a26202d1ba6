"""Which model plain `local` means."""

import contextlib
import os

from kvist.oracles.local.cache import cache_folder, gguf_file, is_cached
from kvist.oracles.local.progress import announce
from kvist.oracles.local.sources import HubModel

PREFERRED = HubModel("unsloth/Qwen3-4B-Instruct-2507-GGUF", "Qwen3-4B-Instruct-2507-Q4_K_M.gguf")
FALLBACK = HubModel("HuggingFaceTB/SmolLM2-1.7B-Instruct")


def choose() -> HubModel:
    """The preferred model, or the fallback if that cannot be had. Either is then in the cache."""
    if is_cached(PREFERRED):
        return PREFERRED
    settled = cache_folder() / "use-fallback"
    if os.path.exists(settled) and is_cached(FALLBACK):
        return FALLBACK

    from kvist.oracles.local import hub

    announce(f"Setting up the local model in {cache_folder()}")
    try:
        gguf_file(PREFERRED)
        chosen = PREFERRED
    except hub.HubUnreachableError:
        if not is_cached(FALLBACK):
            raise
        announce(f"The hub is out of reach, so the local model is {FALLBACK} for now")
        return FALLBACK
    except hub.HubRefusedError:
        announce(f"The hub does not offer {PREFERRED.repo} here")
        gguf_file(chosen := FALLBACK)
        # A network that refuses everything, as before a login, says nothing about either model.
        with contextlib.suppress(hub.HubRefusedError, hub.HubUnreachableError, OSError):
            hub.list_files(FALLBACK.repo)
            settled.write_text(f"Delete this file to try {PREFERRED.repo} again.\n")
    announce(f"The local model is {chosen}")
    return chosen
