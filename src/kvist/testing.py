"""For tests: models that give the replies that you choose, and recorded runs to replay."""

import copy
import os
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from kvist.core.messages import Reply, Request, ToolUse
from kvist.environment import Environment
from kvist.errors import OracleError
from kvist.history.exports import import_session
from kvist.stores.memory import MemoryStore
from kvist.threads import call

__all__ = ["FunctionOracle", "ScriptedOracle", "assert_replays"]

_Scripted: TypeAlias = str | ToolUse | Sequence[ToolUse] | Reply | Exception


class ScriptedOracle:
    """Gives `replies` in order, and keeps the `requests` that it was sent.

    A reply is a final text, a `ToolUse`, a list of them, a whole `Reply`, or an exception to raise.
    """

    name = "scripted"

    def __init__(self, replies: Iterable[_Scripted]) -> None:
        self.replies = deque([replies] if isinstance(replies, str) else replies)
        self.requests: list[Request] = []

    async def reply(self, request: Request) -> Reply:
        self.requests.append(request)
        if not self.replies:
            raise OracleError(f"the script has no reply for request {len(self.requests)}")
        return _delivered(self.replies.popleft(), request)


class FunctionOracle:
    """Replies with `function(request)`, sync or async, in the forms that `ScriptedOracle` takes."""

    name = "scripted"

    def __init__(self, function: Callable[[Request], Any]) -> None:
        self._function = function

    async def reply(self, request: Request) -> Reply:
        return _delivered(await call(self._function, request), request)


def assert_replays(path: str | os.PathLike[str], env: Environment) -> None:
    """Fail unless `env` still makes the requests of the exported run. Its store is not opened."""
    __tracebackhide__ = True
    scratch = copy.copy(env)
    scratch.store, scratch._objects = MemoryStore(), {}
    if difference := scratch.session(import_session(scratch.store, path)).replay():
        raise AssertionError(f"{path} does not replay: {difference}")


def _delivered(scripted: _Scripted, request: Request) -> Reply:
    match scripted:
        case Exception():
            raise scripted
        case Reply():
            reply = scripted
        case str():
            reply = Reply(scripted)
        case ToolUse():
            reply = Reply(calls=(scripted,))
        case [*uses] if all(isinstance(use, ToolUse) for use in uses):
            reply = Reply(calls=tuple(uses))
        case _:
            raise OracleError(f"a reply is text, a ToolUse or a list of them, not {scripted!r}")
    if request.on_text and reply.text:
        request.on_text(reply.text)
    return reply
