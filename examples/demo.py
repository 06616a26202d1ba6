"""Go from a request in plain language to a saved sum, with the embedded model.

This only starts `kvist run`, in a temporary folder. With no terminal, it approves the plan itself.
"""

import io
import os
import shlex
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from kvist.cli import main
from kvist.text import printable

REQUEST = (
    "Add up the amounts of the travel category in expenses.csv, and save the total to travel.txt"
)
EXPENSES = Path(__file__).resolve().with_name("expenses.csv")


def tell(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def demo() -> int:
    shutil.copy(EXPENSES, ".")
    tell("In a temporary folder, which is removed at the end:\n\n$ head -4 expenses.csv")
    tell("\n".join(EXPENSES.read_text().splitlines()[:4]))
    command = ["run", REQUEST, "--preview", *sys.argv[1:]]
    tell(f"\n$ kvist {shlex.join(command)}")
    if status := main(command):
        return status
    if not (saved := Path("travel.txt")).is_file():
        tell("\nThe program saved no travel.txt.")
        return 1
    tell("\n$ cat travel.txt")
    print(printable(saved.read_text(errors="replace")).rstrip())
    return 0


os.environ.pop("KVIST_STORE", None)  # the session goes with its folder
if not (sys.stdin and sys.stdin.isatty()):
    sys.stdin = io.StringIO("yes\n")
with TemporaryDirectory(prefix="kvist-demo-") as folder, chdir(folder):
    sys.exit(demo())
