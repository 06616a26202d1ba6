"""One reply of the model, taken as far towards a program as it goes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from kvist.core.conversation import Reply
from kvist.engine.compiling import lints
from kvist.engine.compiling.guessing import delegation, mends, shape
from kvist.engine.compiling.guessing import lints as guesses
from kvist.engine.compiling.replies import code_in, missing_functions, refusal_in
from kvist.engine.compiling.script_mends import mended_script
from kvist.engine.compiling.showing import with_results_shown
from kvist.errors import ProgramError
from kvist.language.checker import check
from kvist.language.lowering import lower
from kvist.language.parser import parse
from kvist.language.program import Program
from kvist.oracles.local.adapter import has_adapter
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


def judged(reply: Reply, request: str, context: Mapping[str, Json], is_small: bool) -> Attempt:
    code = code_in(reply.text)
    reason = "the model declined" if reply.stop == "refused" else refusal_in(code)
    if reason is not None:
        reason = " ".join(reason.split())[:_MAX_REASON] or "the model gave no reason"
        return Attempt(code, faults=(reason,), declined=True)
    if reply.stop != "complete":
        return Attempt("", faults=("the reply was cut off",))
    if has_adapter(reply.model) and (missing := missing_functions(code, context)):
        # It is trained to make up the function that it lacks.
        reason = f"it needs a function such as {missing[0][:_MAX_REASON]}"
        return Attempt(code, faults=(reason,), declined=True)
    unasked = tuple(shape.unasked_questions(code, request, context)) if is_small else ()
    redirects = [partial(delegation.redirect, request, context)] if is_small else []
    try:
        code = mended_script(code, context, *redirects)
        program = lower(code, context)
        if not program.instructions:
            return Attempt(code, faults=("the reply holds no script",))
        if problems := check(program, context):
            raise ProgramError(problems)
    except ProgramError as error:
        lines = dict(enumerate(code.split("\n"), 1))
        found = (f"in `{lines.get(p.line, '').strip()[:80]}`: {p.message}" for p in error.problems)
        return Attempt(code, faults=tuple(found), doubts=unasked)
    program = mends.mended(program, request, context) if is_small else program
    program = with_results_shown(program, context)
    program = parse(str(program))  # from here on, lines are those of the listing
    faults, doubts = tuple(lints.faults(program)), tuple(lints.doubts(program, context))
    if not is_small:
        return Attempt(code, program, faults, doubts)
    return Attempt(
        code,
        program,
        (*faults, *guesses.faults(program, request, context)),
        (*doubts, *guesses.doubts(program, request, context), *unasked),
    )
