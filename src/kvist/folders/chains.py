"""A folder's tasks, and the chains between them.

In a folder, what follows a task depends on how it was reached, so each link of a chain is a task of
its own, named `task@chain`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from kvist.app.task import Task
from kvist.folders.cast import Cast
from kvist.folders.contents import Folder, Parameter, TaskFile
from kvist.folders.templating import FolderTemplate
from kvist.values import Json

_TRUE = ("true", "yes", "1", "y")
_NOT_PASSED = "_result"


@dataclass(frozen=True, eq=False, kw_only=True)
class _First(Task):
    declared: Mapping[str, Parameter]

    def _fitted(self, given: Mapping[str, Json]) -> dict[str, Json]:
        own = {n: _as_meant(v, self.declared[n]) for n, v in given.items() if n in self.declared}
        return super()._fitted(own)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Link(Task):
    """It takes the result before it whole, whatever type it declares, and its own defaults."""

    declared: Mapping[str, Parameter]
    passed: str | None

    def _fitted(self, given: Mapping[str, Json]) -> dict[str, Json]:
        return {
            name: given.get(name) if name == self.passed or p.default is None else p.default
            for name, p in self.declared.items()
        }


class Chains:
    def __init__(self, folder: Folder, cast: Cast) -> None:
        self._folder, self._cast = folder, cast

    def task(self, file: TaskFile) -> Task:
        links, loops_to = self._following(file)
        names = [f"{link.name}@{file.name}.{n}" for n, link in enumerate(links, 2)]
        then: str | Task | None = None if loops_to is None else names[loops_to]
        for name, link, before in reversed(list(zip(names, links, [file, *links], strict=False))):
            then = _Link(
                name,
                agent=link.chain_config or link.agent,
                passed=before.pass_result_as,
                **self._parts(link, then),
            )
        parameters = {name: _schema(parameter) for name, parameter in file.parameters.items()}
        first = _First(file.name, agent=file.agent, **self._parts(file, then))
        return replace(first, parameters=parameters)

    def _following(self, first: TaskFile) -> tuple[list[TaskFile], int | None]:
        """The tasks after `first`, and the one among them that the last goes back to, if any."""
        tasks = self._folder.tasks
        if names := list(first.sequence):
            names = names[names.index(first.name) + 1 :] if first.name in names else names
            return [tasks[name] for name in names if name in tasks], None
        last = first
        while last.next_task in tasks and last.next_task not in names:
            names.append((last := tasks[last.next_task]).name)
        loops_to = names.index(last.next_task) if last.next_task in names else None
        return [tasks[name] for name in names], loops_to

    def _parts(self, file: TaskFile, then: str | Task | None) -> dict[str, Json]:
        template = partial(FolderTemplate, folder=self._folder)
        return {
            "prompt": template(file.prompt),
            "description": file.description,
            "declared": file.parameters,
            "then": then,
            "pass_as": file.pass_result_as or _NOT_PASSED,
            "instructions": None if file.instructions is None else template(file.instructions),
            "tools": partial(self._cast.tools, names=file.tools) if file.tools else None,
        }


def _schema(parameter: Parameter) -> dict[str, Json]:
    needed = parameter.required and parameter.default is None
    return parameter.schema if needed else parameter.schema | {"default": parameter.default}


def _as_meant(value: Json, parameter: Parameter) -> Json:
    choices = parameter.schema.get("enum", ())
    if parameter.schema.get("type") == "boolean" and isinstance(value, str):
        return value.strip().lower() in _TRUE
    is_position = parameter.type.lower() == "categorical" and type(value) is int
    if is_position and value not in choices and 1 <= value <= len(choices):
        return choices[value - 1]
    return value
