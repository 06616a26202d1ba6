"""Hugin's `bash`, over Kvist's: in the foreground, on this machine, and with approval."""

import re
import shlex
import time
from typing import Any

from kvist.errors import BadValueError
from kvist.tools import shell as native
from kvist.tools.context import Context
from kvist.tools.definition import tool
from kvist.tools.working_folder import WorkingFolder

_NO_BACKGROUND = "Kvist runs no background jobs: run the command in the foreground"
_CUT = re.compile(r"\n\[cut: [\d,]+ bytes are left out here\]\n")


@tool(approve=True)
async def bash(
    command: str,
    cwd: str = "",
    timeout_s: float | None = None,
    background: bool = False,
    *,
    longest: float | None,
    context: Context,
) -> dict[str, Any]:
    """Run a command in a new shell. Its error output is part of stdout.

    Args:
        cwd: Where to start, within the working folder.
        background: Not available. Leave it out.
    """
    if background:
        raise BadValueError(_NO_BACKGROUND)
    script = command
    if cwd and command.strip():
        start = WorkingFolder(context._store_path).find(cwd, "folder")
        script = f"cd {shlex.quote(str(start))} || exit; {command}"
    wanted = timeout_s or longest or native.DEFAULT_SECONDS
    timeout = min(wanted, longest or wanted, native.MAX_SECONDS)
    began = time.monotonic()
    outcome = await native.bash(script, timeout)
    seconds, cut = time.monotonic() - began, bool(_CUT.search(outcome["output"]))
    return {
        "command": command,
        "exit_code": outcome["exit_code"],
        "stdout": outcome["output"],
        "stderr": "",
        "duration_s": round(seconds, 3),
        "truncated": cut,
        "timed_out": outcome["exit_code"] == native.TIMED_OUT and seconds >= timeout,
        "oom_killed": False,
        "output_capped": cut,
    }


def bash_output(job_id: str = "") -> None:
    """Not available here: no command runs in the background."""
    raise BadValueError(_NO_BACKGROUND)
