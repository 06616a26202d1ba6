"""Everything in examples/ is run: a folder by way of its README in test_docs.py, a script here."""

import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from manual import ROOT, blocks_of, runnable_commands, text_of
from strict_provider.script import Call
from strict_provider.server import KEY, StrictProvider

EXAMPLES = ROOT / "examples"
RUN_BY = {
    "demo.py": "test_examples.py",
    "refund.py": "test_examples.py",
    "dict_store.py": "test_dict_store_example.py",
    "support_desk.py": "monitoring.py",
}
SUMMARISE_AND_SAVE = """
file = input("Which file to read?")
summary = assistant(f"Summarise this text: {read_file(path=file)}")
print(summary)
write_file(path="summary.txt", text=summary)
"""


def test_no_example_is_left_out():
    assert {script.name for script in EXAMPLES.glob("*.py")} == set(RUN_BY)
    for script, test in RUN_BY.items():
        assert text_of(ROOT / "tests" / test).count(f'"{script}"') > (test == Path(__file__).name)
    for folder in filter(Path.is_dir, EXAMPLES.glob("[a-z]*")):
        blocks = blocks_of(folder / "README.md")
        assert any("kvist run" in line for b in blocks for line in runnable_commands(b)), folder


@pytest.fixture
def provider(folder, monkeypatch):
    with closing(StrictProvider()) as provider:
        monkeypatch.setenv("KVIST_MODEL", "openai-chat:scripted")
        monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield provider
    assert provider.refused == []


def output_of(script):
    ran = subprocess.run([sys.executable, script], input="", capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def test_the_demo_saves_a_summary(provider, folder):
    for name in "demo.py", "answers.txt", "tides.txt":
        shutil.copy(EXAMPLES / name, folder)

    def model(heard):
        return "The Moon." if "Bay of Fundy" in heard.messages[-1].text else SUMMARISE_AND_SAVE

    provider.script(model)
    assert output_of("demo.py") == "The Moon.\n"
    assert Path("summary.txt").read_text() == "The Moon."


def test_the_refund_waits_and_then_is_paid(provider):
    script = EXAMPLES / "refund.py"
    provider.script(Call("refund", {"order": "12", "amount": 40}), "Paid.")
    assert output_of(script).startswith("waiting\nAllow refund(")
    assert output_of(script) == "Paying 40.00 for order 12\ndone: Paid.\n"
