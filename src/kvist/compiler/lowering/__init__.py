"""Lowering: translating a simple Python script to line syntax, which is easier to review.

A script is lowered only if it keeps its meaning. Anything doubtful raises `NeedsPythonError`, and
the script then stays Python. There is one deliberate difference: comparing the answer of a person
or an agent with a literal ignores case and outer spaces.

Start at `lower`. `statements` and `expressions` walk the syntax tree and emit instructions through
a `builder`. The package imports `scripts` and `language`, and nothing else of the compiler.
"""

from collections.abc import Mapping

from kvist.compiler.lowering.builder import Builder
from kvist.compiler.lowering.statements import lower_script
from kvist.compiler.lowering.syntax import FileToolRewriter, NeedsPythonError, script_of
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
    script = list(map(FileToolRewriter(functions).visit, script_of(code)))
    scope: dict[str, Json] = dict.fromkeys(context.get("scope") or (), UNTYPED)
    scope |= {name: {"type": kind} for name, kind in (context.get("types") or {}).items()}
    builder = Builder(script, functions, scope)
    try:
        lower_script(builder, script)
    except (NeedsPythonError, RecursionError):
        return None
    return Program(builder.instructions)
