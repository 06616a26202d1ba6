"""Translate a session's log into Hugin's view: agents, each with a main line and branches."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from kvist.core import entries
from kvist.core.directives import Finish, Job
from kvist.folders.contents import Folder
from kvist.folders.hugin import interactions as hugin
from kvist.folders.hugin.tasks import Task, task_of
from kvist.values import Json

# The job parameter that records a `Line` in the log. The space hides it from templates.
LINE = "hugin line"


class Line(NamedTuple):
    """The Hugin agent and branch that a Kvist stack stands for.

    An agent's id is the id of the first stack that it had.
    """

    agent_id: str
    branch: str | None = None


class History:
    """An index of a log by Hugin agent."""

    def __init__(self, log: Iterable[entries.AnyEntry], folder: Folder) -> None:
        self._log, self._folder = list(log), folder
        self._lines: dict[str, Line] = {}
        self._jobs: dict[int, Job] = {}  # by the number of their `TaskDefinition`
        self.names: dict[str, str] = {}  # of each agent's config, by its id
        self.main_stacks: dict[str, str] = {}  # the newest of each agent, by its id
        self._follow_jobs()

    def line(self, stack: str) -> Line:
        return self._lines.get(stack, Line(stack))

    def interactions(self, agent_id: str, stack: object) -> list[hugin.Interaction]:
        """Return the interactions of all the agent's branches, in order, each tied to `stack`."""
        found = []
        ended: dict[str, int] = {}
        for entry in self._log:
            if isinstance(entry, entries.TaskResult):
                ended[self.names.get(self.line(entry.stack).agent_id, "")] = entry.seq
            if (line := self.line(entry.stack)).agent_id == agent_id:
                for interaction in self._translated(entry, ended):
                    interaction.stack, interaction.branch = stack, line.branch
                    interaction.id = str(entry.seq)
                    found.append(interaction)
        return found

    def _follow_jobs(self) -> None:
        given: dict[str, Job] = {}  # by stack, and for a turn's own jobs by agent
        for entry in self._log:
            match entry:
                case entries.TurnStart(jobs=jobs):
                    given |= {job.agent: job for job in jobs}
                case entries.AgentCall(job=job):
                    stack = job.agent if job.main else f"{job.agent}#{entry.seq}"
                    given[stack] = job
                    line = self._lines[stack] = Line(*job.parameters.get(LINE, [stack]))
                    self.names.setdefault(line.agent_id, job.agent)
                case entries.TaskResult(then=Job() as job):
                    given[entry.stack] = job
                case entries.TaskDefinition(stack=stack, agent=agent):
                    defined = given.pop(stack, None) or given.get(agent)
                    self._jobs[entry.seq] = defined or Job(agent)
                    if (line := self.line(stack)).branch is None:
                        self.names[line.agent_id], self.main_stacks[line.agent_id] = agent, stack

    def _translated(
        self, entry: entries.AnyEntry, ended: dict[str, int]
    ) -> Iterator[hugin.Interaction]:
        match entry:
            case entries.TaskDefinition():
                yield hugin.TaskDefinition(task=self._task(entry))
            case entries.ToolCall(tool=tool, arguments=arguments):
                yield hugin.ToolCall(tool=tool, args=arguments)
            case entries.ToolResult(tool=tool, value=value, error=error, then=then):
                if isinstance(then, Finish):
                    value, error = then.answer, then.error
                result = _error_content(error) if error else {} if value is None else value
                yield hugin.ToolResult(tool_name=tool, result=result, is_error=bool(error))
            case entries.AgentResult(agent=agent):
                yield hugin.AgentResult(task_result_id=str(ended.get(agent, "")))
            case entries.TaskResult(value=value, error=error, then=then):
                if error is not None:
                    value = {"finish_type": "failure", "result": error}
                told = value.get("finish_type") if isinstance(value, dict) else None
                yield hugin.TaskResult(finish_type=told or "success", result=value)
                if not then:
                    yield hugin.Waiting()

    def _task(self, entry: entries.TaskDefinition) -> Task:
        values = self._jobs[entry.seq].parameters
        if file := self._folder.tasks.get(entry.task.partition("@")[0]):
            task = task_of(file)
        else:
            task = Task(entry.task, prompt=entry.prompt)
        for name in values.keys() - {LINE}:
            task.parameters.setdefault(name, {})["value"] = values[name]
        return task


def _error_content(error: str) -> dict[str, Json]:
    with suppress(msgspec.MsgspecError):
        return msgspec.json.decode(error, type=dict[str, Any])
    return {"error": error}
