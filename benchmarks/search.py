"""What memory search finds, and how its time grows: `python benchmarks/search.py [FOLDER]`.

Needs the extra `embeddings`. The method and the figures are in docs/figures/search.md.
With an empty database in POSTGRES_URL, it measures recall there too.
"""

import itertools
import os
import random
import re
import statistics
import sys
import tempfile
import time
import tomllib
from collections import Counter
from contextlib import closing
from pathlib import Path

from kvist.stores.artifacts.embeddings import embedder
from kvist.stores.artifacts.protocol import Artifact
from kvist.stores.memory import MemoryStore
from kvist.stores.sqlite import SqliteStore

SET = tomllib.loads(Path(__file__).with_name("search_set.toml").read_text("utf-8"))
SIZES = 10_000, 100_000
ROUNDS = 3


def by_substring(query):
    """The baseline: how often the query's words occur, inside other words too."""
    words = re.findall(r"\w+", query.lower())
    counts = {id: sum(map(text.lower().count, words)) for id, text in SET["insights"].items()}
    return sorted(filter(counts.get, counts), key=counts.get, reverse=True)[:5]


def recall(memory):
    for id, text in SET["insights"].items():
        memory.save(Artifact(id=id, scope="s", kind="insight", content=text))

    def by_store(query):
        return [hit.artifact.id for hit in memory.search("s", query, 5)]

    for name, search in ("substring", by_substring), ("full text", by_store), ("hybrid", by_store):
        os.environ["KVIST_EMBEDDINGS"] = "on" if name == "hybrid" else "off"
        if name == "hybrid" and not embedder():
            sys.exit("hybrid search needs the extra 'embeddings' and its model")
        cells = [
            f"{group} {sum(id in search(query) for query, id in labels.items())}/{len(labels)}"
            for group, labels in SET["queries"].items()
        ]
        empty = sum(not search(query) for query in SET["unrelated"])
        print(
            f"{name:10}", *cells, f"unrelated left empty {empty}/{len(SET['unrelated'])}", sep="  "
        )


def filled(path, size, vocabulary):
    """A store of texts whose words follow Zipf's law."""
    chance = random.Random(size)
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))
    store = SqliteStore(path)
    for number in range(size):
        text = " ".join(chance.choices(vocabulary, cum_weights=weights, k=chance.randint(10, 40)))
        store.artifacts().save(Artifact(id=str(number), scope="s", kind="insight", content=text))
    return store


def seconds(store, query):
    start = time.process_time()
    store.artifacts().search("s", query, 5)
    return time.process_time() - start


def growth(folder):
    os.environ["KVIST_EMBEDDINGS"] = "off"
    real = Counter(re.findall(r"\w+", " ".join(SET["insights"].values()).lower()))
    vocabulary = [word for word, _ in real.most_common()] + [f"w{n}" for n in range(50_000)]
    groups = {
        "rare words": [f"w{n} w{n + 1}" for n in range(5000, 5020)],
        "labelled queries": [query for labels in SET["queries"].values() for query in labels],
        "common words": [f"What about {' '.join(vocabulary[n : n + 8])}?" for n in range(0, 80, 4)],
        "filler alone": ["the", "what is it", "to be or not to be", "is that on the"],
    }
    small, large = (filled(folder / f"{size}.db", size, vocabulary) for size in SIZES)
    with closing(small), closing(large):
        for name, queries in groups.items():
            pairs = [
                [min(seconds(store, query) for _ in range(ROUNDS)) for store in (small, large)]
                for query in queries
            ]
            few, many = (1000 * statistics.mean(column) for column in zip(*pairs, strict=True))
            worst = max(later / earlier for earlier, later in pairs)
            print(f"{name:17} {few:.1f} ms  {many:.1f} ms  x{many / few:.1f}  worst x{worst:.1f}")


if __name__ == "__main__":
    recall(MemoryStore().artifacts())
    if url := os.environ.get("POSTGRES_URL"):
        from kvist.stores.postgres.store import PostgresStore

        print("On Postgres:")
        with closing(PostgresStore(url)) as postgres:
            recall(postgres.artifacts())
    # Each save is synced, so a folder in memory fills the stores much sooner.
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as folder:
        growth(Path(folder))
