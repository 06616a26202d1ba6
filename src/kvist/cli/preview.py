"""A program as a person sees it before it runs: the listing, and what it will touch."""

import io
import keyword
import re
import tokenize
from collections.abc import Iterator
from itertools import groupby, pairwise

from kvist.cli.terminal import Part, Style
from kvist.cli.workspace import Workspace
from kvist.language.instructions import PythonStep, walk
from kvist.language.parser import parse
from kvist.language.program import Program, script_in

_HEAD = re.compile(r"(\s*(?:(?:tool|call)(?= )|\w+))((?:(?<=tool)|(?<=call)) \S+)?")
_VARIABLE = re.compile(r"((?<!\{)\{[^\W\d][\w.-]*\}| -> [\w, ]+$)")


def show(program: Program, workspace: Workspace) -> None:
    needs, script = workspace.dependencies(program), script_in(program)
    # A lone script goes without its `python` and `end`, so that its lines have their own numbers.
    lines = highlighted(program) if script is None else _python_lines(script)
    approval = dict.fromkeys(needs.approvals, " (asks first)")
    rows = {
        "Tools": [name + approval.get(name, "") for name in needs.tools],
        "Agents": [f"{name} ({model})" if model else name for name, model in needs.agents.items()],
        "Files": [" ".join(file.splitlines()) for file in needs.files],
    }
    parts: list[Part] = []
    for number, line in enumerate(lines, 1):
        parts += [(f"{number:>{len(str(len(lines))) + 1}}  ", "dim"), *line, "\n"]
    if any(rows.values()):
        parts.append("\n")
    for label, items in rows.items():
        if items:
            parts += [(f"{label:<8}", "bold"), ", ".join(items), "\n"]
    workspace.terminal.note(*parts)


def highlighted(program: Program) -> list[list[Part]]:
    """Each line of a checked program's listing."""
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
        for row in range(first, last + 1) if style else ():
            for column in range(start if row == first else 0, len(texts[row - 1])):
                if row == last and column >= end:
                    break
                styles[row - 1][column] = style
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
