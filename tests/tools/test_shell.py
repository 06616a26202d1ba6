import asyncio
import os
import select
import shutil
import signal
import tracemalloc
from pathlib import Path

import pytest
from command_line import PATIENCE, kvist_here, started
from tools.calling import CallFailedError, call

from kvist import Environment, KvistError
from kvist.builtin_app import builtin_app

pytestmark = pytest.mark.usefixtures("folder")

MAX_OUTPUT_BYTES = 30_000
# It ignores SIGTERM, and holds the FIFO `alive` open for as long as it lives.
STUBBORN_CHILD = "(trap '' TERM; exec 9>alive; echo >&9; exec sleep 300) &"


def run(command, **options):
    return call("bash", {"command": command, **options})


class Child:
    def __init__(self, fifo):
        self._fifo = fifo

    def has_started(self):
        return self._read() == b"\n"

    def has_ended(self):
        return self._read() == b""

    def _read(self):
        assert select.select([self._fifo], [], [], PATIENCE)[0]
        return os.read(self._fifo, 1)


@pytest.fixture
def child(folder):
    os.mkfifo("alive")
    fifo = os.open("alive", os.O_RDONLY | os.O_NONBLOCK)
    yield Child(fifo)
    os.close(fifo)


@pytest.mark.parametrize(
    ("command", "exit_code", "output"),
    [
        ("echo a; echo b >&2; echo c; exit 3", 3, "a\nb\nc\n"),
        ("[[ -n $BASH_VERSION ]] && echo \"$# '*'\"", 0, "0 '*'\n"),
        ("cat; read -r line", 1, ""),
        (r"printf 'caf\xe9 \xc3\xa5'", 0, "caf\ufffd å"),
        ("kill -9 $$", 137, ""),
        ("kill 0", 143, ""),
        ("true & wait; echo waited", 0, "waited\n"),
        ("yes | head -1", 0, "y\n"),
    ],
)
def test_a_command_gives_its_exit_code_and_output(command, exit_code, output):
    assert run(command) == {"exit_code": exit_code, "output": output}


def test_long_output_keeps_its_start_and_its_end():
    whole, half = "".join(f"{n}\n" for n in range(1, 100_001)), MAX_OUTPUT_BYTES // 2
    mark = f"\n[cut: {len(whole) - MAX_OUTPUT_BYTES:,} bytes are left out here]\n"
    assert run("seq 100000")["output"] == whole[:half] + mark + whole[-half:]
    assert run(f"seq 100000 | head -c {MAX_OUTPUT_BYTES}")["output"] == whole[:MAX_OUTPUT_BYTES]


def test_a_flood_of_output_takes_little_memory():
    tracemalloc.start()
    try:
        outcome = run("yes | head -c 100000000")
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
    assert "[cut: 99,970,000 bytes" in outcome["output"]
    assert run("yes", timeout=0.2)["exit_code"] == 124


def test_a_time_out_ends_the_group_and_keeps_the_output(child):
    outcome = run(f"trap 'echo tidied' TERM; {STUBBORN_CHILD} echo begun; wait", timeout=1)
    assert outcome == {
        "exit_code": 124,
        "output": "begun\ntidied\n\n[stopped: it timed out after 1 seconds]",
    }
    assert child.has_started() and child.has_ended()


def test_a_background_job_does_not_hold_up_the_result(child):
    assert run(f"{STUBBORN_CHILD} echo done") == {"exit_code": 0, "output": "done\n"}
    assert child.has_started() and child.has_ended()


def test_a_job_that_leaves_the_group_does_not_hold_up_the_result():
    outcome = run("set -m; sleep 300 & echo $!")
    os.kill(int(outcome["output"]), signal.SIGKILL)
    assert outcome["exit_code"] == 0


def test_cancelling_the_turn_ends_the_group(child):
    session = Environment(tools=["bash"]).session()
    session.scope["command"] = f"{STUBBORN_CHILD} wait"
    session.answer(session.turn("tool bash command={command}").questions[0].id, "yes")

    async def cancel_midway():
        running = asyncio.create_task(session.aresume())
        assert await asyncio.to_thread(child.has_started)
        session.cancel()
        return await running

    assert asyncio.run(cancel_midway()).status == "cancelled"
    assert child.has_ended()


def test_a_command_does_not_outlive_a_killed_driver(child):
    Path("shell_app.py").write_text("import kvist\nenv = kvist.Environment(tools=['bash'])")
    program = f'tool bash command="{STUBBORN_CHILD} wait"'
    Path("wait.kv").write_text(program)
    assert kvist_here("run", "wait.kv", "--app", "shell_app.py", "--id", "s").status == 3
    with started("answer", "s", "yes") as driver:
        assert child.has_started()
        driver.kill()
    assert child.has_ended()


def test_keys_are_left_out_of_the_environment(monkeypatch):
    hidden = ["OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN", "HF_TOKEN", "AWS_SECRET_ACCESS_KEY"]
    hidden += ["AZURE_OPENAI_KEY", "AWS_BEARER_TOKEN_BEDROCK", "PGPASSWORD", "my_apikey"]
    kept = ["TOKENIZERS_PARALLELISM", "KEYBOARD", "MAX_TOKENS"]
    for name in hidden + kept:
        monkeypatch.setenv(name, "dummy")
    shown = run("env | grep '=dummy$' | cut -d= -f1")["output"].split()
    assert set(shown) & {*hidden, *kept} == set(kept)


def test_passwords_are_left_out_of_the_environment_under_any_name(monkeypatch):
    monkeypatch.setenv("A", "postgresql://me:dummy@127.0.0.1/shop")
    monkeypatch.setenv("B", "host=127.0.0.1 password=dummy")
    monkeypatch.setenv("C", "http://127.0.0.1:80/@me")
    assert run("echo $A,$B,$C")["output"] == ",,http://127.0.0.1:80/@me\n"


@pytest.mark.parametrize(
    ("command", "timeout", "cause"),
    [
        (" ", 1, "empty"),
        ("echo \0", 1, "NUL"),
        pytest.param("#" * 100_001, 1, "over 100,000 bytes", id="long"),
        ("true", 0, "above 0"),
        ("true", 601, "at most 600"),
    ],
)
def test_a_bad_call_is_refused(command, timeout, cause):
    with pytest.raises(CallFailedError, match=cause):
        run(command, timeout=timeout)


def test_a_system_without_bash_is_told_so(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    with pytest.raises(CallFailedError, match="bash on the PATH"):
        run("true")


def test_it_is_there_only_by_name_and_runs_only_once_allowed():
    program = 'tool bash command="touch made" -> ran\nsay {ran.exit_code}'
    with pytest.raises(KvistError, match="unknown tool 'bash'"):
        builtin_app().session().turn(program)

    session = Environment(tools=["bash"]).session()
    (question,) = session.turn(program).questions
    assert (question.kind, Path("made").exists()) == ("approve", False)
    session.answer(question.id, "yes")
    assert (session.resume().output, Path("made").exists()) == ("0", True)
