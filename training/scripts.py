"""Rewrites a lesson's script into the form that a small model gets right most often.

It copies well and reasons badly. Arguments by name turn their order into copying from the
signature. A first line that names the goal, with its parameters, shows what must be looked up.
Unless the app has only file tools, every script has that line, even one that needs no tool. A model
that has learned to start the line would otherwise fill it with a tool that is beside the point.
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
    named = {*functions, "input", "open"}
    for name in file_tools(functions).values():
        functions.pop(name or "", None)
    if not functions:
        return script
    calls = [
        (node, node.func.id)
        for node in ast.walk(ast.parse(script))
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
    ]
    calls.sort(key=lambda call: (call[0].lineno, call[0].col_offset))
    goals, means = [], []
    for _, name in calls:
        function = functions.get(name)
        if function and not (function.is_agent or context["tools"][function.name]["read_only"]):
            goals.append(f"{name}({', '.join(function.parameters)})")
        elif name in named:
            means.append(name)
    script = _with_keywords(
        script, [(c, functions[name]) for c, name in calls if name in functions]
    )
    return f"{PLAN} {', '.join(dict.fromkeys(goals + means)) or 'print'}\n{script}"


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
