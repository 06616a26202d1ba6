"""Time a turn that starts with nothing folded, after many turns and after few.

Each sample is a new process, which has already run a turn in another session, so that imports are
not counted. The chat's model has a small window, so it is sent about as much at either length.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

from kvist import Agent, Environment, Request, Session, ToolUse, tool
from kvist.stores.protocol import SessionRecord
from kvist.testing import FunctionOracle

KINDS = "program", "chat", "question"


@tool(read_only=True)
def look_up(order: int) -> str:
    return f"Order {order} left the warehouse on Monday, and should arrive within three days."


def reply(request: Request) -> ToolUse | str:
    last = request.messages[-1]
    return last.text if last.role == "tool" else ToolUse("look_up", {"order": len(last.text)})


def app(store: Path | None) -> Environment:
    model = FunctionOracle(reply)
    model.context_window = 2000  # type: ignore[attr-defined]
    return Environment([Agent("support", model=model, tools=[look_up])], [look_up], store=store)


def take_turn(session: Session, kind: str, number: int) -> None:
    if kind == "chat":
        result = session.call("support", f"Where is my order number {number} by now?")
    elif kind == "program":
        result = session.turn(f"tool look_up order={number} -> found\nsay {{found}}")
    else:
        [question] = session.turn("ask Which order? -> order\nsay {order}").questions
        session.answer(question.id, str(number))
        result = session.resume()
    assert result.status == "done", result


def fill(path: Path, kind: str, lengths: tuple[int, int]) -> None:
    """The logs are written in memory, to spare the syncs. The last turn of each is on disk."""
    source = app(None)
    with app(path) as env:
        for number in range(1, max(lengths)):
            take_turn(source.session("s"), kind, number)
            if number + 1 in lengths:
                env.store.create(SessionRecord(id := str(number + 1)), source.store.read("s"))
                take_turn(env.session(id), kind, number + 1)
        for number in range(40):
            take_turn(env.session("warm-up"), kind, number)


def sample(path: Path, kind: str, id: str) -> float:
    command = [sys.executable, __file__, "--sample", json.dumps([str(path), kind, id])]
    return float(subprocess.run(command, capture_output=True, check=True, text=True).stdout)


def timed_turn(path: str, kind: str, id: str) -> float:
    with app(Path(path)) as env:
        take_turn(env.session("warm-up"), kind, 0)
        began = time.perf_counter()
        take_turn(env.session(id), kind, 0)
        return time.perf_counter() - began


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--few", default=100, type=click.IntRange(2))
@click.option("--many", default=5000, type=click.IntRange(3))
@click.option(
    "--samples", default=30, type=click.IntRange(1), help="Turns in a row at each length."
)
@click.option("--sample", "one", hidden=True)
def main(few: int, many: int, samples: int, one: str | None) -> None:
    if one:
        click.echo(timed_turn(*json.loads(one)))
        return
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as folder:
            fill(path := Path(folder) / "kvist.db", kind, (few, many))
            pairs = [[sample(path, kind, str(n)) for n in (few, many)] for _ in range(samples)]
        for name, average in ("median", statistics.median), ("mean", statistics.mean):
            short, long = (average(times) * 1000 for times in zip(*pairs, strict=True))
            click.echo(
                f"{kind:9}{name:7}{short:6.1f} ms after {few:,} turns, "
                f"{long:6.1f} ms after {many:,}: {long / short:.2f}x"
            )


if __name__ == "__main__":
    main()
