"""Finding the code, or the refusal, in what a model wrote."""

import ast
import re
import textwrap

from kvist.compiler.lowering.syntax import script_of
from kvist.errors import ProgramError
from kvist.scripts.syntax import nodes

_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_FENCED = re.compile(
    r"^[ \t]*```[ \t]*(\w*)[ \t]*\n(.*?)(?:```[ \t]*$|\Z)", re.DOTALL | re.MULTILINE
)
_CALL_OR_ASSIGNMENT = re.compile(r"[\w., ]+(?::[^=]*)?=|[\w.]+ ?\(")


def code_in(reply: str) -> str:
    """The last block of Python between fences, or else the reply without the prose around it."""
    reply = _THINKING.sub("", reply.replace("\r\n", "\n").removeprefix("\ufeff"))
    blocks = _FENCED.findall(reply)
    python = [code for language, code in blocks if language.lower().startswith("py")]
    if python or blocks:
        return textwrap.dedent(python[-1] if python else blocks[0][1]).strip("\n")
    code = textwrap.dedent(reply).strip().strip("`")
    if _script(code) is not None:
        return code
    lines = code.split("\n")
    kept = [n for n, line in enumerate(lines) if line.strip() and not _is_prose(line)]
    return "\n".join(lines[kept[0] : kept[-1] + 1]) if kept else ""


def refusal_in(code: str) -> str | None:
    """The reason that the model gave for declining, if it did. One in a branch is only a slip."""
    unconditional = [one for one in _script(code) or [] if isinstance(one, ast.Expr | ast.Assign)]
    for node in nodes(unconditional):
        match node:
            case ast.Call(ast.Name("impossible"), [ast.Constant(str(reason))]):
                return reason
            case ast.Call(ast.Name("impossible")):
                return ""
    return None


def _script(code: str) -> list[ast.stmt] | None:
    try:
        return script_of(code)
    except ProgramError:
        return None


def _is_prose(line: str) -> bool:
    """Prose starts with a capital, so that a faulty line of code is reported and not dropped."""
    return line[0].isupper() and not _CALL_OR_ASSIGNMENT.match(line)
