"""The compiler's way with the model that has an adapter, and what that model was trained on."""

import subprocess
import sys
from pathlib import Path

import pytest

from kvist import Agent, KvistError, LLMCompiler, Reply, Runtime, Session
from kvist.oracles.local.adapter import TRAINED_MODEL
from kvist.testing import ScriptedOracle

CHECK = Path(__file__).parents[2] / "training" / "check.py"


def tides(port: str, days: int = 1) -> list[str]:
    """The times of high tide."""


def asked_of(*scripts, request="When are the tides in Brest?"):
    oracle = ScriptedOracle([Reply(script, model=TRAINED_MODEL) for script in scripts])
    runtime = Runtime([Agent("poet", "Writes verse.")], [tides], scope={"home": "Cork"})
    Session(LLMCompiler(oracle), runtime).compile(request)
    return [request.as_trained for request in oracle.requests]


def test_the_prompt_has_the_form_that_the_adapter_was_trained_on():
    [request] = asked_of("print(tides('Brest'))")
    assert request.instructions.splitlines()[2:] == [
        "def tides(port: str, days: int = 1) -> list[str]  # The times of high tide.",
        "def poet(task: str, text: str = '') -> str  # An AI agent. Writes verse.",
    ]
    assert request.message.endswith("\nVariables: home\nRequest: When are the tides in Brest?")


def test_a_description_is_cut_as_it_was_in_training():
    oracle = ScriptedOracle(["print('hi')"])
    LLMCompiler(oracle).compile("Say hi", {"tools": {"f": {"description": "x" * 400}}})
    assert oracle.requests[0].as_trained.instructions.endswith(f"f()  # {'x' * 300}")


def test_a_function_that_it_did_not_import_is_not_one_that_it_made_up():
    assert len(asked_of("print(date(2024, 2, 28) + timedelta(2), Counter(tides('Brest')))")) == 1


def test_a_faulty_script_leads_to_fresh_samples():
    requests = asked_of("tides(", "print(port)", "print(tides('Brest'))")
    assert len({request.message for request in requests}) == 1
    assert [one.temperature > 0 for one in requests] == [False, True, True]


def test_it_declines_by_naming_the_function_that_it_lacks():
    with pytest.raises(KvistError, match=r"cannot be done.*such as book_ferry\n"):
        asked_of("# missing book_ferry\n", request="A ferry to Brest")


def checked(*files):
    return subprocess.run([sys.executable, CHECK, *files], capture_output=True, text=True)


def test_a_lesson_whose_script_gives_another_result_is_reported(tmp_path):
    app = '=== door\ndef ring(times: int): "Ring."\n'
    lessons = (
        "> twice\nring(2)\n= ring(2)\n> thrice\nring(2)\n= ring(3)\n> sum\nprint(1 + 1)\n~ 3\n"
    )
    (tmp_path / "door.txt").write_text(app + lessons)
    done = checked(tmp_path / "door.txt")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (
        1,
        "1 apps, 3 lessons, 2 of them wrong",
    )


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_every_lesson_gives_its_result():
    done = checked()
    assert done.returncode == 0, done.stdout + done.stderr
