"""An agent whose `runtime` is a plain callable, made to look like a model."""

import inspect
from collections.abc import Callable
from itertools import takewhile
from typing import Any

from kvist.core.conversation import Reply, Request
from kvist.threads import call
from kvist.values import as_text, to_json


class RuntimeOracle:
    def __init__(self, agent: str, runtime: Callable[..., Any]) -> None:
        self._agent, self._runtime = agent, runtime
        try:
            self._takes_instructions = "instructions" in inspect.signature(runtime).parameters
        except ValueError:  # some built-ins have no signature
            self._takes_instructions = False

    async def reply(self, request: Request) -> Reply:
        keywords = {"instructions": request.instructions} if self._takes_instructions else {}
        unread = takewhile(lambda message: message.role == "user", reversed(request.messages))
        prompt = "\n\n".join([message.text for message in unread][::-1])
        answer = await call(self._runtime, prompt, **keywords)
        return Reply(as_text(to_json(answer, f"the answer of {self._agent}")))
