"""Repairs for the harmless habits of all models, which save asking again.

`repair_script` comes before lowering. Then `finish_script` completes a script that stays Python,
and `show_results` one that became line syntax. Text is edited in place, so that comments survive.
"""

import ast
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import dropwhile
from typing import TypeGuard

from kvist.compiler.analysis import changes_things, returned_type, variables_read
from kvist.compiler.imports import add_imports
from kvist.compiler.naming import fresh_name
from kvist.language.instructions import CallStep, SayStep, ToolStep, walk
from kvist.language.program import Program
from kvist.scripts.functions import Function, functions_of, identifier
from kvist.scripts.modules import MODULES
from kvist.scripts.syntax import dotted, nodes, own_nodes, tree_of
from kvist.values import Json

_VALUES = ast.Name, ast.JoinedStr, ast.Subscript, ast.Attribute, ast.BinOp


def repair_script(code: str, context: Mapping[str, Json]) -> str:
    """Remove copies of the prompt's stubs, and fix top-level `return`s and imports."""
    functions = functions_of(context)
    code = _fix_returns(_remove_records(_remove_functions(code, functions)))
    return add_imports(_remove_imports(code, functions), functions, context["scope"])


def finish_script(code: str, context: Mapping[str, Json]) -> str:
    """Call a lone function, and print a final result."""
    return _print_result(_call_lone_function(code), functions_of(context))


def _remove_functions(code: str, functions: Mapping[str, Function]) -> str:
    """A small model writes the listed functions again, with a body that is empty or made up."""
    for one in reversed(tree_of(code).body):
        if isinstance(one, ast.FunctionDef | ast.AsyncFunctionDef) and one.name in functions:
            code = _without(code, one)
    return code


def _remove_records(code: str) -> str:
    """Remove each `TypedDict` that nothing uses. One may use those before it."""
    body = tree_of(code).body
    used = Counter(node.id for node in nodes(body) if _is_read(node))
    for one in reversed(body):
        match one:
            case ast.Assign([ast.Name(name)], ast.Call(kind)) | ast.ClassDef(name, [kind]) if (
                dotted(kind).rpartition(".")[2] == "TypedDict" and not used[name]
            ):
                used.subtract(node.id for node in ast.walk(one) if _is_read(node))
                code = _without(code, one)
    return code


def _is_read(node: ast.AST) -> TypeGuard[ast.Name]:
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)


def _call_lone_function(code: str) -> str:
    match [one for one in tree_of(code).body if not isinstance(one, ast.Import | ast.ImportFrom)]:
        case [ast.FunctionDef(name, arguments) as only] if not any(ast.iter_child_nodes(arguments)):
            gives = any(getattr(one, "value", None) for one in _returns(only.body))
            return f"{code}\n\n\nprint({name}())" if gives else f"{code}\n\n\n{name}()"
    return code


def _fix_returns(code: str) -> str:
    """A `return` at the top says its value and ends."""
    body = tree_of(code).body
    for one in sorted(_returns(body), key=lambda one: (one.lineno, one.col_offset), reverse=True):
        shown = [f"print({_text(code, one.value)})"] if one.value else []
        code = _replaced(code, one, "; ".join(shown if one is body[-1] else [*shown, "exit()"]))
    return code


def _returns(body: list[ast.stmt]) -> list[ast.Return]:
    return [node for node in own_nodes(body) if isinstance(node, ast.Return)]


def _print_result(code: str, functions: Mapping[str, Function]) -> str:
    """Print a final value or result, as a notebook would."""
    body = tree_of(code).body
    match body[-1:]:
        case [
            ast.Expr(ast.Call(callee) as value)
            | ast.Assign([ast.Name()], ast.Call(callee) as value)
        ]:
            function = functions.get(identifier(dotted(callee)))
            is_silent = not any(getattr(node, "id", "") == "print" for node in nodes(body))
            if not function or (function.returns or {}).get("type") == "null":
                return code
            if not (function.is_agent or is_silent):
                return code
            if isinstance(body[-1], ast.Assign):
                return f"{code}\nprint({_text(code, body[-1].targets[0])})"
        case [ast.Expr(value)] if isinstance(value, _VALUES):
            pass
        case _:
            return code
    return _replaced(code, body[-1], f"print({_text(code, value)})")


def _remove_imports(code: str, functions: Mapping[str, Function]) -> str:
    """Remove `from tools import search`, and an unused import of what the sandbox lacks."""
    body = tree_of(code).body
    used = {node.id for node in nodes(body) if isinstance(node, ast.Name)} - functions.keys()
    for one in reversed(body):
        if isinstance(one, ast.Import | ast.ImportFrom):
            modules = {getattr(one, "module", None) or alias.name for alias in one.names}
            names = {alias.asname or alias.name.partition(".")[0] for alias in one.names}
            if not (modules <= {*MODULES, "__future__"} or names & used):
                is_alone = _text(code, one) == _lines(code, one).strip()
                code = _replaced(code, one, "" if is_alone else "pass")
    return code.strip("\n")


def _without(code: str, node: ast.stmt) -> str:
    """Remove a top-level statement, with its decorators and the empty lines after it."""
    lines, end = code.split("\n"), node.end_lineno or node.lineno
    rest = lines[end - 1].encode()[node.end_col_offset :].strip()
    if node.col_offset or rest[:1] not in (b"", b"#"):  # it shares a line
        return _replaced(code, node, "pass")
    start = min(one.lineno for one in [node, *getattr(node, "decorator_list", [])])
    return "\n".join([*lines[: start - 1], *dropwhile(lambda line: not line.strip(), lines[end:])])


def _text(code: str, node: ast.AST) -> str:
    return ast.get_source_segment(code, node) or ""


def _lines(code: str, node: ast.stmt) -> str:
    return "\n".join(code.split("\n")[node.lineno - 1 : node.end_lineno])


def _replaced(code: str, node: ast.stmt, new: str) -> str:
    lines = code.encode().split(b"\n")  # a column counts bytes
    last = node.end_lineno or node.lineno
    line = lines[node.lineno - 1][: node.col_offset] + new.encode()
    lines[node.lineno - 1 : last] = [line + lines[last - 1][node.end_col_offset :]]
    return b"\n".join(lines).decode()


def show_results(program: Program, context: Mapping[str, Json]) -> Program:
    """Say the last result, or all of them if the program may be only a series of look-ups."""
    steps = program.instructions
    if variables_read(program.instructions) or not all(
        isinstance(step, ToolStep) and not changes_things(step.tool, context) for step in steps
    ):
        return _show_last_result(program, context)
    shown = (_show_last_result(Program([step]), context) for step in steps)
    return Program([step for part in shown for step in part.instructions])


def _show_last_result(program: Program, context: Mapping[str, Json]) -> Program:
    """An agent's last answer is always shown, and a tool's if the program is otherwise silent."""
    *start, last = program.instructions
    match last:
        case CallStep():
            pass
        case ToolStep(tool) if not any(isinstance(step, SayStep) for step in walk(start)):
            if returned_type(tool, context) == "null":
                return program
        case _:
            return program
    used = set(variables_read(program.instructions))
    name = last.target or fresh_name("result", used, context["scope"])
    return Program([*start, replace(last, target=name), SayStep(f"{{{name}}}", line=last.line)])
