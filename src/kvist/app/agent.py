"""An agent's config."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import takewhile
from typing import Any

from kvist.app.templates import Template
from kvist.core.budget import Budget
from kvist.core.messages import Reply, Request
from kvist.errors import KvistError
from kvist.oracles.protocol import Oracle
from kvist.stores.ids import checked_scope
from kvist.threads import call
from kvist.tools.shared_state import rights_of
from kvist.values import as_text, to_json


def _echo(prompt: str) -> str:
    return prompt


@dataclass
class Agent:
    """Something that answers a prompt.

    `runtime` is any callable from prompt to text, and also gets `instructions=` if it has that
    parameter. Without one, the keywords from `model` to `budget` make this a tool-calling agent.
    `description` is what compilers and other agents are told of it. `memory` is its own scope in
    long-term memory.
    """

    name: str
    instructions: str | Template = ""
    runtime: Callable[..., Any] = _echo
    _: KW_ONLY
    model: str | Oracle | None = None
    tools: Sequence[Any] = ()
    output: Any = None
    namespaces: Mapping[str, str] | None = None
    budget: Budget | None = None
    description: str = ""
    memory: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip() or "#" in self.name:
            raise KvistError(f"an agent's name is text without '#', not {self.name!r}")
        for field, fits, wanted in [
            ("instructions", isinstance(self.instructions, str | Template), "text or a Template"),
            ("runtime", callable(self.runtime), "a callable (a model goes in model=)"),
            ("model", isinstance(self.model, str | Oracle | None), "a name or an Oracle"),
            ("tools", isinstance(self.tools, list | tuple), "a list"),
            ("budget", isinstance(self.budget, Budget | None), "a Budget"),
        ]:
            if not fits:
                given = getattr(self, field)
                raise KvistError(f"agent {self.name!r}: {field} must be {wanted}, not {given!r}")
        rights_of(self.namespaces, f"agent {self.name!r}")
        if self.memory is not None:
            checked_scope(self.memory)
        if self.runtime is not _echo and (self.model is not None or self.tools):
            raise KvistError(f"agent {self.name!r} has a runtime, so it takes no model or tools")

    @property
    def _uses_model(self) -> bool:
        keywords = (self.model, self.output, self.namespaces, self.budget)
        return self.runtime is _echo and (bool(self.tools) or any(k is not None for k in keywords))

    @property
    def _summary(self) -> str:
        instructions = self.instructions if isinstance(self.instructions, str) else ""
        return self.description or instructions.strip().split("\n\n")[0][:300]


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
