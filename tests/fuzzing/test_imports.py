"""Exports whose entries were changed and whose checksums are right, so that the fold is reached."""

import itertools
import json
from functools import cache
from pathlib import Path
from typing import get_args

import msgspec
import pytest
from command_line import kvist_here
from fuzz import fuzz
from generated_runs import World

from kvist import KvistError
from kvist.core.entries import AnyEntry
from kvist.history.exports import _line, import_bytes
from kvist.stores.memory import MemoryStore

pytestmark = pytest.mark.usefixtures("folder")

KINDS = {kind.__name__: kind.__struct_fields__ for kind in get_args(AnyEntry)}
NUMBERS = [0, 1, 2, -1, 99, 2**63, 10**400]
ODD = [*NUMBERS, 1e308, -1e308, None, True, "", "\0", "lead", "x" * 300, [], {}, [[]], {"": None}]
ODD.append(json.loads("[" * 190 + "]" * 190))
_stores = itertools.count()


@cache
def sample(seed):
    """A whole run's entries, but no more than are quick to go through."""
    return [msgspec.json.encode(entry) for entry in World(seed).run().log[:40]]


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def mutation(dice):
    """A sample's seed, how many of its entries to keep, and the entries that then follow."""
    seed = dice.randrange(8)
    log = list(map(json.loads, sample(seed)))
    at = dice.randrange(len(log))
    entry, other = log[at], json.loads(dice.choice(sample(dice.choice([seed, dice.randrange(8)]))))
    match dice.randrange(6):
        case 0:
            del log[at]
        case 1:
            log.insert(at, other | {"stack": entry.get("stack", "")})
        case 2:
            kind = dice.choice(list(KINDS))
            likely = {"text": "a", "agent": "lead", "scope": "a", "line": 1, "enter": True}
            likely |= {"status": "failed", "reason": "a", "error": "a", "cause": "outage"}
            log.insert(at, likely | other | entry | {"kind": kind})
        case 3:
            entry[dice.choice(KINDS[entry["kind"]])] = dice.choice(ODD)
        case _:
            owner, key = dice.choice(list(places(entry)))
            known = [o[k] for one in (*log, other) for o, k in places(one) if k == key]
            values = NUMBERS if isinstance(owner[key], int) else dice.choice([ODD, known])
            owner[key] = json.loads(json.dumps(dice.choice(values)))
    return seed, at, log[at : at + dice.choice([1, 1, 2, 4])]


def export_of(entries):
    header = {"kvist": "session", "format": 1, "id": "s", "entries": len(entries), "inherited": 0}
    numbered = [entry | {"seq": seq} for seq, entry in enumerate(entries, 1)]
    return b"".join(map(_line, [header, *numbered]))


def attempt(case):
    seed, at, tail = case
    entries = [*map(json.loads, sample(seed)[:at]), *tail]
    import_bytes(MemoryStore(), data := export_of(entries), "s.jsonl")
    Path("s.jsonl").write_bytes(data)
    Path(app := f"app{seed}.py").write_text(
        f"from generated_runs import World\nenv = World({seed}).env"
    )
    store = ["--store", f"{next(_stores)}.db"]
    assert kvist_here("import", "s.jsonl", *store).status == 0
    for command in (
        ["ls"],
        ["log", "s"],
        *(["log", "s", "--at", seq] for seq in range(at + 1, len(entries) + 1)),
        ["export", "s"],
        ["fork", "s", "--at", max(at, 1), "--id", "before"],
        ["fork", "s", "--at", len(entries), "--replace", "yes"],
        ["diff", "s", "before"],
        ["replay", "s", "--app", app],
        ["resume", "s", "--app", app, "--max-calls", 3],
    ):
        said = kvist_here(*command, *store).err
        assert "Traceback" not in said, said


def test_an_export_is_refused_or_else_survives_every_command():
    fuzz(40, mutation, attempt)


@pytest.mark.parametrize(
    ("before", "entry"),
    [
        ("OracleResponse", {"kind": "TaskResult"}),
        ("OracleResponse", {"kind": "TaskDefinition", "agent": "lead", "prompt": "Again."}),
        ("AskOracle", {"kind": "AskOracle", "delay": 1e308}),
        ("AskOracle", {"kind": "AskOracle", "clip": -1}),
        ("ToolResult", {"kind": "AskHuman", "form": "ask", "text": "Meanwhile?"}),
        ("Assign", {"kind": "ToolCall", "tool": "look", "arguments": {"what": "a"}}),
        ("Assign", {"kind": "Choice", "line": 1, "enter": True}),
        ("Pass", {"kind": "Pass", "index": -1}),
    ],
)
def test_an_entry_that_folds_but_is_out_of_place_is_refused(before, entry):
    logs = (list(map(json.loads, sample(seed))) for seed in range(8))
    log, at = next((log, n) for log in logs for n, e in enumerate(log) if e["kind"] == before)
    data = export_of([*log[:at], entry | {"stack": log[at]["stack"]}])
    with pytest.raises(KvistError, match=f"line {at + 2}: .*no run would write this"):
        import_bytes(MemoryStore(), data, "s.jsonl")
