"""The files and classes that one tool call enters: how far a reader must go to follow it."""

import sys
import tempfile
import threading
from collections import defaultdict
from pathlib import Path

import kvist
from kvist import Agent, Environment, ToolUse
from kvist.testing import ScriptedOracle

SOURCE = Path(kvist.__file__).parent
calls: list[tuple[str, str]] = []


def note(frame, event, _):
    code = frame.f_code
    if event == "call" and code.co_filename.startswith(str(SOURCE)):
        calls.append((str(Path(code.co_filename).relative_to(SOURCE)), code.co_qualname))


def add(a: int, b: int) -> int:
    return a + b


def report(title, entered):
    files = defaultdict(set)
    for file, name in entered:
        if file != "testing.py":
            files[file] |= {name.split(".")[0]} if name.lstrip("_")[0].isupper() else set()
    print(f"{title}: {len(files)} files, {sum(map(len, files.values()))} classes")
    for file, classes in sorted(files.items()):
        print(f"  {file} {' '.join(sorted(classes))}")


threading.setprofile(note)
sys.setprofile(note)
with tempfile.TemporaryDirectory() as folder:
    for name in "warm-up", "measured":  # the first does the lazy imports
        model = ScriptedOracle([ToolUse("add", {"a": 1, "b": 2})] * 2 + ["3"])
        agent = Agent("adder", model=model, tools=[add])
        with Environment([agent], store=Path(folder, name)) as env:
            session = env.session()
            calls.clear()
            assert session.call("adder", "1 + 2?").output == "3"
            whole = list(calls)
sys.setprofile(None)

requests = [n for n, (_, name) in enumerate(whole) if name == "ScriptedOracle.reply"]
report("The whole of session.call", whole)
report("One round, from a reply to the next request", whole[requests[1] : requests[2]])
