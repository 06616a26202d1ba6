"""A task: a prompt with typed parameters."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

from kvist.app.agent import Agent
from kvist.app.templates import Template
from kvist.errors import BadValueError, KvistError
from kvist.language.schema import fit_arguments
from kvist.values import Json, as_text, to_json

_NAME_IN_BRACES = re.compile(r"(?<!\{)\{(\w+)\}")


@dataclass(frozen=True, eq=False)
class Task:
    """A reusable prompt with typed parameters. `Session.task` runs it.

    Args:
        name: What sessions and other tasks call it.
        prompt: Text or a `Template`. In text, `{name}` stands for a parameter, and parameters
            that it does not mention are listed after it.
        parameters: For each name a type, a `(type, default)` pair or a JSON Schema.
        agent: The agent that does it, or that agent's name.
        description: What it is for, as lists of tasks show it.
        then: The task that follows in the same conversation. It gets the parameters so far.
        pass_as: The parameter in which the next task gets this one's result.
        instructions: Replaces the agent's while it works on this task.
        tools: Replaces the agent's likewise. It may be a function of the agent's name.

    Example:
        ```python
        from kvist import Agent, Environment, Task

        sign = Task("sign", "{note}, Kvist", {"note": str})
        draft = Task("draft", "A note on {topic}", {"topic": str}, then=sign, pass_as="note")
        session = Environment([Agent("echo")], tasks=[draft]).session()
        assert session.task("draft", {"topic": "knots"}).output == "A note on knots, Kvist"
        ```
    """

    name: str
    prompt: str | Template
    parameters: Mapping[str, Any] | None = None
    agent: str | Agent | None = None
    _: KW_ONLY
    description: str = ""
    then: "str | Task | None" = None
    pass_as: str = "result"
    instructions: str | Template | None = None
    tools: Sequence[Any] | Callable[[str], Sequence[Any]] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise KvistError(f"a task's name is text, not {self.name!r}")
        if not isinstance(self.prompt, str | Template):
            raise KvistError(f"task {self.name!r}: the prompt is text or a Template")
        if not isinstance(self.parameters, Mapping | None):
            raise KvistError(f"task {self.name!r}: parameters= takes a dict of names and types")

    @cached_property
    def _schema(self) -> dict[str, Json]:
        properties, required = {}, []
        definitions: dict[str, Json] = {}
        for name, declared in (self.parameters or {}).items():
            schema = properties[name] = self._schema_of(name, declared)
            definitions |= schema.pop("$defs", {})
            if isinstance(schema.get("required"), bool) and not schema.pop("required"):
                schema.setdefault("default", None)
            if "default" not in schema:
                required.append(name)
        whole = {"type": "object", "properties": properties, "required": required}
        return whole | ({"$defs": definitions} if definitions else {})

    def _fitted(self, given: Mapping[str, Json]) -> dict[str, Json]:
        """This task's own parameters out of `given`, checked and with their defaults."""
        properties = self._schema["properties"]
        defaults = {name: s["default"] for name, s in properties.items() if "default" in s}
        own = {name: value for name, value in given.items() if name in properties}
        chosen = {k: v for k, v in own.items() if k not in defaults or v != defaults[k]}
        try:
            return defaults | fit_arguments(chosen, self._schema)
        except BadValueError as error:
            raise BadValueError(f"task {self.name!r}: {error}") from None

    def _filled(self, values: Mapping[str, Json]) -> str:
        assert isinstance(self.prompt, str)
        text = _NAME_IN_BRACES.sub(
            lambda found: as_text(values[found[1]]) if found[1] in values else found[0], self.prompt
        )
        mentioned = _NAME_IN_BRACES.findall(self.prompt)
        left_over = [name for name in self.parameters or () if name not in mentioned]
        return "\n\n".join([text, *(f"{name}: {as_text(values[name])}" for name in left_over)])

    def _schema_of(self, name: str, declared: Any) -> dict[str, Json]:
        where = f"parameter {name!r} of task {self.name!r}"
        if isinstance(declared, Mapping):
            return dict(to_json(declared, where))
        if isinstance(declared, tuple) and len(declared) == 2:
            return self._schema_of(name, declared[0]) | {"default": to_json(declared[1], where)}
        import pydantic

        try:
            if not isinstance(declared, str | int | float | list):
                return pydantic.TypeAdapter(declared).json_schema()
        except pydantic.PydanticUserError:
            pass
        raise KvistError(f"{where} must be a type or a (type, default) pair, not {declared!r}")
