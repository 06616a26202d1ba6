"""The built-in tool that tells the time."""

import datetime

from kvist.tools.definition import tool


@tool(idempotent=True)
def now() -> str:
    """Get the current date and time."""
    return datetime.datetime.now().astimezone().isoformat(timespec="seconds")
