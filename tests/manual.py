"""The manual's pages, and a reader who types their blocks in, top to bottom."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest
from programs import free_port

from kvist.language.parser import is_marked

ROOT = Path(__file__).parent.parent
DOCS = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", *DOCS, *sorted((ROOT / "examples").glob("*/README.md"))]

FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Any other line installs, builds, measures or starts a service, and so does naming a model.
_TYPED = re.compile(r"\s*(kvist|export|cd|cp|printf|curl|until|done|python (examples/)?\w+\.py)\s")
_FILE_NAME = re.compile(r"# (\w+\.py)\n")
_ADDRESS = re.compile(r"""(?:\w+://|--temporal |TEMPORAL_ADDRESS=)[^\s'"]+""")
_SMALL_PROGRAMS = re.compile(r"\b(?:curl|jq|openssl)\b")

# Status 3 is a run that waits. A server stays in the background once it says that it is ready.
_PRELUDE = r"""
set -e -o pipefail
python() { "$PYTHON" "$@"; }
curl() { command curl --fail --silent --show-error --noproxy '*' "$@"; }
kvist() {
    case $1 in
    monitor) serve "$@" --port "$MONITOR_PORT" ;;
    worker) serve "$@" ;;
    *) python -m kvist "$@" || [ $? = 3 ] ;;
    esac
}
serve() {
    python -m kvist "$@" --json >"$1.ready" &
    until grep -q '"url"\|"queue"' "$1.ready"; do kill -0 $!; sleep 0.05; done
}
"""


class Block(NamedTuple):
    language: str
    text: str
    line: int


def text_of(page):
    return page.read_text(encoding="utf-8")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks_of(page):
    text = text_of(page)
    return [Block(m[1], m[2], text.count("\n", 0, m.start(2))) for m in FENCED.finditer(text)]


def file_named_in(block):
    """A Python block that starts with a comment such as `# shop.py` is a file to save."""
    return named[1] if (named := _FILE_NAME.match(block.text)) else None


def commands_in(block):
    """The lines that a person types, each whole."""
    lines = block.text.replace("\\\n", "").splitlines()
    if block.language == "console":
        return [line[2:] for line in lines if line.startswith("$ ")]
    return lines if block.language == "sh" else []


def runnable_commands(block):
    typed = (line for line in commands_in(block) if _TYPED.match(f"{line} "))
    return [line for line in typed if not re.search("--model|KVIST_MODEL", line)]


class Reader:
    """One Python namespace and one shell. `stand_ins` maps a page's words to the test's own."""

    def __init__(self, module):
        self._port = free_port()
        self.stand_ins = {"http://127.0.0.1:8765": f"http://127.0.0.1:{self._port}"}
        self.names, self._shells = vars(module), []
        self._state = Path("shell-state").absolute()
        self._state.touch()

    def run_python(self, block, page):
        """A test that the block defines is called. A script is saved as job.py, and checked."""
        if name := file_named_in(block):
            Path(name).write_text(block.text, encoding="utf-8")
            return
        if is_marked(block.text):
            Path("job.py").write_text(block.text, encoding="utf-8")
            self.run_shell(["kvist check job.py"])
            return
        padding = "\n" * block.line  # so that tracebacks name the real line
        exec(compile(padding + self._staged(block.text), page, "exec"), self.names)
        for test in re.findall(r"^def (test_\w+)\(\)", block.text, re.MULTILINE):
            self.names[test]()

    def run_shell(self, commands):
        """Standard output and error together. Variables and the folder carry over."""
        script = self._staged("\n".join(command.removesuffix(" &") for command in commands))
        for address in _ADDRESS.findall(script):
            assert any(ours in address for ours in self.stand_ins.values()), f"stage {address}"
        for program in _SMALL_PROGRAMS.findall(script):
            if not shutil.which(program):
                pytest.skip(f"{program} is missing")
        keep = """{ export -p; printf 'cd %q' "$PWD"; } >"$STATE" """
        ours = {"PYTHON": sys.executable, "MONITOR_PORT": str(self._port), "STATE": self._state}
        with tempfile.TemporaryFile("a+", encoding="utf-8") as output:
            shell = subprocess.Popen(
                ["bash", "-c", "\n".join([_PRELUDE, '. "$STATE"', script, keep])],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | ours,
                start_new_session=True,
            )
            self._shells.append(shell)
            shell.wait()
            output.seek(0)
            printed = output.read()
        assert shell.returncode == 0, f"{script}\n{printed}"
        assert "Traceback" not in printed, printed
        return printed

    def close(self):
        for shell in self._shells:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
            shell.wait()

    def _staged(self, text):
        for written, ours in self.stand_ins.items():
            text = text.replace(written, ours)
        return text
