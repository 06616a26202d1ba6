"""Turn the user's request into a checked program, and show that program before it runs.

`source_of` works out what kind of request it is, `compiled` compiles and checks it, and
`show_program` prints it with syntax highlighting.
"""

import io
import keyword
import os
import re
import tokenize
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import groupby, pairwise
from pathlib import Path

from kvist.cli.terminal import Part, Spinner, Style, one_line
from kvist.cli.workspace import Workspace
from kvist.compiler.protocol import ON_DRAFT, StubCompiler
from kvist.core.budget import Budget
from kvist.core.entries import Look
from kvist.core.messages import show_call
from kvist.engine.journal import read_log
from kvist.errors import KvistError, Problem, ProgramError, unknown
from kvist.language.instructions import PythonStep, walk
from kvist.language.parameters import values_for
from kvist.language.parser import is_marked, parse, script_program, starts_with_sign
from kvist.language.program import Program, script_in
from kvist.text import printable, read_text
from kvist.values import Json, as_json_text, as_text

_PLAIN_SUFFIXES = (".md", ".txt")
_SUFFIXES = (".kv", ".py", *_PLAIN_SUFFIXES)
_APP = re.compile(r"^(?:from|import) kvist\b", re.MULTILINE)
_EXCERPT = 60  # characters on each side of the caret
_LOOKS_SHOWN, _LOOK_WIDTH = 5, 80
_HEAD = re.compile(r"(\s*(?:(?:tool|call)(?= )|\w+))((?:(?<=tool)|(?<=call)) \S+)?")
_VARIABLE = re.compile(r"((?<!\{)\{[^\W\d][\w.-]*\}| -> [\w, ]+$)")


@dataclass(frozen=True)
class Source:
    """The text of a request.

    Attributes:
        text: Plain language, a Python script or line syntax.
        plain: Whether it is plain language, which a model must compile.
        name: The file or the app's program that it came from. Empty if the user typed it.
        is_script: Whether it is a Python script.
        saved: The saved program that it is, if it is one.
    """

    text: str
    plain: bool
    name: str = ""
    is_script: bool = False
    saved: Program | None = None


class _SourceError(ProgramError):
    """Shows each problem with its file name, its line of source and a caret."""

    def __init__(self, source: Source, problems: list[Problem]) -> None:
        super().__init__(problems)
        self._name, self._lines = source.name, re.split(r"\r\n?|\n", source.text)

    def __str__(self) -> str:
        return "\nerror: ".join(map(self._with_location, self.problems))

    def _with_location(self, problem: Problem) -> str:
        from rich.cells import cell_len

        heading = f"{self._name}, {problem}" if self._name else str(problem)
        if not 0 < problem.line <= len(self._lines):
            return heading
        line, at = self._lines[problem.line - 1].replace("\t", " "), max(problem.column - 1, 0)
        before = ("…" if at > _EXCERPT else "") + printable(line[max(at - _EXCERPT, 0) : at])
        after = line[at : at + _EXCERPT] + ("…" if len(line) > at + _EXCERPT else "")
        return f"{heading}\n{problem.line:>5} | {before}{after}\n      | {' ' * cell_len(before)}^"


def source_of(typed: str, workspace: Workspace, folder: str) -> Source:
    """Read `typed` as the name of a program, a file under `folder`, or the text itself."""
    word = typed.strip()
    if not word:
        raise KvistError("the request is empty")
    own, saved = workspace.env.programs, workspace.env.saved
    if word in own or word in saved:
        program = own[word] if word in own else saved[word]
        script = script_in(program)  # unwrapped, so that its lines are those of its file
        text, name = script or str(program), f"program {word!r}"
        return Source(text, False, name, bool(script), program if program.name else None)
    exists, is_word = os.path.isfile(os.path.join(folder, word)), len(word.split()) == 1
    if word.lower().endswith(_SUFFIXES) and (exists or (is_word and not starts_with_sign(word))):
        return source_in(word, folder)
    if exists and is_word and Path(word).suffix:
        raise KvistError(
            f"{word}: a program's file ends in .kv or .py, and a request's in .md or .txt"
        )
    return Source(typed, plain=not starts_with_sign(typed))


