"""From a small subset of Python to a program. The Python is parsed, and never executed.

What has no equivalent in line syntax is refused with its line and column, not approximated.
"""

from collections.abc import Mapping

from kvist.language.lowering.draft import Draft
from kvist.language.lowering.files import with_file_tools
from kvist.language.lowering.statements import lower_script
from kvist.language.lowering.syntax import script_of, unsupported
from kvist.language.program import Program
from kvist.scripts.functions import functions_of
from kvist.values import Json


def lower(code: str, context: Mapping[str, Json] | None = None) -> Program:
    """The program that does what `code` says, or a `ProgramError`.

    Each instruction's `line` is its line in `code`. The program has not been checked.
    """
    context = context or {}
    functions = functions_of(context)
    script = with_file_tools(script_of(code), functions)
    draft = Draft(script, functions, context.get("scope") or ())
    try:
        lower_script(draft, script)
    except RecursionError:
        raise unsupported(draft.statement, "the program is nested too deeply") from None
    return Program(draft.instructions)
