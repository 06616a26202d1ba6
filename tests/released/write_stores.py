"""Writes the folder of the current format.

Once a format is released, its files stand for users' data: never replace them.

PYTHONPATH=tests python -m released.write_stores --replace
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import get_args
from unittest import mock

from programs import find_program
from released import app, looking_app, previewing_app, scripting_app
from released.records import CLASS, facts_of, folder_of
from services import postgres_server

from kvist import Budget, Environment, File, KvistError, LLMCompiler
from kvist.core.directives import Directive
from kvist.core.entries import AnyEntry, Handover, StateWrite
from kvist.stores import lease_holder
from kvist.stores.migrations import MIGRATIONS
from kvist.testing import FunctionOracle, evaluate

PROGRAM = """
set greeting = "Hej, Åsa 🌿\\n\\u0000\\u202e"
each item in {items} in parallel
  tool stock item={item} -> left
end -> counts
repeat 2
  say {greeting}
end
tool ship_later seconds=0 -> sent
call scout Go west -> report
ask Enough? -> reply
if {reply} is yes
  say {counts} {sent} {report}
  done
end
say More
"""
SHIPPING = "tool ship order=7 -> sent\nsay {sent}"
ASKING = "ask Your name? -> name\nsay Hello {name}"

ADDING = """\
# kvist: script
import time
from collections import Counter

def cost(order):
    try:
        return total(order)
    except LookupError as error:
        print("No order", error)
        return 0

counts = Counter(dict(zip(items, parallel(stock(item) for item in items))))
owed, items = sum(cost(order) for order in ["4", "Åsa"]), lambda: None
time.sleep(0)
print(f"{owed:.2f}", counts.most_common(1), scout("Go west"), input("Your name?"))
"""
MIXED = """
each n in [1, 2]
  python
    twice = n * 2
  end
end -> doubled
say {doubled.as_python}
python
  print(doubled[2])
end
"""
# A resume must find the same time, zone and random numbers, since they are in what it has done.
READING = """\
# kvist: script
import random, uuid
from datetime import datetime

luck = [random.randint(1, 10**6), random.random(), str(uuid.uuid4())]
reading = f"{datetime.now().astimezone().isoformat()} {luck}"
print(reading)
print(input("Again?"), reading)
"""
REFUNDING = """\
# kvist: script
def settle(orders):
    for order in orders:
        yield f"{refund(order)} for {total(order):g}"

