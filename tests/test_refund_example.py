"""The refund example: one process waits for approval, and another pays."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from models import TRAINED

EXAMPLE = Path(__file__).parents[1] / "examples" / "refund.py"


def run_example():
    environment = os.environ | {"KVIST_MODEL": TRAINED}
    run = subprocess.run([sys.executable, EXAMPLE], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


@pytest.mark.model
@pytest.mark.timeout(900)
@pytest.mark.slow
def test_a_refund_waits_in_one_process_and_is_paid_once_in_another(folder):
    first = run_example()
    assert first.startswith("waiting\n")
    assert "Paying" not in first

    payment, _, outcome = run_example().partition("\n")
    assert payment == "Paying 40.00 for order 12"
    assert outcome.startswith("done: ")
    assert re.search("refund|paid", outcome, re.IGNORECASE)
    assert not re.search("Paying 40|tool_call", outcome)

    assert run_example() == outcome
