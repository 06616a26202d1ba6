"""What the index for searching sessions costs: `python benchmarks/session_search.py`.

Needs Postgres's programs. The method and the figures are in docs/figures/session-search.md.
"""

import itertools
import random
import sqlite3
import statistics
import string
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from many_sessions import routes_of
from monitoring import monitor_started
from services import postgres_server

from kvist import Agent, Environment, ToolUse
from kvist.stores.protocol import SessionRecord
from kvist.stores.search.scan import WordScan
from kvist.testing import FunctionOracle

SESSIONS, ROUNDS, RESULT_WORDS = 400, 10, 100
TRIALS, TRIAL_SECONDS = 2, 2.5

chance = random.Random(1)
WORDS = ["".join(chance.choices(string.ascii_lowercase, k=3 + n % 7)) for n in range(20_000)]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
QUERIES = {
    "an order number": "A-1042",
    "the commonest word": WORDS[0],
    "a phrase of the two commonest": f'"{WORDS[0]} {WORDS[1]}"',
    "one letter": "e",
}


def fetch(order: str) -> str:
    return " ".join(chance.choices(WORDS, cum_weights=ZIPF, k=RESULT_WORDS))


def working(request):
    if len(request.messages) > 2 * (ROUNDS - 1):
        return "Done."
    return ToolUse("fetch", {"order": request.messages[0].text})


def environment(store=None):
    return Environment([Agent("clerk", model=FunctionOracle(working), tools=[fetch])], store=store)


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def fill(store):
    """Sessions are run in memory and copied, which is quicker."""
    with environment() as env:
        for number in range(SESSIONS):
            env.session(id := f"ticket-{number}").call("clerk", f"A-{1000 + number}")
            store.create(SessionRecord(id, summary=env.store.find(id).summary), env.store.read(id))


def round_seconds(*envs):
    """The mean for each. They take turns, so that they meet the same load."""
    began, times = time.perf_counter(), []
    while time.perf_counter() < began + TRIAL_SECONDS:
        times.append([timed(partial(env.session().call, "clerk", "B-1")) for env in envs])
    return [statistics.mean(own) / ROUNDS for own in zip(*times, strict=True)]


def show(name, value, base, unit, scale):
    print(f"  {name:<52}{value * scale:>9.2f} {unit}{value / base:>9.3f}")


def measure(place, bare_place, size):
    with environment(place) as env, environment(bare_place) as bare:
        fill(env.store)
        logs = size()
        reading = timed(WordScan(env.store).catch_up)
        indexing = timed(env.store.word_index.catch_up)
        show("Disk: the logs", logs, logs, "MB", 1e-6)
        show("Disk: the index", size() - logs, logs, "MB", 1e-6)
        show("Reading all logs, as a search with no index does", reading, reading, "ms", 1e3)
        show("Indexing all logs", indexing, reading, "ms", 1e3)
        search = partial(routes_of(env), "sessions", quick=1)
        for name, query in QUERIES.items():
            took = statistics.median(timed(partial(search, q=query)) for _ in range(5))
            show(f"Searching for {name}", took, reading, "ms", 1e3)

        trials = []
        for _ in range(TRIALS):
            with monitor_started("--store", place):
                beside = round_seconds(env)
            trials.append(round_seconds(bare, env) + beside)
        without, alone, watched = map(statistics.mean, zip(*trials, strict=True))
        show("A round, in a store that was never indexed", without, without, "ms", 1e3)
        show("A round, in the indexed store", alone, without, "ms", 1e3)
        show("A round, with a monitor indexing beside it", watched, without, "ms", 1e3)


def sqlite_size(path):
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        [(size,)] = db.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
    return size


def postgres_size(server, url):
    return server.run(url, "SELECT pg_database_size(current_database())")[0][0]


def main():
    with tempfile.TemporaryDirectory() as folder:
        print("SQLite")
        path = Path(folder, "store.db")
        measure(path, Path(folder, "bare.db"), partial(sqlite_size, path))
    with postgres_server(fsync=True) as server:
        print("Postgres")
        url = server.new_database()
        empty = postgres_size(server, url)
        measure(url, server.new_database(), lambda: postgres_size(server, url) - empty)


if __name__ == "__main__":
    main()