print("; ".join(settle(["20", "24"])))
"""
CONFIRMING = "# kvist: script\nprint(ship('5') if confirm(f'Send {stock(\"rope\")}?') else 'kept')"
AT_ONCE = "# kvist: script\nprint(parallel([stock('rope'), refund('8'), stock('tar')], limit=2))"


@contextmanager
def fault(name):
    with mock.patch.object(app, "faults", {name}), suppress(SystemExit):
        yield


def write_memory(env):
    memory = env.memory("customer-7")
    note = memory.save("The harbour closes at dusk.", "text", title="Hours", metadata={"n": [1.5]})
    memory.save("def knots(): return 7", "code", title="knots.py")
    memory.save("rope,3\r\ntar,0\r\n", "file", title="stock.csv")
    old = memory.save("Promise delivery by Monday.", "learning", sources=[note.id])
    new = memory.save("Promise delivery by Friday.", "learning", supersedes=[old.id])
    memory.rate(new.id, 5, "It held.")
    env.store.artifacts().rate("customer-7", new.id, "ticket-1/clerk", 2)
    memory.remove(memory.save("A harbour that was taken back.").id)
    env.memory().save("Another customer's harbour.")


def write_tour(env):
    """One session with most kinds of entry, which ends at an approval."""
    tour = env.session("tour", memory="customer-7")
    tour.scope["items"] = ["rope", "tar"]
    tour.answer(tour.turn(PROGRAM).questions[0].id, "yes")
    tour.resume()
    del tour.scope["items"]
    tour.branch(len(tour.log) - 1, ["say one", "say two"])
    assert tour.call("clerk", "Do the rounds", budget=Budget(calls=2)).status == "limit"
    assert tour.resume(Budget(calls=50)).output == "All in order"
    tour.configure("seller", instructions="Quote briefly.")
    assert tour.call("seller", "Quote rope").output == app.Offer("rope", 3)
    tour.task("draft", {"topic": "knots"}, agent="scout")
    tour.send("scout", "Go east")
    tour.resume()
    tour.branch(len(tour.log) - 1, ["Go up", "Go down"])
    tour.turn(ASKING)
    tour.cancel()
    tour.call("clerk", "Refund order 12")


def write_forks(env):
    parent = env.session("removed")
    parent.call("clerk", "Check rope")
    at = next(entry.seq for entry in parent.log if entry.kind == "ToolResult")
    fork = parent.fork(at, replace=40, id="orphan")
    fork.fork(at, replace=41, id="fork").resume()
    env.store.remove("removed")


def write_unfinished(env):
    env.session("ask").turn(ASKING)
    env.store.remember("ask", {"app": "builtin", "folder": "/", "default_model": "local"})
    env.session("choice/å").turn("tool pick -> boat\nsay {boat}")
    env.session("timer").turn("tool ship_later seconds=8 -> sent\nsay {sent}")
    for id in "doubt", "in-flight":
        with fault("crash"):
            env.session(id).turn(SHIPPING)
    env.session("doubt").resume()
    assert env.session("in-flight").log[-1].kind == "ToolCall"
    env.store.acquire("in-flight", 0.001)  # the lease that a killed driver leaves behind
    with fault("outage"):
        env.session("halted").call("scout", "Go on")


def write_scripts(env):
    """One session with scripts that ended in each way, which ends at an approval in a loop."""
    scripts = env.session("scripts")
    scripts.scope["items"] = ["rope", "tar"]
    scripts.answer(scripts.turn(ADDING).questions[0].id, "Åsa")
    assert scripts.resume().output == "5.00 [('rope', 3)] Heard: Go west Åsa"
    assert "IndexError" in scripts.turn(MIXED).error
    scripts.answer(scripts.turn(READING).questions[0].id, "yes")
    scripts.resume()
    assert scripts.call("coder", "Count the stock").output == "6"
    assert "ZeroDivisionError" in scripts.call("coder", "Divide the stock").output
    compiler = LLMCompiler(FunctionOracle(scripting_app.compile_))
    assert env.session("scripts", compiler=compiler).turn("Twice the rope").output == "6"
    scripts.answer(scripts.turn(REFUNDING).questions[0].id, "yes")
    scripts.resume()


def write_unfinished_scripts(env):
    env.session("reading").turn(READING)
    env.session("confirm").turn(CONFIRMING)
    env.session("parallel").turn(AT_ONCE)
    coding = env.session("run_python")
    coding.answer(coding.call("coder", "Refund two orders").questions[0].id, "yes")
    coding.resume()
    with fault("crash"):
        env.session("script-in-flight").turn("# kvist: script\nprint(stock('tar'), ship('7'))")


def write_previews(env):
    """A plan that is mended, edited and made; one that waits; one whose approval has lapsed."""
    compiler = LLMCompiler(FunctionOracle(previewing_app.compile_))
    session = env.session("plans", compiler=compiler)
    session.answer(session.turn("Archive all", preview=True).questions[0].id, "Åsa")
    [plan] = session.resume().questions
    session.answer(plan.id, "yes", by="clerk", strike=[1], edit={2: {"note": "Tromsø"}})
    assert session.fork(len(session.log), id="lapsed").resume().status == "waiting"
    assert session.resume().status == "done"
    session.save("archive-all", {"width": 3})
    waiting = "# kvist: script\narchive(inbox().split()[1])\nprint(tidy())"
    assert session.turn(waiting, preview=True).questions[0].changes[0].warning


def write_tenants(env):
    """A user's chat, with a history, a file, hooks and a summary; and an eval."""
    hooked = Environment(env.agents, env.tools, store=env.store, hooks=[previewing_app.Policy()])
    chat = hooked.session("chat", deps="ann", metadata={"user": "ann", "plan": 7})
    chat.load_history(
        "reader", [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hej"}]
    )
    app.effects.clear()
    result = chat.call(
        "reader", "Read", files=[File(b"%PDF-1.7", name="bill.pdf")], if_busy="queue"
    )
    assert result.output == "Read ['bill.pdf']", result
    chat.turn("tool archive order=1")
    evaluate(
        env, {"agent": "clerk", "prompt": "Check rope", "results": [{"tool": "stock", "value": 9}]}
    )


def write_looks(env):
    """A plan that waits after looks and a trial, and a session that has nothing but looks."""
    compiler = looking_app.Looking()
    assert env.session("looks", compiler=compiler).turn("Do due.csv", preview=True).questions
    with suppress(KvistError):
        env.session("only-looks", compiler=compiler).turn("Do gone.csv", preview=True)


def write_snapshots(env):
    """A session that is long enough to have a snapshot, which later releases must do without."""
    session = env.session("long")
    for number in range(40):
        session.turn(f"set n = {number}")
    assert env.store.snapshot("long")


def write_sessions(env, record, detached=False):
    for write in write_memory, write_tour, write_forks, write_unfinished:
        write(env)
    write_scripts(env)
    write_unfinished_scripts(env)
    write_previews(env)
    write_tenants(env)
    write_looks(env)
    write_snapshots(env)
    if detached:
        env.session("detached").turn(SHIPPING, paused=True)
        env.session("detached").detach("shop")
    text = "".join(f"{json.dumps(fact)}\n" for fact in facts_of(env))
    kinds = [*get_args(AnyEntry), *get_args(Directive), StateWrite, Handover]
    missing = [kind for kind in kinds if f'"{CLASS}": "{kind.__name__}"' not in text]
    assert not missing, f"no session has {missing}"
    record.write_bytes(text.encode())


def dump_of(url):
    """Only statements, and none that depends on psql or on the server's version."""
    command = [find_program("pg_dump"), "--inserts", "--no-owner", "--no-privileges", url]
    lines = subprocess.check_output(command).splitlines(keepends=True)
    dropped = b"--", b"\\", b"SET ", b"SELECT pg_catalog.set_config", b"\n"
    return b"".join(line for line in lines if not line.startswith(dropped))


def write_files(folder):
    with looking_app.shop(folder / "store.db") as env:
        write_sessions(env, folder / "store.record.jsonl")
        env.session("tour").export(folder / "export.jsonl")
        env.session("scripts").export(folder / "scripts.export.jsonl")
    with postgres_server() as server:
        with looking_app.shop(url := server.new_database()) as env:
            write_sessions(env, folder / "postgres.record.jsonl", detached=True)
        (folder / "postgres.sql").write_bytes(dump_of(url))
    sums = [
        f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n"
        for file in sorted(folder.iterdir())
    ]
    (folder / "SHA256SUMS").write_bytes("".join(sums).encode())


def main():
    if sys.argv[1:] != ["--replace"]:
        sys.exit(__doc__)
    os.environ["KVIST_EMBEDDINGS"] = "off"
    os.environ["TZ"] = "Asia/Kathmandu"  # unlike the zone that the tests are likely to run in
    target = folder_of(len(MIGRATIONS))
    nobody = lease_holder.LeaseHolder(4242, "shop.invalid")
    with tempfile.TemporaryDirectory() as folder:
        with mock.patch.object(lease_holder, "_identify", return_value=nobody):
            write_files(Path(folder))
        target.mkdir(exist_ok=True)
        for file in [*Path(folder).iterdir(), folder_of(1) / ".gitattributes"]:
            shutil.copyfile(file, target / file.name)


if __name__ == "__main__":
    main()
