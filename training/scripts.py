"""Rewrites a lesson's script into the form that a small model gets right most often.

It copies well and reasons badly. Arguments by name turn their order into copying from the
signature. A first line that names the goal, with its parameters, shows what must be looked up.
"""

import ast
from collections.abc import Mapping
from typing import Any

from kvist.compiler.trained_prompt import MISSING, PLAN
from kvist.scripts.checker import missing_functions
from kvist.scripts.functions import Function, file_tools, functions_of


def as_taught(script: str, context: Mapping[str, Any], is_possible: bool) -> str:
    functions = functions_of(context)
    if not is_possible:
        return f"{MISSING} {missing_functions(script, functions)[0]}"
    for name in file_tools(functions).values():
        functions.pop(name or "", None)
    calls = [
        (node, node.func.id, functions[node.func.id])
        for node in ast.walk(ast.parse(script))
        if isinstance(node, ast.Call)
        and isinstance(node.func, ast.Name)
        and node.func.id in functions
    ]
    calls.sort(key=lambda call: (call[0].lineno, call[0].col_offset))
    goals, means = [], []
    for _, name, function in calls:
        if function.is_agent or context["tools"][function.name]["read_only"]:
            means.append(name)
        else:
            goals.append(f"{name}({', '.join(function.parameters)})")
    script = _with_keywords(script, [(call, function) for call, _, function in calls])
    return f"{PLAN} {', '.join(dict.fromkeys(goals + means))}\n{script}" if calls else script


def _with_keywords(script: str, calls: list[tuple[ast.Call, Function]]) -> str:
    lines = script.encode().split(b"\n")  # a column counts bytes
    places = [
        (argument.lineno - 1, argument.col_offset, name)
        for call, function in calls
        if len(function.parameters) > 1 and not function.is_agent
        if not any(isinstance(argument, ast.Starred) for argument in call.args)
        for argument, name in zip(call.args, function.parameters, strict=False)
    ]
    for row, column, name in sorted(places, reverse=True):
        lines[row] = lines[row][:column] + f"{name}=".encode() + lines[row][column:]
    rewritten = b"\n".join(lines).decode()
    ast.parse(rewritten)  # it raises if an argument had brackets of its own
    return rewritten
