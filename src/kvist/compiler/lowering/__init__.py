"""From a simple script to the six instructions, which are easier to read than Python.

A script is lowered only if that keeps its meaning. The one licence is for the answer of a person or
an agent: a comparison with a literal ignores its case and outer spaces.
"""

from collections.abc import Mapping

from kvist.compiler.lowering.draft import Draft
from kvist.compiler.lowering.files import with_file_tools
from kvist.compiler.lowering.statements import lower_script
from kvist.compiler.lowering.syntax import NeedsPythonError, script_of
from kvist.compiler.lowering.terms import UNTYPED
from kvist.language.program import Program
from kvist.scripts.functions import functions_of
from kvist.values import Json


def lower(code: str, context: Mapping[str, Json] | None = None) -> Program | None:
    """The instructions that do what `code` says, or None if it must stay Python.

    Each instruction's `line` is its line in `code`. The program has not been checked. A syntax
    error raises `ProgramError`.
    """
    context = context or {}
    functions = functions_of(context)
    script = with_file_tools(script_of(code), functions)
    scope: dict[str, Json] = dict.fromkeys(context.get("scope") or (), UNTYPED)
    scope |= {name: {"type": kind} for name, kind in (context.get("types") or {}).items()}
    draft = Draft(script, functions, scope)
    try:
        lower_script(draft, script)
    except (NeedsPythonError, RecursionError):
        return None
    return Program(draft.instructions)