def refuse_unknown_name(source: Source, workspace: Workspace, is_expected: bool) -> None:
    """Keep a mistyped or removed program's name from a model, which would make something up."""
    word, env = source.text.strip(), workspace.env
    if not (source.plain and not source.name and re.fullmatch(r"[A-Za-z][\w-]*", word, re.ASCII)):
        return
    if is_expected or get_close_matches(word.lower(), map(str.lower, env.saved), cutoff=0.8):
        hint = unknown("program", word, {*env.programs, *env.saved})
        raise KvistError(f"{hint} (in {workspace.stored.name}). A request needs more than a word")


def parameters_of(program: Program, given: Mapping[str, Json]) -> dict[str, Json]:
    """All of a saved program's parameters. One that is text takes `--set room=12` as text."""
    texts = {name for name, value in program.parameters.items() if isinstance(value, str)}
    return values_for(program, {k: as_text(v) if k in texts else v for k, v in given.items()})


def source_in(file: str, folder: str) -> Source:
    """Read a request from a file. The file's suffix says what kind it is."""
    path = os.path.expanduser(file)
    text = read_text(path if folder == os.getcwd() else os.path.join(folder, path))
    if not text.strip():
        raise KvistError(f"{file} is empty")
    is_script = file.lower().endswith(".py")
    if is_script and _APP.search(text) and not is_marked(text):
        raise KvistError(f"{file} imports Kvist, as no script can; an app goes after --app")
    return Source(text, file.lower().endswith(_PLAIN_SUFFIXES), file, is_script)


def compiled(
    source: Source,
    workspace: Workspace,
    budget: Budget | None = None,
    as_python: bool = False,
    preview: bool = False,
) -> Program:
    """Compile and check a source.

    The compiler rewrites a simple script as line syntax, unless `as_python` is set. With `preview`,
    it may read what the request names.
    """
    session = workspace.session
    if source.plain:
        spinner, length = workspace.terminal.spinner, workspace.state.length
        session.compiler = ShownCompiler(workspace.model, spinner, lower=not as_python)
        with spinner.running(f"Compiling with {workspace.model}"):
            program = session.compile(source.text, budget=budget, preview=preview)
        _show_looks(workspace, after=length)
        return program
    session.compiler = StubCompiler()
    try:
        if source.saved:
            return session.compile(source.saved)
        return session.compile(script_program(source.text) if source.is_script else source.text)
    except ProgramError as error:
        raise _SourceError(source, error.problems) from None


class ShownCompiler:
    """Shows each script under the spinner as it is written.

    It opens its model only when it is asked, since a turn that is carried on seldom needs a mend.
    """

    def __init__(self, model: str, spinner: Spinner, lower: bool = True) -> None:
        self._model, self._spinner, self._lower = model, spinner, lower

    def compile(self, source: str, context: dict[str, Json] | None = None) -> Program:
        from kvist.compiler.llm import LLMCompiler

        with self._spinner.drafting() as on_draft:
            token = ON_DRAFT.set(on_draft)
            try:
                return LLMCompiler(self._model, lower=self._lower).compile(source, context)
            finally:
                ON_DRAFT.reset(token)


def _show_looks(workspace: Workspace, after: int) -> None:
    if workspace.state.length == after:
        return
    entries = read_log(workspace.stored.store, workspace.session.id, after)
    looks = (show_call(e.tool, e.arguments) for e in entries if isinstance(e, Look) and not e.error)
    if calls := [one_line(call, _LOOK_WIDTH) for call in dict.fromkeys(looks)]:
        more = f" and {rest} more" if (rest := len(calls[_LOOKS_SHOWN:])) else ""
        workspace.terminal.note((f"Looked at {', '.join(calls[:_LOOKS_SHOWN])}{more}\n", "dim"))


