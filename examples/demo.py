"""Compile a plain-language request with the embedded model, and run it on a document here.

This only starts `kvist run`. With no terminal, the answers come from answers.txt.
"""

import os
import runpy
import shlex
import sys
from pathlib import Path

REQUEST = (
    "Ask me which file to read, have the assistant summarise it, "
    "show me the summary and save it to summary.txt"
)

os.chdir(Path(__file__).parent)
print(f"In {Path.cwd()}, where tides.txt is a document to try:", file=sys.stderr)
print(f"$ kvist run {shlex.quote(REQUEST)}\n", file=sys.stderr)
with open("answers.txt") as answers:
    if not (sys.stdin and sys.stdin.isatty()):
        sys.stdin = answers
    sys.argv[1:1] = "run", REQUEST
    runpy.run_module("kvist", run_name="__main__")
