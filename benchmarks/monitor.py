"""How fast the monitor opens a session, and shows a new entry: `python benchmarks/monitor.py`.

Needs Chromium on PATH. The method and the figures are in docs/figures/monitor.md.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from monitoring import chromium, monitor_started

from kvist import Agent, Budget, Environment, ToolUse
from kvist.testing import FunctionOracle

SIZES = 200, 20_000
OPENINGS, WRITES = 7, 20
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


def main():
    agent = Agent("worker", model=FunctionOracle(working), tools=[fetch, "ask_user"])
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


if __name__ == "__main__":
    main()
