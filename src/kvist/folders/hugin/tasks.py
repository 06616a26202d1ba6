"""Tasks as Hugin's tools handle them, and the job that one means for a config."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any

from kvist.core.directives import Job
from kvist.errors import BadValueError
from kvist.folders.contents import Folder, TaskFile
from kvist.folders.hugin.content import converted, storable
from kvist.folders.hugin_configs import Config, spelled
from kvist.folders.templating import rendered
from kvist.values import as_text


@dataclass
class Task:
    """Each of `parameters` is a dict with its `type`, `description` and `value`."""

    name: str
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)
    prompt: str = ""
    tools: list[str] | None = None
    system_template: str | None = None
    llm_model: str | None = None
    next_task: str | None = None
    task_sequence: list[str] | None = None
    pass_result_as: str | None = None
    chain_config: str | None = None

    def __post_init__(self) -> None:
        given, self.parameters = self.parameters or {}, {}
        for name, spec in given.items():
            whole = dict(spec) if isinstance(spec, Mapping) else {"value": spec}
            if whole.get("value") is None:
                whole["value"] = copy.deepcopy(whole.get("default"))
            self.parameters[name] = whole

    def set_input_parameters(self, inputs: Mapping[str, Any]) -> "Task":
        """A copy with these values. Those that it does not declare are dropped."""
        filled = replace(self)
        for name, spec in filled.parameters.items():
            if (value := inputs.get(name)) is not None:
                is_text = spec.get("type") == "string"
                spec["value"] = str(value) if is_text else converted(value, spec)
            elif spec.get("required") and spec["value"] is None:
                raise ValueError(f"task {self.name!r} needs the parameter {name!r}")
        return filled


class _Spec(SimpleNamespace):
    def __str__(self) -> str:
        return as_text(self.value)


def task_of(file: TaskFile) -> Task:
    parameters = {
        name: {
            "type": declared.type,
            "description": declared.schema.get("description", ""),
            "required": declared.required,
            "default": declared.default,
        }
        for name, declared in file.parameters.items()
    }
    return Task(
        file.name,
        file.description,
        parameters,
        file.prompt,
        tools=spelled(file.tools) or None,
        system_template=file.instructions,
        next_task=file.next_task,
        task_sequence=list(file.sequence) or None,
        pass_result_as=file.pass_result_as,
        chain_config=file.chain_config,
    )


def job_of(task: Task, agent: str, config: Config, folder: Folder) -> Job:
    """A task of the folder goes by its name. One that was made in Python is rendered now."""
    if not isinstance(task, Task):
        raise BadValueError(f"task= takes a Task, such as task_registry.get(name), not {task!r}")
    values = storable({name: spec.get("value") for name, spec in task.parameters.items()})
    file = folder.tasks.get(task.name)
    if file and file.prompt == task.prompt:
        return Job(agent, task=task.name, parameters=values)
    if task.next_task or task.task_sequence:
        raise BadValueError(f"task {task.name!r} starts a chain, so it must be a file in tasks/")
    offered = {name.partition(":")[0] for name in config.tools}
    for name in task.tools or ():
        if name.partition(":")[0] not in offered:
            raise BadValueError(
                f"task {task.name!r} is made in Python, so it has the tools of {config.name!r}: "
                f"add {name!r} to that config, or make the task a file in tasks/"
            )
    sources = [folder.templates.get(s, s) for s in (task.system_template, task.prompt) if s]
    variables = {name: _Spec(**spec) for name, spec in storable(task.parameters).items()}
    parts = [rendered(s, variables, folder) for s in sources if s != config.system_template]
    return Job(agent, "\n\n".join(parts), parameters=values)
