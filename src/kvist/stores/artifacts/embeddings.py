"""The model that turns text into vectors: fetched once for each user, loaded once for a process."""

import functools
import importlib.util
import logging
import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

from kvist.cache import user_cache
from kvist.errors import KvistError, describe

MODEL = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384
_WEIGHTS = "onnx/model.onnx"
_FILES = (
    _WEIGHTS,
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
)

# A vector is `DIMENSIONS` signed bytes, scaled to fill their range: only its direction counts.
Embed: TypeAlias = Callable[[Sequence[str]], list[bytes]]

_loading = threading.Lock()


def embedder() -> Embed | None:
    """None if embeddings are turned off, are not installed, or cannot be had."""
    setting = os.environ.get("KVIST_EMBEDDINGS", "").strip().lower()
    if setting in ("off", "0", "false", "no"):
        return None
    if setting not in ("", "on", "1", "true", "yes"):
        raise KvistError(f"KVIST_EMBEDDINGS is on or off, not {setting!r}")
    with _loading:
        return _embedder()


@functools.cache
def _embedder() -> Embed | None:
    if importlib.util.find_spec("fastembed") is None:
        return None
    try:
        return _load()
    except Exception as error:  # the hub, the tokenizer and the runtime share no class of error
        logging.getLogger("kvist").warning(
            "Memory is searched by words alone, as %s could not be loaded into %s (%s). "
            "KVIST_EMBEDDINGS=off skips the attempt.",
            *(MODEL, _folder(), describe(error).splitlines()[0]),
        )
        return None


def _load() -> Embed:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import numpy as np
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    folder = _folder()
    _download(folder)
    if all(known["model"] != MODEL for known in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(
            MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), DIMENSIONS, _WEIGHTS
        )
    model = TextEmbedding(MODEL, cache_dir=str(folder), specific_model_path=str(folder))

    def embed(texts: Sequence[str]) -> list[bytes]:
        return [
            np.rint(vector * 127 / np.abs(vector).max()).astype(np.int8).tobytes()
            for vector in model.embed(texts, batch_size=16)
        ]

    return embed


def _download(folder: Path) -> None:
    """fastembed's own download draws progress bars, logs, and sleeps 12 s before it gives up."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import tqdm

    class Silent(tqdm):
        def display(self, *_: object, **__: object) -> None:
            pass

    log = logging.getLogger("huggingface_hub")
    level = log.level
    log.setLevel(logging.CRITICAL)
    try:
        for name in _FILES:
            if not (folder / name).exists():
                hf_hub_download(MODEL, name, local_dir=folder, tqdm_class=Silent)
    finally:
        log.setLevel(level)


def _folder() -> Path:
    return user_cache() / "embeddings" / MODEL.replace("/", "--")
