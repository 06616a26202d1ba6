"""From what a person typed to a checked program, or to errors that point at their place."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from kvist.cli.workspace import Workspace
from kvist.compiler.protocol import StubCompiler
from kvist.core.budget import Budget
from kvist.errors import KvistError, Problem, ProgramError
from kvist.language.parser import is_marked, script_program, starts_with_sign
from kvist.language.program import Program, script_in
from kvist.text import printable, read_text

_PLAIN_SUFFIXES = (".md", ".txt")
_SUFFIXES = (".kv", ".py", *_PLAIN_SUFFIXES)
_APP = re.compile(r"^(?:from|import) kvist\b", re.MULTILINE)
_EXCERPT = 60  # characters on each side of the caret


@dataclass(frozen=True)
class Source:
    """`text` is plain language, a script or line syntax. `name` is its file or program, if any."""

    text: str
    plain: bool
    name: str = ""
    is_script: bool = False


class _SourceError(ProgramError):
    """Problems, each under its file's name and with its line shown."""

    def __init__(self, source: Source, problems: list[Problem]) -> None:
        super().__init__(problems)
        self._name, self._lines = source.name, re.split(r"\r\n?|\n", source.text)

    def __str__(self) -> str:
        return "\nerror: ".join(map(self._located, self.problems))

    def _located(self, problem: Problem) -> str:
        from rich.cells import cell_len

        heading = f"{self._name}, {problem}" if self._name else str(problem)
        if not 0 < problem.line <= len(self._lines):
            return heading
        line, at = self._lines[problem.line - 1].replace("\t", " "), max(problem.column - 1, 0)
        before = ("…" if at > _EXCERPT else "") + printable(line[max(at - _EXCERPT, 0) : at])
        after = line[at : at + _EXCERPT] + ("…" if len(line) > at + _EXCERPT else "")
        return f"{heading}\n{problem.line:>5} | {before}{after}\n      | {' ' * cell_len(before)}^"


def source_of(typed: str, workspace: Workspace, folder: str) -> Source:
    """A program of the app, a file under `folder`, line syntax or plain language."""
    word = typed.strip()
    if not word:
        raise KvistError("the request is empty")
    if word in workspace.env.programs:
        program, name = workspace.env.programs[word], f"program {word!r}"
        script = script_in(program)  # unwrapped, so that its lines are those of its file
        return Source(script or str(program), plain=False, name=name, is_script=bool(script))
    exists, is_word = os.path.isfile(os.path.join(folder, word)), len(word.split()) == 1
    if word.lower().endswith(_SUFFIXES) and (exists or (is_word and not starts_with_sign(word))):
        return source_in(word, folder)
    if exists and is_word and Path(word).suffix:
        raise KvistError(
            f"{word}: a program's file ends in .kv or .py, and a request's in .md or .txt"
        )
    return Source(typed, plain=not starts_with_sign(typed))


def source_in(file: str, folder: str) -> Source:
    path = os.path.expanduser(file)
    text = read_text(path if folder == os.getcwd() else os.path.join(folder, path))
    if not text.strip():
        raise KvistError(f"{file} is empty")
    is_script = file.lower().endswith(".py")
    if is_script and _APP.search(text) and not is_marked(text):
        raise KvistError(f"{file} imports Kvist, as no script can; an app goes after --app")
    return Source(text, file.lower().endswith(_PLAIN_SUFFIXES), file, is_script)


def compiled(
    source: Source, workspace: Workspace, budget: Budget | None = None, as_python: bool = False
) -> Program:
    """With `as_python`, a model's script stays one, however simple it is."""
    session = workspace.session
    if source.plain:
        from kvist.compiler.llm import LLMCompiler

        session.compiler = LLMCompiler(workspace.model, lower=not as_python)
        with workspace.terminal.spinner.turning(f"Compiling with {workspace.model}"):
            return session.compile(source.text, budget=budget)
    session.compiler = StubCompiler()
    try:
        return session.compile(script_program(source.text) if source.is_script else source.text)
    except ProgramError as error:
        raise _SourceError(source, error.problems) from None
