"""What a program saves in model calls and tokens, and its time beside Pydantic AI's code mode.

docs/figures/savings.md has the method.
"""

import json
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "peers"))

import click
from books import RECORDS, Books
from frameworks import ROOT, VARIABLES, output_of, pip_install
from script import Figures
from tokens import load_counter, tally
from ways import WAYS

HERE = Path(__file__).resolve().parent
PINS = HERE / "constraints.txt"
VENV = ROOT / ".venv-savings"
PEER = "pydantic-ai-harness[code-mode,dbos]"

APIS = {
    "by id": "One call for each record",
    "list": "One call for all records",
    "filter": "A tool that filters",
}


def print_row(*cells: object) -> None:
    shown = (cell if isinstance(cell, str) else f"{cell:,.0f}" for cell in cells)
    click.echo(f"| {' | '.join(shown)} |")


def print_head(*titles: str) -> None:
    print_row(*titles)
    click.echo("|---" * len(titles) + "|")


def print_tokens() -> None:
    count = load_counter()
    for api, title in APIS.items():
        print_head(title, "Model calls", "Input", "Output", "Cost", "Cost at best")
        for name, way in WAYS.items():
            exchanges = way(Books(), api)
            sent, best = tally(exchanges, count), tally(exchanges, count, compact=True)
            print_row(name, sent.calls, sent.input, sent.output, sent.cost, best.cached_cost)
        click.echo()


def install_peer() -> str:
    python, installed, pins = str(VENV / "bin" / "python"), VENV / "installed", PINS.read_text()
    if not (installed.exists() and installed.read_text() == pins):
        click.echo(f"Installing Pydantic AI in {VENV}", err=True)
        output_of([sys.executable, "-m", "venv", "--clear", str(VENV)])
        pip_install(python, PINS, PEER)
        installed.write_text(pins)
    return python


def measure(python: str, file: str, durable: bool) -> Figures:
    """One sample, from a new process and a new store."""
    paths = str(HERE.parent / "peers"), str(ROOT / "src")
    variables = VARIABLES | {"PYTHONPATH": os.pathsep.join(paths)}
    # The system's temporary folder may be in memory, where syncs are free.
    (build := ROOT / "build").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=build) as folder:
        arguments = json.dumps([str(Path(folder, "store.db")), RECORDS, durable])
        return json.loads(output_of([python, str(HERE / file), "job", arguments], variables))


def print_times(repeats: int) -> None:
    sides = (sys.executable, "time_kvist.py"), (install_peer(), "time_pydantic_ai.py")
    print_head("Saved", "Calls", "Kvist, ms", "Pydantic AI, ms", "Ratio")
    for saved, durable in ("Nothing", False), ("Every call", True):
        samples = defaultdict(list)
        for _ in range(repeats):  # the sides take turns, so that they share a noisy minute
            ours, theirs = (measure(python, file, durable) for python, file in sides)
            for style in ours:
                samples[style].append((ours[style], theirs[style]))
        for style, pairs in samples.items():
            kvist, peer = map(statistics.median, zip(*pairs, strict=True))
            print_row(saved, style.capitalize(), kvist, peer, f"{kvist / peer:.2f}×")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--only", type=click.Choice(["tokens", "times"]), help="Only these tables.")
@click.option("--repeats", default=7, type=click.IntRange(1), help="The samples of each time.")
def main(only: str | None, repeats: int) -> None:
    if only != "times":
        print_tokens()
    if only != "tokens":
        print_times(repeats)


if __name__ == "__main__":
    main()
