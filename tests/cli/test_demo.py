import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from models import TRAINED

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"


@pytest.mark.model
@pytest.mark.timeout(1800)
def test_the_demo_goes_from_plain_language_to_a_saved_sum():
    demo = subprocess.run(
        [sys.executable, DEMO],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        env=os.environ | {"KVIST_MODEL": TRAINED},
    )
    assert demo.returncode == 0, demo.stderr
    assert "Apply 1 change?" in demo.stderr
    saved = re.findall(r"\d+\.\d+", demo.stdout.splitlines()[-1])
    assert list(map(float, saved)) == [pytest.approx(898.5)]
