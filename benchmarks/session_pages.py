"""What the first page of each list and search costs as a store grows.

    python benchmarks/session_pages.py [sqlite | postgres] [--sizes SMALL LARGE]

Needs Postgres's programs. The method and the figures are in docs/figures/session-lists.md.
"""

import argparse
import sys
import tempfile
import timeit
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from many_sessions import first_pages, grow
from services import postgres_server

from kvist import Environment

TRIALS = 5


def measure(title, places, sizes):
    for place, size in zip(places, sizes, strict=True):
        grow(place, size)
    print(f"{title:<42}{sizes[0]:>11,}{sizes[1]:>12,}  Ratio")
    with ExitStack() as stack:
        small, large = (
            first_pages(stack.enter_context(Environment(store=place)), place) for place in places
        )
        for name in small:  # the stores take turns, so that they meet the same load
            trials = [
                [timeit.timeit(pages[name], number=1) * 1000 for pages in (small, large)]
                for _ in range(TRIALS)
            ]
            few, many = map(min, zip(*trials, strict=True))
            print(f"  {name:<40}{few:>8.1f} ms{many:>9.1f} ms{many / few:>7.1f}", flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("store", nargs="?", choices=["sqlite", "postgres"])
    parser.add_argument("--sizes", nargs=2, type=int, default=[10_000, 1_000_000])
    options = parser.parse_args()
    if options.store != "postgres":
        with tempfile.TemporaryDirectory() as folder:
            measure("SQLite", [f"{folder}/small.db", f"{folder}/large.db"], options.sizes)
    if options.store != "sqlite":
        with postgres_server() as server:
            measure("Postgres", [server.new_database(), server.new_database()], options.sizes)


if __name__ == "__main__":
    main()
