"""Calls in a small model's Python, redirected to the agent that was meant."""

import ast
import builtins
from collections.abc import Mapping

from kvist.compiler.wording import stems, task_for, topics, words
from kvist.scripts.functions import Function, functions_of, identifier
from kvist.scripts.syntax import bindings, dotted, nodes, tree_of
from kvist.values import Json


def redirected(code: str, request: str, context: Mapping[str, Json]) -> str:
    tree = tree_of(code)
    try:
        before = ast.unparse(tree)
        _redirect(tree.body, request, functions_of(context))
        return code if (after := ast.unparse(tree)) == before else after
    except ValueError:  # an f-string or an integer that this Python cannot write
        return code


def _name_called(call: ast.Call) -> str:
    return identifier(dotted(call.func))


def _redirect(script: list[ast.stmt], request: str, functions: Mapping[str, Function]) -> None:
    known = {*functions, *(name for name, _ in bindings(script))}
    # An agent gives an answer. A call whose result is dropped was meant to have an effect.
    dropped = {node.value for node in nodes(script) if isinstance(node, ast.Expr)}
    calls = [node for node in nodes(script) if isinstance(node, ast.Call)]
    for call in calls:
        if _name_called(call) not in known and call not in dropped:
            _delegate(call, functions)
    agents = {name: function for name, function in functions.items() if function.is_agent}
    _call_the_fitting_agent([one for one in calls if _name_called(one) in agents], agents, request)


def _delegate(call: ast.Call, functions: Mapping[str, Function]) -> None:
    """Give a made-up `x = translator(...)` to the one agent that is described as translating."""
    if not isinstance(call.func, ast.Name) or hasattr(builtins, name := call.func.id):
        return
    wanted = stems(name) - {"get", "text"}
    able = [
        agent
        for agent, function in functions.items()
        if function.is_agent and wanted and wanted <= stems(function.description)
    ]
    if len(able) == 1:
        call.func.id = able[0]
        call.args.insert(0, ast.Constant(" ".join(words(name)).capitalize() + ":"))


def _call_the_fitting_agent(
    calls: list[ast.Call], agents: Mapping[str, Function], request: str
) -> None:
    """A lone call goes to the one agent that the request gives a task, or whose skill opens it."""
    named = [name for name, agent in agents.items() if task_for(agent.name, request)]
    verb = topics(request.split()[0])
    fitting = named or [name for name, agent in agents.items() if verb & topics(agent.description)]
    if len(fitting) == len(calls) == 1:
        calls[0].func = ast.Name(fitting[0], ast.Load())
