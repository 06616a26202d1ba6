"""One reply of the model, taken as far towards a program as it goes."""

from collections.abc import Mapping
from dataclasses import dataclass

from kvist.core.conversation import Reply
from kvist.engine.compiling import lints, shape
from kvist.engine.compiling.mends import mended
from kvist.engine.compiling.replies import code_in, refusal_in
from kvist.engine.compiling.script_mends import mended_script
from kvist.errors import ProgramError
from kvist.language.checker import check
from kvist.language.lowering import lower
from kvist.language.parser import parse
from kvist.language.program import Program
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
    def notes(self) -> list[str]:
        """The findings that make sense without the code."""
        return self.findings if self.program else list(self.doubts)

    @property
    def is_usable(self) -> bool:
        return not self.faults and len(set(self.doubts)) <= 1

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """Lowest is best. A model that declines overrules its own earlier, doubtful program."""
        return not self.declined, not self.is_usable, len(self.doubts) if self.is_usable else 0


def judged(reply: Reply, request: str, context: Mapping[str, Json]) -> Attempt:
    code = code_in(reply.text)
    reason = "the model declined" if reply.stop == "refused" else refusal_in(code)
    if reason is not None:
        reason = " ".join(reason.split())[:_MAX_REASON] or "the model gave no reason"
        return Attempt(code, faults=(reason,), declined=True)
    if reply.stop != "complete":
        return Attempt("", faults=("the reply was cut off",))
    unasked = tuple(shape.unasked_questions(code, request, context))
    try:
        code = mended_script(code, request, context)
        program = lower(code, context)
        if not program.instructions:
            return Attempt(code, faults=("the reply holds no script",))
        if problems := check(program, context):
            raise ProgramError(problems)
    except ProgramError as error:
        lines = dict(enumerate(code.split("\n"), 1))
        faults = (f"in `{lines.get(p.line, '').strip()[:80]}`: {p.message}" for p in error.problems)
        return Attempt(code, faults=tuple(faults), doubts=unasked)
    program = mended(program, request, context)
    return Attempt(
        code,
        parse(str(program)),  # from here on, lines are those of the listing
        tuple(lints.faults(program, request, context)),
        (*lints.doubts(program, request, context), *unasked),
    )
