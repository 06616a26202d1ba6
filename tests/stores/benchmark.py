"""Prints what a round costs the SQLite store, beside bare SQLite. Takes a folder to work in."""

import sqlite3
import statistics
import sys
import tempfile
import time
from pathlib import Path

from kvist.stores.protocol import Append, SessionRecord
from kvist.stores.sqlite import SqliteStore

ROUNDS, ENTRY = 2000, b"x" * 375

with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as folder:
    bare = sqlite3.connect(Path(folder, "bare.db"), isolation_level=None)
    bare.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
        "CREATE TABLE log (key INTEGER PRIMARY KEY, body)"
    )
    store = SqliteStore(Path(folder, "store.db"))
    store.create(SessionRecord("s"))
    epoch = store.acquire("s", 600)
    bare_times, store_times = [], []
    for first in range(0, 4 * ROUNDS, 4):  # in turns, so that both meet the same load
        start = time.perf_counter()
        for _ in range(2):
            bare.execute("INSERT INTO log (body) VALUES (?)", [ENTRY * 2])
        middle = time.perf_counter()
        for after in first, first + 2:
            store.read("s", after)
            store.commit([Append("s", epoch, after, [ENTRY, ENTRY])])
        store_times.append(time.perf_counter() - middle)
        bare_times.append(middle - start)
    bare.close()
    store.close()
    ours, theirs = statistics.median(store_times), statistics.median(bare_times)
    print(f"median round: {ours * 1e6:.0f} µs, bare {theirs * 1e6:.0f} µs, {ours / theirs:.2f}x")
    print(f"disk: {store.path.stat().st_size / ROUNDS:.0f} bytes a round of {4 * len(ENTRY)}")
