"""Semantic search: the embedding model, and ranking by cosine similarity.

The model is downloaded once for each user, and loaded once for each process. Artifacts are embedded
by the first search that covers them, so saving never waits for the model.
"""

import functools
import importlib.util
import logging
import os
import re
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from kvist.cache import user_cache
from kvist.errors import KvistError, StoreError, describe
from kvist.stores.artifacts.backend import Backend, Selection
from kvist.values import storable_text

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

MIN_COSINE = 0.3  # the cosine below which two texts count as unrelated
MAX_TEXT = 2000  # characters of one text: about as much as the model reads
EMBED_PER_SEARCH = 200_000  # characters that one search embeds; the rest waits for the next

_LETTER = re.compile(r"[^\W\d_]")
_LATIN = re.compile("[A-Za-z\u00c0-\u024f\u1e00-\u1eff]")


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


def scores(
    backend: Backend, selection: Selection, query: str, limit: int, also: Collection[int]
) -> dict[int, float]:
    """Cosines by artifact number: the `limit` nearest above `MIN_COSINE`, and those in `also`."""
    query = storable_text(query[:MAX_TEXT])
    if not _is_latin(query) or not (embed := embedder()):
        return {}
    import numpy as np

    vectors = {n: v for n, v in _vectors(backend, selection, embed).items() if len(v) == DIMENSIONS}
    matrix = np.frombuffer(b"".join([*embed([query]), *vectors.values()]), np.int8)
    rows = matrix.reshape(-1, DIMENSIONS).astype(np.float32)
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(min=1)
    cosines = rows[1:] @ rows[0] / (lengths[1:] * lengths[0])
    numbers = np.fromiter(vectors, np.int64)
    nearest = np.argsort(cosines, kind="stable")[-limit:]
    chosen = np.isin(numbers, list(also)) & (cosines > 0)
    chosen[nearest] |= cosines[nearest] >= MIN_COSINE
    return dict(zip(numbers[chosen].tolist(), cosines[chosen].tolist(), strict=True))


def _is_latin(text: str) -> bool:
    """Whether most letters are Latin. The model finds all other texts similar to each other."""
    return 2 * len(_LATIN.findall(text)) > len(_LETTER.findall(text))


def _vectors(backend: Backend, selection: Selection, embed: Embed) -> dict[int, bytes]:
    """The vectors of the selected artifacts, after embedding some that have none yet."""

    def read() -> tuple[Sequence[tuple[int, bytes | None]], dict[int, str]]:
        rows = backend.run_raw(
            "SELECT number, vector FROM artifacts LEFT JOIN artifact_vectors ON artifact = number"
            f" WHERE {selection.condition} AND NOT superseded ORDER BY number DESC"
        )
        return rows, _texts(backend, [number for number, vector in rows if vector is None])

    rows, texts = backend.transact(read, write=False)
    # Texts of like length go together, as a batch is padded to its longest.
    readable = sorted((n for n in texts if _is_latin(texts[n])), key=lambda n: len(texts[n]))
    fresh = dict.fromkeys(texts, b"")
    fresh.update(zip(readable, embed([texts[number] for number in readable]), strict=True))
    if fresh:
        # A store that is read-only or full can still be searched.
        with suppress(StoreError):
            backend.transact(lambda: backend.save_vectors(fresh), write=True)
    return {number: vector for number, vector in rows if vector} | fresh


def _texts(backend: Backend, numbers: list[int]) -> dict[int, str]:
    texts: dict[int, str] = {}
    room = EMBED_PER_SEARCH
    for number in numbers:
        [(title, content)] = backend.run(
            "SELECT title, content FROM artifacts WHERE number = ?", number
        )
        texts[number] = f"{title}\n{content}".strip()[:MAX_TEXT]
        if (room := room - len(texts[number])) <= 0:
            break
    return texts
