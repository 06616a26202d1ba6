"""Calls of `input`, of tools and of agents: the expressions that become instructions."""

import ast
import re
from collections.abc import Callable

from kvist.errors import unknown
from kvist.language.lowering.draft import Draft
from kvist.language.lowering.syntax import quoted, unsupported
from kvist.language.lowering.terms import Term, Variable, written
from kvist.language.program import AskStep, CallStep, ToolStep
from kvist.scripts.functions import Function, identifier


def called_name(draft: Draft, call: ast.Call) -> str | None:
    """The name of what is called, or None for a method. `a.b()` may be the tool `a.b`."""
    parts, node = [], call.func
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    if not isinstance(node, ast.Name):
        return None
    name = "_".join([node.id, *reversed(parts)])
    return name if not parts or name in draft.functions else None


def result_name(draft: Draft, name: str) -> str:
    """A variable for a result that the code does not name: `get_price` gives `price`."""
    if name == "input":
        return draft.fresh("answer")
    if name in draft.functions and draft.functions[name].is_agent:
        return draft.fresh(f"{name}_reply")
    noun = re.fullmatch(r"(?:get|find|fetch|read|load|list|look_?up)_([a-z]\w*)", name)
    return draft.fresh(noun[1] if noun else f"{name}_result")


def lower_call(
    draft: Draft, call: ast.Call, name: str, target: str | None, value: Callable[[ast.expr], Term]
) -> Variable | None:
    """Emit the instruction for a call. `value` lowers its arguments."""
    if name == "input":
        if call.keywords or len(call.args) > 1:
            raise unsupported(call, "input() takes one argument, the question")
        question = draft.text(map(value, call.args)) or "Your answer?"
        draft.emit(AskStep(written(question).strip(), target))
        return draft.bind(target, {"type": "string"}) if target else None
    function = draft.functions.get(name)
    if function is None:
        raise unsupported(call, unknown("function", name, ["input", "print", *draft.functions]))
    if function.is_agent:
        draft.emit(CallStep(function.name, written(_prompt(draft, call, value)), target))
    else:
        arguments = {key: written(value(node)) for key, node in _named(call, function)}
        draft.emit(ToolStep(function.name, arguments, target))
    return draft.bind(target, function.returns) if target else None


def _prompt(draft: Draft, call: ast.Call, value: Callable[[ast.expr], Term]) -> Term:
    """An agent reads text, so each further argument is a further line of its prompt."""
    lines = [[value(node)] for node in call.args]
    for keyword in call.keywords:
        if keyword.arg is None:
            raise unsupported(keyword, "** is not supported")
        label = "" if keyword.arg in ("prompt", "task", "text") else f"{keyword.arg}: "
        lines.append([label, value(keyword.value)])
    lines = [line for line in lines if line[-1] != ""]
    if not lines:
        raise unsupported(call, f"{quoted(call)} needs a prompt that says what to do")
    return draft.text([term for line in lines for term in ("\n", *line)][1:])


def _named(call: ast.Call, function: Function) -> list[tuple[str, ast.expr]]:
    parameters = function.parameters
    if len(call.args) > len(parameters):
        signature = f"{identifier(function.name)}({', '.join(parameters)})"
        raise unsupported(call, f"too many arguments for {signature}")
    named = {p.name: node for p, node in zip(parameters.values(), call.args, strict=False)}
    for keyword in call.keywords:
        if keyword.arg is None:
            raise unsupported(keyword, "** is not supported")
        name = parameters[keyword.arg].name if keyword.arg in parameters else keyword.arg
        if name in named:
            raise unsupported(keyword, f"the argument {keyword.arg} is given twice")
        named[name] = keyword.value
    return list(named.items())
