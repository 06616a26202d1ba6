"""What a tool may return in place of a value. A tool never waits: it tells the engine to."""

from collections.abc import Sequence
from typing import TypeAlias

from kvist.core.messages import Record, ToolUse
from kvist.errors import KvistError
from kvist.values import Json


class Job(Record, frozen=True):
    """Work for an agent: a prompt, or a task with its parameters.

    It gets a fresh stack, unless it continues the agent's `main` one. A branch begins with what
    the stack `of` had seen by entry `at`.
    """

    agent: str
    prompt: str = ""
    task: str = ""
    parameters: dict[str, Json] = {}  # noqa: RUF012 - msgspec copies it
    main: bool = False
    of: str = ""
    at: int = 0
    under: str = ""

    @property
    def setting(self) -> str:
        """The task whose tools and instructions apply. A message or a branch keeps the last."""
        return self.task or self.under

    def lasting_parameters(self) -> dict[str, Json]:
        """Those that the next task keeps. It recalls learnings anew, and in its own scope."""
        return {name: value for name, value in self.parameters.items() if name != "learnings"}


class Ask(Record, frozen=True, tag_field="do", tag="ask"):
    """Put a question to the person. Their answer becomes the tool's result, or else goes to the
    tool in `then` as its argument `answer`."""

    text: str
    choices: Sequence[str] | None = None
    then: ToolUse | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.choices, list | tuple | None):
            raise KvistError(f"Ask's choices= takes a list, not {self.choices!r}")
        if not isinstance(self.then, ToolUse | None):
            raise KvistError(f"Ask's then= takes a ToolUse, not {self.then!r}")


class Wait(Record, frozen=True, tag_field="do", tag="wait"):
    """Set a timer that outlives the process, and `then` call a tool."""

    seconds: float
    then: ToolUse | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.seconds, int | float) or not 0 <= self.seconds < 1e10:
            raise KvistError(f"Wait takes a number of seconds from 0 up, not {self.seconds!r}")
        if not isinstance(self.then, ToolUse | None):
            raise KvistError(f"Wait's then= takes a ToolUse, not {self.then!r}")


class Until(Record, frozen=True, tag_field="do", tag="until"):
    """Wait until a key of shared state is set. Its value becomes the tool's result."""

    namespace: str
    key: str


class Delegate(Record, frozen=True, tag_field="do", tag="delegate"):
    """Hand jobs to agents. The tool's result is a lone job's, or with `listed` a list of all;
    unless `then` names a tool to run once they have ended."""

    jobs: tuple[Job, ...]
    listed: bool = False
    then: ToolUse | None = None


class Finish(Record, frozen=True, tag_field="do", tag="finish"):
    """End the calling agent's task, with this answer or this error."""

    answer: Json = None
    error: str | None = None


class RunScript(Record, frozen=True, tag_field="do", tag="script"):
    """Run Python with the caller's tools. What it prints becomes the tool's result."""

    code: str


class Fail(Record, frozen=True):
    """An error result. Unlike an exception, it lets the tool's changes commit."""

    error: str


Directive: TypeAlias = ToolUse | Ask | Wait | Until | Delegate | Finish | RunScript
