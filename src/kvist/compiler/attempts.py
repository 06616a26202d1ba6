"""One reply of the model, taken as far towards a program as it goes."""

from collections.abc import Mapping
from dataclasses import dataclass

from kvist.compiler import lints
from kvist.compiler.guessing import delegation, mends, shape
from kvist.compiler.guessing import lints as guesses
from kvist.compiler.guessing.outline import outline
from kvist.compiler.lowering import lower
from kvist.compiler.lowering.syntax import script_of
from kvist.compiler.replies import code_in, refusal_in
from kvist.compiler.script_mends import mended_script
from kvist.compiler.showing import with_results_shown
from kvist.core.messages import Reply
from kvist.errors import ProgramError
from kvist.language.checker import check
from kvist.language.instructions import walk
from kvist.language.parser import parse, script_program
from kvist.language.program import Program, script_in
from kvist.scripts.checker import check_program, missing_functions
from kvist.scripts.functions import functions_of
from kvist.scripts.syntax import Script
from kvist.values import Json

_MAX_REASON = 200
_MAX_FINDINGS = 5


@dataclass(frozen=True)
class Attempt:
    """A program with `faults` is never used. One with a single doubt is, if none is better."""

    code: str
    program: Program | None = None
    faults: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    declined: bool = False

    @property
    def findings(self) -> list[str]:
        return list(dict.fromkeys(self.faults + self.doubts))[:_MAX_FINDINGS]

    @property
    def is_usable(self) -> bool:
        return not self.faults and len(set(self.doubts)) <= 1

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """Lowest is best. A model that declines overrules its own earlier, doubtful program."""
        return not self.declined, not self.is_usable, len(self.doubts) if self.is_usable else 0


def judged(
    reply: Reply,
    request: str,
    context: Mapping[str, Json],
    is_small: bool,
    is_trained: bool,
    may_lower: bool,
) -> Attempt:
    """`is_trained` says that the model wrote it with the compiler's adapter."""
    code, functions = code_in(reply.text), functions_of(context)
    reason = "the model declined" if reply.stop == "refused" else refusal_in(code)
    if reason is not None:
        reason = " ".join(reason.split())[:_MAX_REASON] or "the model gave no reason"
        return Attempt(code, faults=(reason,), declined=True)
    if reply.stop != "complete":
        return Attempt("", faults=("the reply was cut off",))
    if is_trained and (missing := missing_functions(code, functions)):
        # It is trained to make up the function that it lacks.
        reason = f"it needs a function such as {missing[0][:_MAX_REASON]}"
        return Attempt(code, faults=(reason,), declined=True)
    unasked = tuple(shape.unasked_questions(code, request, context)) if is_small else ()
    try:
        code = delegation.redirected(code, request, context) if is_small else code
        if not (program := _lowered(code, context) if may_lower else None):
            code = mended_script(code, context)
            program = script_program(code)
            if problems := check_program(program, context):
                raise ProgramError(problems)
    except ProgramError as error:
        lines = dict(enumerate(code.split("\n"), 1))
        found = (f"in `{lines.get(p.line, '').strip()[:80]}`: {p.message}" for p in error.problems)
        return Attempt(code, faults=tuple(found), doubts=unasked)
    if not script_of(code) or not program.instructions:
        return Attempt(code, faults=("the reply holds no script",))
    faults, doubts = list[str](), list[str]()
    if script_in(program) is None:
        program = mends.mended(program, request, context) if is_small else program
        program = parse(str(with_results_shown(program, context)))  # its lines are the listing's
        faults += lints.faults(program)
        doubts += lints.doubts(program, context)
    if is_small:
        is_script = script_in(program) is not None
        steps = outline(code, functions) if is_script else program
        faults += guesses.faults(steps, request, context, may_compute=is_script)
        doubts += *guesses.doubts(steps, request, context, code if is_script else ""), *unasked
    return Attempt(code, program, tuple(faults), tuple(doubts))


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
