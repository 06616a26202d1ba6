"""Calls of `input`, of tools and of agents: the expressions that become instructions."""

import ast
import re
from collections.abc import Callable

from kvist.compiler.lowering.draft import Draft
from kvist.compiler.lowering.syntax import NeedsPythonError
from kvist.compiler.lowering.terms import NUMBERS, Term, Variable, exact, kind_of, spoken, written
from kvist.errors import BadValueError
from kvist.language.instructions import AskStep, CallStep, ToolStep
from kvist.scripts.functions import Function, prompt_lines
from kvist.values import Json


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
    """Emit the instruction for a call. `value` lowers its arguments, and may give raw answers."""
    function = draft.functions.get(name)
    keywords = {keyword.arg or "": keyword.value for keyword in call.keywords}
    if name == "input" and not keywords and len(call.args) <= 1:
        question = draft.text(exact(value(node)) for node in call.args) or "Your answer?"
        draft.emit(AskStep(spoken(question).strip(), target))
        return draft.bind(Variable(target, {"type": "string"}, is_answer=True)) if target else None
    if function is None or "" in keywords:
        raise NeedsPythonError
    if function.is_agent:
        args = [exact(value(node)) for node in call.args]
        lines = prompt_lines(args, {key: exact(value(node)) for key, node in keywords.items()})
        if not lines:
            raise NeedsPythonError
        prompt = draft.text([term for line in lines for term in ("\n", *line)][1:], as_json=True)
        draft.emit(CallStep(function.name, spoken(prompt), target))
    else:
        draft.emit(
            ToolStep(function.name, _arguments(function, call.args, keywords, value), target)
        )
    is_answer = function.is_agent and function.returns == {"type": "string"}
    return draft.bind(Variable(target, function.returns, is_answer)) if target else None


def _arguments(
    function: Function,
    args: list[ast.expr],
    keywords: dict[str, ast.expr],
    value: Callable[[ast.expr], Term],
) -> dict[str, Json]:
    try:
        terms = {name: value(node) for name, node in function.arguments(args, keywords).items()}
    except BadValueError:
        raise NeedsPythonError from None
    kinds = {one.name: kind_of(Variable("", one.schema)) for one in function.parameters.values()}
    for name, term in terms.items():
        # The call itself reads text as a number, where the parameter is one.
        if not (kind_of(term) in NUMBERS and kinds.get(name) in NUMBERS):
            exact(term)
    return {name: written(term) for name, term in terms.items()}
