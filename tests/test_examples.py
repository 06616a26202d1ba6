"""Everything in examples/ is run: a folder by way of its README in test_docs.py, a script here."""

import re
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
SUM_AND_SAVE = """
import csv
rows = csv.DictReader(open("expenses.csv"))
total = sum(float(row["amount"]) for row in rows if row["category"] == "travel")
write_file(path="travel.txt", text=f"{total:.2f}")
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


def test_the_demo_previews_and_saves_a_sum(provider, folder):
    provider.script(lambda heard: SUM_AND_SAVE)
    demo = [sys.executable, EXAMPLES / "demo.py"]
    ran = subprocess.run(demo, input="", capture_output=True, text=True)
    assert (ran.returncode, ran.stdout.split()[-1:]) == (0, ["898.50"]), ran.stderr
    assert re.search(r"(?s)import csv.*\| \+898.50.*\[yes / no\] yes.*cat travel.txt", ran.stderr)
    assert not list(folder.iterdir())


def test_the_refund_waits_and_then_is_paid(provider):
    script = EXAMPLES / "refund.py"
    provider.script(Call("refund", {"order": "12", "amount": 40}), "Paid.")
    assert output_of(script).startswith("waiting\nAllow refund(")
    assert output_of(script) == "Paying 40.00 for order 12\ndone: Paid.\n"
