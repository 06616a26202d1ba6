"""Runs a lesson's request on its stand-in app, in a previewed turn, and judges what was done."""

import contextlib
import csv
import fnmatch
import functools
import inspect
import posixpath
import typing
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from types import FunctionType, SimpleNamespace
from typing import Any

import time_machine
from lessons import App, Lesson
from typing_extensions import TypedDict

from kvist import Agent, Compiler, Result, Runtime, ScriptedIO, Session, tool
from kvist.compiler.shapes import shape_of
from kvist.tools import files

_MAX_QUESTIONS = 50


def table(shape: type, text: str) -> list[dict[str, Any]]:
    """Records from lines whose cells are separated by `|`."""
    kinds = typing.get_type_hints(shape)
    readers: dict[object, Callable[[str], Any]] = {int: int, float: float, bool: "yes".__eq__}
    return [
        {
            key: readers.get(kind, str)(cell.strip())
            for (key, kind), cell in zip(kinds.items(), row, strict=True)
        }
        for row in csv.reader(text.strip().splitlines(), delimiter="|", quoting=csv.QUOTE_NONE)
    ]


def where(rows: list[dict[str, Any]], **wanted: object) -> list[dict[str, Any]]:
    """The rows whose fields hold all that is given, in any letter case."""
    given = {key: str(value).lower() for key, value in wanted.items() if value not in (None, "")}
    return [row for row in rows if all(text in str(row[k]).lower() for k, text in given.items())]


def between(moment: str, first: str | None, last: str | None) -> bool:
    return moment >= (first or "") and (not last or moment[: len(last)] <= last)


