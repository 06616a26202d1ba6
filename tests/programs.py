"""Finding the programs that tests start. Without one, a test is skipped; in CI it fails."""

import glob
import os
import shutil
import socket
from pathlib import Path

import pytest

INSTALLED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kvist-tests"


def find_program(*names):
    debian = sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)
    folders = [*debian, os.environ.get("PATH", ""), *map(str, INSTALLED.glob("*/bin"))]
    for name in names:
        if found := shutil.which(name, path=os.pathsep.join(folders)):
            return found
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return give_up(f"{names[0]} is missing: put it on PATH, or run .ci/install-programs")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
