"""What every framework is given: one tool, one model's script, and one check of the outcome.

Each `on_*.py` is run as `python on_NAME.py FUNCTION ARGUMENTS`, and prints its figures as JSON.
"""

import base64
import hashlib
import json
import resource
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

Figures = dict[str, float]

ANSWER = "done"
WARM_UP_ROUNDS = 4
CROWD_ROUNDS = 5
CROWD_MODEL_SECONDS = 0.05
REQUESTS = 15


def fetch(page: int) -> str:
    """The text of a page."""
    return base64.b64encode(hashlib.shake_128(b"%d" % page).digest(768)).decode()


def prompt(rounds: int, agent: int = 0) -> str:
    """Each agent reads pages of its own."""
    return f"pages {agent * rounds} {rounds}"


def next_page(prompt: str, messages: int) -> int | None:
    """The page that the model asks for, or None when it is time to answer.

    It goes by the length of the conversation, so a model that is handed less goes wrong.
    """
    first, rounds = map(int, prompt.split()[1:])
    done = messages // 2
    return first + done if done < rounds else None


def check(results: Iterable[object], rounds: int, agent: int = 0) -> None:
    expected = [fetch(agent * rounds + done) for done in range(rounds)]
    assert list(results) == expected, f"these are not the results of {rounds} rounds"


@contextmanager
def timed(
    figures: Figures, name: str, per: float = 1, clock: Callable[[], float] = time.perf_counter
) -> Iterator[None]:
    """Set `figures[name]` to the milliseconds that the block took, divided by `per`."""
    began = clock()
    yield
    figures[name] = (clock() - began) * 1000 / per


def disk_mb(store: str) -> float:
    path = Path(store)
    return sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*")) / 1e6


def peak_mb() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def main(*workloads: Callable[..., Figures]) -> None:
    """Each workload first runs small, on a store of its own, so that no import is timed."""
    workload = {function.__name__: function for function in workloads}[sys.argv[1]]
    place, size, *setup = json.loads(sys.argv[2])
    small = place if place.startswith("http:") else str(Path(place).with_name("warm-up.db"))
    workload(small, WARM_UP_ROUNDS, *setup)
    print(json.dumps(workload(place, size, *setup)))
