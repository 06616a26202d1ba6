"""Calls in a small model's Python, redirected to the agent that was meant."""

import ast
import builtins
from collections.abc import Mapping

from kvist.engine.compiling.script_mends import name_called
from kvist.engine.compiling.wording import stems, task_for, topics, words
from kvist.language.lowering.syntax import nodes
from kvist.scripts.functions import Function, functions_of
from kvist.values import Json


def redirect(request: str, context: Mapping[str, Json], script: list[ast.stmt]) -> None:
    functions = functions_of(context)
    # An agent gives an answer. A call whose result is dropped was meant to have an effect.
    dropped = {node.value for node in nodes(script) if isinstance(node, ast.Expr)}
    calls = [node for node in nodes(script) if isinstance(node, ast.Call)]
    for call in calls:
        if name_called(call) not in functions and call not in dropped:
            _delegate(call, functions)
    agents = {name: function for name, function in functions.items() if function.is_agent}
    _call_the_fitting_agent([one for one in calls if name_called(one) in agents], agents, request)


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