class StandIn:
    """One app, with a lesson's files. Its tools that change things only note their calls."""

    def __init__(self, app: App, lesson: Lesson) -> None:
        self.calls: list[str] = []
        self.said: list[str] = []
        self._agents: list[Agent[Any]] = []
        self._results: defaultdict[str, list[Any]] = defaultdict(list)
        self._changing: set[object] = set()
        given = {"agent": self._agent, "changes": self._changes, **_HELPERS}
        names = dict(given)
        exec(compile(app.source, app.name, "exec"), names)
        self._functions = {
            name: one
            for name, one in names.items()
            if isinstance(one, FunctionType) and name not in given and name[0] != "_"
        }
        self._scope = names.get("variables", {})
        self._seed = zlib.crc32(app.name.encode())
        self._has_files = "files" in names
        self.files = dict(names.get("files", {}))
        for one in filter(None, [lesson.earlier, lesson]):
            self.files |= one.files
        self._given_files = dict(self.files)
        some_day = datetime(2025, 1, 1, 10) + timedelta(self._seed % 1200)
        self.today = datetime.fromisoformat(names["today"]) if "today" in names else some_day

    def _agent(self, function: Callable[[str], str]) -> None:
        name = function.__name__

        def answer(prompt: str) -> str:
            self.calls.append(name)
            return function(prompt) or f"<{name}: {' '.join(prompt.split())}>"

        self._agents.append(Agent(name, function.__doc__ or "", runtime=answer))

    def _changes(self, function: FunctionType) -> FunctionType:
        self._changing.add(function)
        return function

    def _noted(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> str:
        bound = inspect.signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        values = (float(v) if type(v) is int else v for v in bound.arguments.values())
        return f"{function.__name__}({', '.join(map(repr, values))})"

    def _tool(self, function: FunctionType) -> Any:
        only_reads = function not in self._changing and function.__annotations__.get("return")

        @functools.wraps(function)
        def noting(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            self._results[function.__name__].append(result)
            if not only_reads:
                self.calls.append(self._noted(function, *args, **kwargs))
            return result

        return tool(noting, read_only=bool(only_reads))

    def shapes(self, with_formats: bool) -> dict[str, Any]:
        """Of the records that its tools have returned. Without formats, only of undeclared ones."""
        return {
            name: shape_of(results)
            for name, results in self._results.items()
            if any(result and isinstance(result, list | dict) for result in results)
            and (with_formats or "dict" in str(self._functions[name].__annotations__["return"]))
        }

    def _file_tools(self) -> list[Any]:
        """Half of the apps describe them as the built-in ones do."""

        def read_file(path: str) -> str:
            """Return what a file holds."""
            if (name := posixpath.normpath(path)) not in self.files:
                raise FileNotFoundError(path)
            return str(self.files[name])

        def write_file(path: str, text: str) -> None:
            """Create or replace a file."""
            self.files[posixpath.normpath(path)] = text

        def list_files(path: str = ".") -> list[str]:
            """The paths of the files in a folder."""
            folder = posixpath.normpath(path)
            return sorted(name for name in self.files if (posixpath.dirname(name) or ".") == folder)

        def read_any(path: str, encoding: str | None = None) -> str:
            return read_file(path)

        def write_any(
            path: str, text: str, encoding: str | None = None, keep_format: bool = True
        ) -> str:
            write_file(path, text)
            return f"Wrote {path}"

        def list_any(path: str = ".", pattern: str = "*") -> list[str]:
            return [n for n in list_files(path) if fnmatch.fnmatch(posixpath.basename(n), pattern)]

        own: list[Any] = [read_file, write_file, list_files]
        if self._seed % 2:
            return [tool(one, read_only=one is not write_file) for one in own]
        like = {read_any: files.read_file, write_any: files.write_file, list_any: files.list_files}
        for one, real in like.items():
            one.__name__, one.__doc__ = real.__name__, real.__doc__
        return [tool(one, read_only=one is not write_any) for one in like]

    @contextlib.contextmanager
    def session(self, compiler: Compiler) -> Iterator[Session]:
        tools = [*map(self._tool, self._functions.values())]
        tools += self._file_tools() if self._has_files else []
        person = SimpleNamespace(say=self.said.append, ask=ScriptedIO().ask)
        with time_machine.travel(self.today.timestamp()):
            yield Session(compiler, Runtime(self._agents, tools, person, scope=dict(self._scope)))

    def turn(self, session: Session, request: str, answers: list[str]) -> Result[Any]:
        """Approve every plan, and give the answers in order."""
        self.calls.clear()
        self.said.clear()
        self._given_files = dict(self.files)
        left, result = list(answers), session.turn(request, preview=True)
        for _ in range(_MAX_QUESTIONS):
            if result.status != "waiting" or not (result.questions[0].kind == "plan" or left):
                break
            question = result.questions[0]
            session.answer(question.id, "yes" if question.kind == "plan" else left.pop(0))
            result = session.resume()
        return result

    @property
    def has_changed(self) -> bool:
        return any("(" in call for call in self.calls) or self.files != self._given_files

    def wrong_changes(self, lesson: Lesson) -> list[str]:
        notes = {name: functools.partial(self._noted, f) for name, f in self._functions.items()}
        wanted = Counter(eval(call, notes) for call in lesson.calls if call != "nothing")
        made = Counter(call for call in self.calls if "(" in call)
        changed = {name for name, text in self.files.items() if text != self._given_files.get(name)}
        return [
            *(f"it did not call {call}" for call in wanted - made),
            *(f"it called {call}" for call in made - wanted),
            *(f"it wrote {name}" for name in changed - lesson.written.keys()),
            *(
                f"{name} lacks {fact!r}: it has {self.files.get(name)!r}"
                for name, facts in lesson.written.items()
                for fact in facts
                if fact not in self.files.get(name, "")
            ),
        ]

    def wrong_words(self, lesson: Lesson) -> list[str]:
        said = "\n".join(self.said)
        return [
            *(f"it did not say {fact!r}, but {said!r}" for fact in lesson.said if fact not in said),
            *(f"it said {fact!r}" for fact in lesson.unsaid if fact in said),
        ]


_HELPERS = {
    "Any": Any,
    "Literal": typing.Literal,
    "TypedDict": TypedDict,
    "table": table,
    "where": where,
    "between": between,
}
