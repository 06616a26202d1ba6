"""The lessons that the compiler's adapter learns from. Run this on lesson files to check them.

A file holds apps. Each starts with `=== name`, and then has its tools and `@agent`s as Python, and
perhaps a list `variables`. A lesson is a request, in lines that start with `> `, and its script.
A request in lines that start with `! ` cannot be done: its script calls a function that is missing.
"""

import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any, Literal, NamedTuple

from typing_extensions import TypedDict

from kvist import Agent, KvistError, Program, Runtime, Session
from kvist.compiler.analysis import dropped_result_errors
from kvist.compiler.llm import checked_context
from kvist.compiler.lowering import lower
from kvist.language.parser import script_program
from kvist.scripts.checker import check_program, missing_functions
from kvist.scripts.functions import functions_of

FOLDER = Path(__file__).with_name("lessons")
_REQUEST = re.compile(r"((?:^[>!] .*\n)+)", re.MULTILINE)


class Lesson(NamedTuple):
    request: str
    script: str
    is_possible: bool


class App(NamedTuple):
    name: str
    context: dict[str, Any]
    lessons: list[Lesson]


def apps_in(file: Path) -> Iterator[App]:
    for part in re.split(r"^=== ", file.read_text(), flags=re.MULTILINE)[1:]:
        name, _, body = part.partition("\n")
        source, *rest = _REQUEST.split(body)
        lessons = [
            Lesson(re.sub(r"(?m)^. ", "", request).strip(), script.strip(), request[0] == ">")
            for request, script in zip(rest[::2], rest[1::2], strict=True)
        ]
        yield App(name, _context_of(source, f"{file.name}: {name}"), lessons)


def _context_of(source: str, place: str) -> dict[str, Any]:
    """What a session with these functions gives its compiler."""
    agents: list[Agent] = []
    seen: dict[str, Any] = {}

    def agent(function: Callable[..., str]) -> None:
        agents.append(Agent(function.__name__, function.__doc__ or ""))

    class Spy:
        def compile(self, source: str, context: dict[str, Any] | None = None) -> Program:
            seen.update(checked_context(context))
            return Program([])

    names: dict[str, Any] = {}
    exec(compile(source, place, "exec"), {"agent": agent, **_TYPES}, names)
    tools = [one for one in names.values() if isinstance(one, FunctionType)]
    scope = dict.fromkeys(names.get("variables", ()), "")
    Session(Spy(), Runtime(agents, tools, scope=scope)).compile("anything")
    return seen


_TYPES = {"Any": Any, "Literal": Literal, "TypedDict": TypedDict}


def faults(lesson: Lesson, context: dict[str, Any]) -> list[str]:
    if not lesson.is_possible:
        is_missing = missing_functions(lesson.script, functions_of(context))
        return [] if is_missing else ["it calls no function that is missing"]
    try:
        program = lower(lesson.script, context) or script_program(lesson.script)
    except KvistError as error:
        return [str(error)]
    return [
        *(problem.message for problem in check_program(program, context)),
        *dropped_result_errors(program),
    ]


def main(files: list[Path]) -> int:
    apps = [app for file in files for app in apps_in(file)]
    found = [
        f"{app.name}: {lesson.request[:60]}: {fault}"
        for app in apps
        for lesson in app.lessons
        for fault in faults(lesson, app.context)
    ]
    print(*found, f"{len(apps)} apps, {sum(len(app.lessons) for app in apps)} lessons", sep="\n")
    return bool(found) or not apps


if __name__ == "__main__":
    sys.exit(main([*map(Path, sys.argv[1:])] or sorted(FOLDER.glob("*.txt"))))
