"""Read a file in `tasks/`."""

import itertools
from collections.abc import Collection

from kvist.folders.contents import TaskFile
from kvist.folders.reading.nodes import Node
from kvist.folders.reading.parameters import parameters_of
from kvist.folders.reading.prompts import PromptChecker
from kvist.folders.reading.tools import NameResolver, named


def task_of(name: str, node: Node, names: NameResolver, prompts: PromptChecker) -> TaskFile:
    if not node["prompt"].is_set:
        node.place.fault("a task needs the key 'prompt'")
    return TaskFile(
        name,
        prompts.source(node["prompt"]) or "",
        node["description"].value or "",
        parameters_of(node["parameters"]),
        named(node["agent"], "config", names.configs),
        names.tools(node["tools"]),
        prompts.source(node.either("instructions", "system_template")) or None,
        named(node["next_task"], "task", names.tasks),
        tuple(task for item in node["task_sequence"] if (task := named(item, "task", names.tasks))),
        node["pass_result_as"].value,
        named(node["chain_config"], "config", names.configs),
    )


def variables_by_task(tasks: dict[str, TaskFile]) -> dict[str, set[str]]:
    """Return each task's variables: its parameters, and any result passed on to it."""
    variables = {name: set(task.parameters) for name, task in tasks.items()}
    for before, after in _links(tasks.values()):
        if before in tasks and after in tasks and (passed := tasks[before].pass_result_as):
            variables[after].add(passed)
    return variables


def _links(tasks: Collection[TaskFile]) -> list[tuple[str, str | None]]:
    links = [(task.name, task.next_task) for task in tasks]
    for task in tasks:
        first = () if task.name in task.sequence else (task.name,)
        links += itertools.pairwise((*first, *task.sequence))
    return links