def listing(program: Program) -> list[Part]:
    """The numbered lines of a program, each with its line end."""
    # A lone script goes without its `python` and `end`, so that its lines have their own numbers.
    script = script_in(program)
    lines = highlighted(program) if script is None else _python_lines(script)
    parts: list[Part] = []
    for number, line in enumerate(lines, 1):
        parts += [(f"{number:>{len(str(len(lines))) + 1}}  ", "dim"), *line, "\n"]
    return parts


def show_program(
    program: Program, workspace: Workspace, parameters: Mapping[str, Json] | None = None
) -> None:
    """Print the listing, its parameters, and the tools, agents and files that the program uses."""
    needs, values = workspace.dependencies(program), parameters or program.parameters
    approval = dict.fromkeys(needs.approvals, " (asks first)")
    approval |= dict.fromkeys(needs.possible_approvals, " (may ask)")
    tools = {name: name + approval.get(name, "") for name in needs.tools}
    agents = {name: f"{name} ({model})" if model else name for name, model in needs.agents.items()}
    rows = {
        "Set": [f"{name}={as_json_text(value)}" for name, value in values.items()],
        "Tools": [text for name, text in tools.items() if name not in needs.possible_tools],
        "Agents": [text for name, text in agents.items() if name not in needs.possible_agents],
        "Files": [" ".join(file.splitlines()) for file in needs.files],
        "It may also reach the agents ": [agents[name] for name in needs.possible_agents],
        "It may also reach the tools ": [tools[name] for name in needs.possible_tools],
    }
    parts = listing(program)
    if any(rows.values()):
        parts.append("\n")
    for label, items in rows.items():
        if items:
            parts += [(f"{label:<8}", "bold"), ", ".join(items), "\n"]
    workspace.terminal.note(*parts)


def highlighted(program: Program) -> list[list[Part]]:
    """Return each line of a checked program's listing, as styled parts."""
    texts = str(program).split("\n")
    lines = [list(_instruction(text)) for text in texts]
    for step in walk(parse(str(program)).instructions):
        if isinstance(step, PythonStep) and step.code:
            for index, line in enumerate(_python_lines(step.code), step.line):
                lines[index] = [texts[index][: step.margin], *line]
    return lines


def _instruction(line: str) -> Iterator[Part]:
    if head := _HEAD.match(line):
        yield head[1], "keyword"
        yield head[2] or "", "name"
        line = line[head.end() :]
    for index, piece in enumerate(_VARIABLE.split(line)):
        yield (piece, "variable") if index % 2 else piece


def _python_lines(code: str) -> list[list[Part]]:
    texts = code.split("\n")
    styles: list[list[Style | None]] = [[None] * len(text) for text in texts]
    for token, following in pairwise(tokenize.generate_tokens(io.StringIO(code).readline)):
        (first, start), (last, end), style = token.start, token.end, _style(token, following)
        for row in range(first, last + 1) if style else ():  # a string can span lines
            span = slice(start if row == first else 0, end if row == last else None)
            styles[row - 1][span] = [style] * len(texts[row - 1][span])
    return [list(_runs(text, row)) for text, row in zip(texts, styles, strict=True)]


def _style(token: tokenize.TokenInfo, following: tokenize.TokenInfo) -> Style | None:
    if token.type == tokenize.COMMENT:
        return "dim"
    if "STRING" in tokenize.tok_name[token.type]:
        return "variable"
    if token.type == tokenize.NAME and keyword.iskeyword(token.string):
        return "keyword"
    return "name" if token.type == tokenize.NAME and following.string == "(" else None


def _runs(text: str, styles: list[Style | None]) -> Iterator[Part]:
    for style, run in groupby(zip(text, styles, strict=True), key=lambda pair: pair[1]):
        piece = "".join(character for character, _ in run)
        yield (piece, style) if style else piece
