"""Ranking by meaning. A search embeds what has no vector yet, so saving never waits for a model."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress

from kvist.errors import StoreError
from kvist.stores.artifacts.embeddings import DIMENSIONS, Embed, embedder
from kvist.stores.artifacts.medium import Medium, Within
from kvist.values import storable_text

FLOOR = 0.3  # the cosine below which two texts count as unrelated
MOST_EMBEDDED = 2000  # characters of one text: about as much as the model reads
CATCH_UP = 200_000  # characters that one search embeds; the rest waits for the next

_LETTER = re.compile(r"[^\W\d_]")
_LATIN = re.compile("[A-Za-z\u00c0-\u024f\u1e00-\u1eff]")


def scores(
    medium: Medium, within: Within, query: str, limit: int, also: Collection[int]
) -> dict[int, float]:
    """Cosines by number: of the `limit` nearest above the floor, and of those in `also`."""
    query = storable_text(query[:MOST_EMBEDDED])
    if not _readable(query) or not (embed := embedder()):
        return {}
    import numpy as np

    vectors = {n: v for n, v in _vectors(medium, within, embed).items() if len(v) == DIMENSIONS}
    matrix = np.frombuffer(b"".join([*embed([query]), *vectors.values()]), np.int8)
    rows = matrix.reshape(-1, DIMENSIONS).astype(np.float32)
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(min=1)
    cosines = rows[1:] @ rows[0] / (lengths[1:] * lengths[0])
    numbers = np.fromiter(vectors, np.int64)
    nearest = np.argsort(cosines, kind="stable")[-limit:]
    chosen = np.isin(numbers, list(also)) & (cosines > 0)
    chosen[nearest] |= cosines[nearest] >= FLOOR
    return dict(zip(numbers[chosen].tolist(), cosines[chosen].tolist(), strict=True))


def _readable(text: str) -> bool:
    """To the model, any two texts in another script are alike, and so are any two without words."""
    return 2 * len(_LATIN.findall(text)) > len(_LETTER.findall(text))


def _vectors(medium: Medium, within: Within, embed: Embed) -> dict[int, bytes]:
    def read() -> tuple[Sequence[tuple[int, bytes | None]], dict[int, str]]:
        rows = medium.run_raw(
            "SELECT number, vector FROM artifacts LEFT JOIN artifact_vectors ON artifact = number"
            f" WHERE {within.condition} AND NOT superseded ORDER BY number DESC"
        )
        return rows, _texts(medium, [number for number, vector in rows if vector is None])

    rows, texts = medium.transact(read, write=False)
    # Texts of like length go together, as a batch is padded to its longest.
    readable = sorted((n for n in texts if _readable(texts[n])), key=lambda n: len(texts[n]))
    fresh = dict.fromkeys(texts, b"")
    fresh.update(zip(readable, embed([texts[number] for number in readable]), strict=True))
    if fresh:
        # A store that is read-only or full can still be searched.
        with suppress(StoreError):
            medium.transact(lambda: medium.keep_vectors(fresh), write=True)
    return {number: vector for number, vector in rows if vector} | fresh


def _texts(medium: Medium, numbers: list[int]) -> dict[int, str]:
    texts: dict[int, str] = {}
    room = CATCH_UP
    for number in numbers:
        [(title, content)] = medium.run(
            "SELECT title, content FROM artifacts WHERE number = ?", number
        )
        texts[number] = f"{title}\n{content}".strip()[:MOST_EMBEDDED]
        if (room := room - len(texts[number])) <= 0:
            break
    return texts
