"""Results as one JSON line a case, so that a slow run can be stopped, read and carried on."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from kvist import KvistError

DEFAULT_MODEL = "local:HuggingFaceTB/SmolLM3-3B"

Row = dict[str, Any]


def read_rows(path: Path) -> list[Row]:
    """A last line without its end is still being written, or was cut short, and is left out."""
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    try:
        return [json.loads(line) for line in lines if line.strip()]
    except ValueError as error:
        raise KvistError(f"{path} is not a file of results: {error}") from None


def append_row(path: Path, row: Row) -> None:
    with path.open("a+b") as file:
        file.seek(0)
        file.truncate(file.read().rfind(b"\n") + 1)
        file.write(f"{json.dumps(row)}\n".encode())


def finished(path: Path, model: str, way: str) -> set[str]:
    """The cases that need not run again."""
    rows = read_rows(path)
    for other in {row["model"] for row in rows} - {model}:
        raise KvistError(f"{path} holds results of {other}: give {model} a file of its own")
    return {row["id"] for row in rows if row["way"] == way}


def print_table(header: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    for cells in [header, ["---"] * len(header), *lines]:
        print(f"| {' | '.join(map(str, cells))} |")
    print()
