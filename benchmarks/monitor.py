"""How fast the monitor opens a session, and shows a new entry: `python benchmarks/monitor.py`.

With `--repeats`, it times only the requests that follow a first one. Otherwise it also needs
Chromium on PATH. The method and the figures are in docs/figures/monitor.md.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from monitor_views import Views
from monitoring import chromium, monitor_started

from kvist import Agent, Budget, Environment, ToolUse
from kvist.testing import FunctionOracle

SIZES = 200, 20_000
OPENINGS, WRITES = 7, 20
REPEAT_SIZES = 2_000, 20_000  # the shorter one fills Flow's window too
REPEATS, STEPS = 15, 300
# Resolves in the frame after the one in which the selector first matches.
PAINTED = """selector => new Promise(resolve => {
  const look = () => requestAnimationFrame(
    document.querySelector(selector) ? () => resolve([performance.now(), Date.now()]) : look);
  look();
})"""
CLICKED = "link => { const now = performance.now(); link.click(); return now; }"
MEASURES = [
    "Address: header, rows, question",
    "  and the side panel",
    "List: header, rows, question",
]


def fetch() -> str:
    return os.urandom(512).hex()


def working(request):
    """Four entries a round, and a question at the end."""
    is_done = len(request.messages) * 2 > int(request.messages[0].text) - 8
    return ToolUse("ask_user", {"question": "More?"}) if is_done else ToolUse("fetch")


def opening_times(browser, store, lengths, id):
    """From an address in a new browser, and from the list. Each has a server that is new."""
    for is_cold in True, False:
        with monitor_started("--store", store) as monitor, browser.new_context() as context:
            page, began = context.new_page(), 0
            if is_cold:
                page.goto(f"{monitor.url}/sessions/{id}", wait_until="commit")
            else:
                page.goto(f"{monitor.url}/sessions/live")
                page.locator("[data-shown-seq]").wait_for()
                page.keyboard.press("1")
                began = page.locator(f'a[href="/sessions/{id}"]').evaluate(CLICKED)
            rows = f'body:has(.question) .row[data-seq="{lengths[id]}"]'
            for selector in rows, f'[data-shown-seq="{lengths[id]}"]':
                yield page.evaluate(PAINTED, selector)[0] - began


def delays(browser, env, store):
    session = env.session("live")
    with monitor_started("--store", store) as monitor, browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{monitor.url}/sessions/live")
        for write in range(WRITES):
            time.sleep(0.3 + write / 300)
            session.turn("say more")
            said = session.log[-2]
            yield page.evaluate(PAINTED, f'.row[data-seq="{said.seq}"]')[1] - said.time * 1000


def milliseconds(request, *arguments):
    began = time.process_time()
    request(*arguments)
    return (time.process_time() - began) * 1000


def repeat_times(env, size):
    """By view, its first request, and those that each follow a turn more."""
    id, fork, views = str(size), f"{size}-fork", Views(env.store)
    session = env.session(id)
    session.call("worker", id, budget=Budget(calls=None))
    session.cancel()
    session.fork(env.store.find(id).length, id=fork).turn("say less")
    requests = {
        "Side panel": lambda length: views.entry(id, length),
        "Flow": lambda _: views.flow(id),
        "Compare, with a fork": lambda _: views.compare(id, fork),
        "Tree": lambda _: views.tree(id),
    }
    times = {name: [] for name in requests}
    for _ in range(1 + REPEATS):
        session.turn("say more")
        length = env.store.find(id).length
        for name, request in requests.items():
            times[name].append(milliseconds(request, length))
    found = {name: (first, statistics.median(rest)) for name, (first, *rest) in times.items()}
    for name, steps in [
        ("Side panel, a step back", range(length - 1, length - STEPS, -1)),
        ("Side panel, a step on", range(length // 2, length // 2 + STEPS)),
    ]:
        first, *rest = (milliseconds(views.entry, id, seq) for seq in steps)
        found[name] = first, statistics.mean(rest)  # the median would hide the few slow ones
    return found


def print_repeats(agent):
    with tempfile.TemporaryDirectory() as folder:
        env = Environment([agent], store=Path(folder, "store.db"))
        short, long = (repeat_times(env, size) for size in REPEAT_SIZES)
        env.close()
    sizes = "".join(f"{size:>8,}" for size in REPEAT_SIZES)
    print(f"{'CPU ms of a repeat':<34}{sizes}   ratio   first, at {REPEAT_SIZES[1]:,}")
    for name, (first, repeat) in long.items():
        before = short[name][1]
        print(f"{name:<34}{before:>8.2f}{repeat:>8.2f}{repeat / before:>8.2f}{first:>8.0f}")


def print_openings(agent):
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        store = Path(folder, "store.db")
        env, lengths = Environment([agent], store=store), {}
        for size in SIZES:
            env.session(str(size)).call("worker", str(size), budget=Budget(calls=None))
            lengths[size] = len(env.session(str(size)).log)
        env.session("live").turn("say ready")
        times = {size: [] for size in SIZES}
        for _ in range(OPENINGS):
            for size in SIZES:
                times[size].append(list(opening_times(browser, store, lengths, size)))
        print(f"{'Median ms':<34}{lengths[SIZES[0]]:>8,}{lengths[SIZES[1]]:>8,}   ratio")
        for index, name in enumerate([*MEASURES, MEASURES[1]]):
            short, long = (statistics.median(t[index] for t in times[size]) for size in SIZES)
            print(f"{name:<34}{short:>8.0f}{long:>8.0f}{long / short:>8.2f}")
        shown = list(delays(browser, env, store))
        print(f"A new entry: median {statistics.median(shown):.0f} ms, worst {max(shown):.0f} ms")
        env.close()


def main():
    agent = Agent("worker", model=FunctionOracle(working), tools=[fetch, "ask_user"])
    print_repeats(agent)
    if "--repeats" not in sys.argv:
        print_openings(agent)


if __name__ == "__main__":
    main()
