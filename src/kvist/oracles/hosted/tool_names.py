"""Tool names in the alphabet and length that every provider takes."""

import hashlib
import re
from collections.abc import Sequence

from msgspec.structs import replace

from kvist.core.messages import ToolSpec, ToolUse

_FOREIGN = re.compile(r"[^A-Za-z0-9_-]")
_MARKED = re.compile(r"--[0-9a-f]{10}\Z")
_LONGEST = 64


def wire_name(name: str) -> str:
    """The name that a provider is told. It depends on `name` alone, so it never changes.

    A name that only looks like a rewritten one is rewritten too, so that no two can meet.
    """
    if 0 < len(name) <= _LONGEST and not _FOREIGN.search(name) and not _MARKED.search(name):
        return name
    mark = "--" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:10]
    return _FOREIGN.sub("_", name)[: _LONGEST - len(mark)] + mark


def with_own_names(calls: Sequence[ToolUse], tools: Sequence[ToolSpec]) -> tuple[ToolUse, ...]:
    """The calls under their tools' real names. A name that the model made up is left alone."""
    own = {wire_name(tool.name): tool.name for tool in tools}
    return tuple(replace(call, name=own.get(call.name, call.name)) for call in calls)
