"""The folder in which downloaded models are kept."""

import os
from pathlib import Path


def user_cache() -> Path:
    import platformdirs

    chosen = os.environ.get("KVIST_CACHE") or platformdirs.user_cache_dir("kvist", appauthor=False)
    return Path(chosen).expanduser().absolute()
