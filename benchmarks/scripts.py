"""What a script costs: a tool call beside one from line syntax, a resume, and the import."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from kvist import Environment

IN_LINES = "each n in {numbers}\n  tool double n={n} -> twice\nend"
IN_PYTHON = "# kvist: script\nfor n in numbers:\n    twice = double(n)"


def double(n: int) -> int:
    return 2 * n


def a_call(program: str, calls: int, on_disk: bool) -> float:
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "kvist.db") if on_disk else None
        with Environment(tools=[double], store=store) as env:
            session = env.session()
            session.scope["numbers"] = list(range(calls))
            began = time.perf_counter()
            session.turn(program)
            seconds = time.perf_counter() - began
            assert sum(entry.kind == "ToolResult" for entry in session.log) == calls
    return seconds / calls


def a_resume(calls: int) -> float:
    """From opening the store to the end of a script that waited at a question after its calls."""
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "kvist.db")
        with Environment(tools=[double], store=store) as env:
            session = env.session("s")
            session.scope["numbers"] = list(range(calls))
            [question] = session.turn(f"{IN_PYTHON}\ninput()\nprint(twice)").questions
            session.answer(question.id, "")
        began = time.perf_counter()
        with Environment(tools=[double], store=store) as env:
            output = env.session("s").resume().output
            seconds = time.perf_counter() - began
        assert output == str(2 * (calls - 1))
    return seconds


def an_import(statement: str, source: Path | None) -> float:
    code = f"from time import perf_counter as now; t = now(); {statement}; print(now() - t)"
    variables = os.environ | ({"PYTHONPATH": str(source)} if source else {})
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    return float(subprocess.check_output([sys.executable, "-c", code], env=variables))


def compare(
    what: str, ours: Callable[[], float], base: Callable[[], float], most: float, repeats: int
) -> None:
    ours(), base()  # lazy imports and the worker process are not timed
    samples = [(ours(), base()) for _ in range(repeats)]
    first, second = (statistics.median(column) * 1000 for column in zip(*samples, strict=True))
    verdict = "met" if first / second <= most else "**missed**"
    click.echo(
        f"| {what} | {first:.3g} | {second:.3g} | {first / second:.2f}× | {most}× | {verdict} |"
    )


@click.command(help=__doc__)
@click.option("--calls", default=1000, type=click.IntRange(1, 1900), show_default=True)
@click.option("--repeats", default=5, type=click.IntRange(1), show_default=True)
@click.option(
    "--before",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The src folder of an earlier release, to compare the import with.",
)
def main(calls: int, repeats: int, before: Path | None) -> None:
    click.echo("| Target | ms | To, ms | Measured | At most |  |\n" + "| --- " * 6 + "|")
    for name, on_disk in ("SQLite", True), ("the memory store", False):
        compare(
            f"A script's tool call, to line syntax's, on {name}",
            lambda on_disk=on_disk: a_call(IN_PYTHON, calls, on_disk),
            lambda on_disk=on_disk: a_call(IN_LINES, calls, on_disk),
            1.3,
            repeats,
        )
    what = f"A resume after {10 * calls:,} calls, to one after {calls:,}"
    compare(what, lambda: a_resume(10 * calls), lambda: a_resume(calls), 15, min(repeats, 3))
    for statement in ("import kvist", "from kvist import Agent, Session") if before else ():
        ours, theirs = partial(an_import, statement, None), partial(an_import, statement, before)
        compare(f"`{statement}`, to the earlier release's", ours, theirs, 1, 8 * repeats)


if __name__ == "__main__":
    main()
