import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from command_line import kvist_here
from models import CAPABLE

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.model
@pytest.mark.timeout(1800)
def test_the_demo_goes_from_plain_language_to_a_saved_summary(folder):
    for name in ("demo.py", "answers.txt", "tides.txt"):
        shutil.copy(EXAMPLES / name, folder)
    demo = subprocess.run(
        [sys.executable, "demo.py", "--id", "demo"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        env=os.environ | {"KVIST_MODEL": CAPABLE},
    )
    assert demo.returncode == 0, demo.stderr
    summary = Path("summary.txt").read_text()
    assert "moon" in summary.lower()
    assert len(summary) < len(Path("tides.txt").read_text())
    assert summary.strip() in demo.stdout
    assert "Allow write_file(" in demo.stderr
    assert "OracleResponse" in kvist_here("log", "demo").out
