"""A script that outlives its process, its app and its interpreter.

Crashes, steps, forks and replays of generated scripts are among the tests of the engine.
"""

import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from killed_runs import forking
from scripts.sessions import of_kind, script

from kvist import Environment, KvistError, tool

pytestmark = pytest.mark.usefixtures("folder")

PAYING = script("""
    import random, time
    def settle(names):
        for name in names:
            yield pay(name, owed(name) * 2)
    luck, began = random.random(), time.time()
    print(luck, began)
    print(list(settle(["a", "b"])))
    print(luck, began)
""")


def owed(name: str) -> int:
    return ord(name)


@tool(approve=True)
def pay(name: str, amount: int) -> str:
    with open("paid", "a") as file:
        print(name, amount, file=file)
    return f"paid {name}"


def paid():
    return Path("paid").read_text().splitlines() if Path("paid").exists() else []


def shop(*tools):
    return Environment(tools=tools or [owed, pay], store="kvist.db")


def finish(session):
    while (result := session.resume()).status == "waiting":
        [question] = result.questions
        was_done = f"{question.arguments['name']} " in " ".join(paid())
        doubt = f'result: "paid {question.arguments["name"]}"' if was_done else "retry"
        is_look_up = question.tool == "owed"
        session.answer(
            question.id, "yes" if question.kind == "approve" else "retry" if is_look_up else doubt
        )
    return result


def assert_paid_once(session):
    first, middle, last = (entry.text for entry in of_kind(session, "Say"))
    assert (middle, last, paid()) == ("['paid a', 'paid b']", first, ["a 194", "b 196"])
    assert session.replay() is None


def test_it_waits_in_a_loop_in_a_function_with_the_same_clock_and_luck():
    with shop() as env:
        result = env.session("s").turn(PAYING)
    while result.status == "waiting":
        with shop() as env:
            env.session("s").answer(result.questions[0].id, "yes")
            result = env.session("s").resume()
    with shop() as env:
        assert_paid_once(session := env.session("s"))
        assert [entry.what for entry in of_kind(session, "Reading")] == ["random", "clock"]


def test_it_survives_a_kill_at_every_commit():
    """Each process is also forked from one that has run scripts, as a server's workers are."""

    def run_until(commit):
        with shop() as env:
            commits, real = itertools.count(1), env.store.commit

            def doomed(appends):
                outcome = real(appends)
                if appends[0].entries and next(commits) == commit:
                    os.kill(os.getpid(), signal.SIGKILL)
                return outcome

            env.store.commit = doomed
            env.session("s").turn(PAYING)
            finish(env.session("s"))

    for commit in itertools.count(1):
        for file in Path().iterdir():
            file.unlink()
        process = forking.Process(target=run_until, args=[commit])
        process.start()
        process.join()
        with shop() as env:
            session = env.session("s")
            assert finish(session).status == "done"
            assert_paid_once(session)
        if process.exitcode != -signal.SIGKILL:
            break
    assert (process.exitcode, commit > 8) == (0, True)


def swapped(amount: int, name: str) -> str:
    raise AssertionError


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ([owed, tool(swapped, name="pay", approve=True)], r"no longer does.*pay\(name=\"a\""),
        ([pay], "needs the tool 'owed', which is gone"),
    ],
    ids=["other parameters", "a tool is gone"],
)
def test_if_it_parts_from_its_log_nothing_is_done(tools, message):
    with shop() as env:
        session = env.session("s")
        session.answer(session.turn(PAYING).questions[0].id, "yes")
        log = session.log
    with shop(*tools) as env:
        with pytest.raises(KvistError, match=message):
            env.session("s").resume()
        assert (env.session("s").log, paid()) == (log, [])
        assert env.session("s").replay() is not None
    with shop() as env:
        finish(session := env.session("s"))
        assert_paid_once(session)


def test_it_keeps_the_time_zone_that_it_began_in(monkeypatch):
    code = "from datetime import datetime\nprint(datetime.fromtimestamp(0))\n"
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    with shop() as env:
        [question] = env.session("s").turn(script(f"{code}input()\n{code}")).questions
        monkeypatch.setenv("TZ", "America/Lima")
        env.session("s").answer(question.id, "")
        assert env.session("s").resume().output == "1970-01-01 09:00:00"


def test_a_fork_with_another_result_goes_another_way():
    session = shop().session("s")
    session.turn(script("print(sum(owed(name) for name in 'ab'))"))
    first = of_kind(session, "ToolResult")[0]
    fork = session.fork(first.seq, replace=2)
    assert (session.history[-1].result.output, fork.resume().output) == ("195", "100")
    assert str(first.seq) in str(session.diff(fork))


def test_a_finished_log_reads_with_no_interpreter_and_no_app():
    with shop() as env:
        env.session("s").turn(PAYING)
        finish(env.session("s"))
    reader = (
        "import sys; sys.modules['pydantic_monty'] = None\n"
        "from kvist import Environment\n"
        "from kvist.cli import main\n"
        "session = Environment(store='kvist.db').session('s')\n"
        "assert session.history[0].result.status == 'done' and 'luck' in session.scope\n"
        "for words in ['log', 's', '--at', '5'], ['log', 's'], ['export', 's'], ['ls']:\n"
        "    assert main([*words, '--store', 'kvist.db']) == 0\n"
    )
    done = subprocess.run([sys.executable, "-c", reader], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "paid b" in done.stdout
