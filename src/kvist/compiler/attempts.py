"""Turning one reply of the model into a program: extract, repair, lower and check."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass

from kvist.compiler.analysis import dropped_result_errors, dropped_result_warnings
from kvist.compiler.lowering import lower
from kvist.compiler.lowering.syntax import script_of
from kvist.compiler.repairs import finish_script, repair_script, show_results
from kvist.compiler.trained_prompt import MISSING, PLAN
from kvist.core.messages import Reply
from kvist.errors import ProgramError
from kvist.language.checker import check
from kvist.language.instructions import walk
from kvist.language.parser import dedented, parse, script_program
from kvist.language.program import Program, script_in
from kvist.scripts.checker import check_program
from kvist.scripts.functions import functions_of
from kvist.scripts.syntax import Script, nodes
from kvist.values import Json

_MAX_REASON = 200
_MAX_FINDINGS = 5

_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_PLAN = re.compile(rf"\A{PLAN}\b.*")
_FENCED = re.compile(
    r"^[ \t]*```[ \t]*(\w*)[ \t]*\n(.*?)(?:```[ \t]*$|\Z)", re.DOTALL | re.MULTILINE
)
_CALL_OR_ASSIGNMENT = re.compile(r"[\w., ]+(?::[^=]*)?=|[\w.]+ ?\(")


@dataclass(frozen=True)
class Attempt:
    """What came of one reply.

    A program with `errors` is never used. One with a single warning is, if no attempt is better.
    """

    code: str
    program: Program | None = None
    errors: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    declined: bool = False

    @property
    def findings(self) -> list[str]:
        return list(dict.fromkeys(self.errors + self.warnings))[:_MAX_FINDINGS]

    @property
    def is_usable(self) -> bool:
        return not self.errors and len(set(self.warnings)) <= 1

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """Lowest is best. A model that declines overrules its own earlier, doubtful program."""
        return not self.declined, not self.is_usable, len(self.warnings) if self.is_usable else 0


def assess(reply: Reply, context: Mapping[str, Json], is_trained: bool, may_lower: bool) -> Attempt:
    """Take a reply as far towards a program as it goes.

    `is_trained` says that the reply came from the embedded model with the compiler's adapter.
    """
    code = _extract_code(_PLAN.sub("", reply.text) if is_trained else reply.text)
    if is_trained and reply.text.startswith(MISSING):
        name = "".join(reply.text.removeprefix(MISSING).split()[:1]).rstrip(",")[:_MAX_REASON]
        if name in functions_of(context):
            return Attempt("", errors=(f"it overlooked the function {name}",))
        return Attempt("", errors=(f"it needs a function such as {name}",), declined=True)
    reason = "the model declined" if reply.stop == "refused" else _refusal_in(code)
    if reason is not None:
        reason = " ".join(reason.split())[:_MAX_REASON] or "the model gave no reason"
        return Attempt(code, errors=(reason,), declined=True)
    if reply.stop != "complete":
        return Attempt("", errors=("the reply was cut off",))
    try:
        code = repair_script(code, context)
        if not (program := _lowered(code, context) if may_lower else None):
            code = finish_script(code, context)
            program = script_program(code)
            if problems := check_program(program, context):
                raise ProgramError(problems)
    except ProgramError as error:
        lines = dict(enumerate(code.split("\n"), 1))
        found = (f"in `{lines.get(p.line, '').strip()[:80]}`: {p.message}" for p in error.problems)
        return Attempt(code, errors=tuple(found))
    if not script_of(code) or not program.instructions:
        return Attempt(code, errors=("the reply holds no script",))
    if script_in(program) is not None:
        return Attempt(code, program)
    program = parse(str(show_results(program, context)))  # its lines are the listing's
    errors = tuple(dropped_result_errors(program, context))
    return Attempt(code, program, errors, tuple(dropped_result_warnings(program, context)))


def _lowered(code: str, context: Mapping[str, Json]) -> Program | None:
    """Checked instructions, or None if the script stays Python."""
    if not (program := lower(code, context)):
        return None
    imported = Script(code, ()).imported  # such as `pi`, which lowering takes for a variable
    if not check(program, {**context, "scope": [*{*context["scope"]}.difference(imported)]}):
        return program
    # Python may read a variable that only some paths bind. Any other fault is a fault there too.
    names = {*imported, *(getattr(step, "target", None) for step in walk(program.instructions))}
    if problems := check(program, {**context, "scope": [*context["scope"], *filter(None, names)]}):
        raise ProgramError(problems)
    return None


def _extract_code(reply: str) -> str:
    """The last block of Python between fences, or else the reply without the prose around it."""
    reply = _THINKING.sub("", reply.replace("\r\n", "\n").removeprefix("\ufeff"))
    blocks = _FENCED.findall(reply)
    python = [code for language, code in blocks if language.lower().startswith("py")]
    if python or blocks:
        return dedented(python[-1] if python else blocks[0][1]).strip("\n")
    code = dedented(reply).strip().strip("`")
    if _statements(code) is not None:
        return code
    lines = code.split("\n")
    kept = [n for n, line in enumerate(lines) if line.strip() and not _is_prose(line)]
    return "\n".join(lines[kept[0] : kept[-1] + 1]) if kept else ""


def _refusal_in(code: str) -> str | None:
    """The reason that the model gave for declining, if it did. One in a branch does not count."""
    script = _statements(code) or []
    for node in nodes(one for one in script if isinstance(one, ast.Expr | ast.Assign)):
        match node:
            case ast.Call(ast.Name("impossible"), [ast.Constant(str(reason))]):
                return reason
            case ast.Call(ast.Name("impossible")):
                return ""
    return None


def _statements(code: str) -> list[ast.stmt] | None:
    try:
        return script_of(code)
    except ProgramError:
        return None


def _is_prose(line: str) -> bool:
    """Prose starts with a capital, so that a faulty line of code is reported and not dropped."""
    return line[0].isupper() and not _CALL_OR_ASSIGNMENT.match(line)
