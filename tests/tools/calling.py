"""Using one tool as a model and a compiler do. `thing` is anything that `tools=` takes."""

from kvist import Agent, Environment, Program, ToolUse
from kvist.testing import FunctionOracle


class CallFailedError(Exception):
    """The error that went back to the model."""


def call(thing, arguments, store=None):
    """The result of a model's call of the tool. The person approves it, if they are asked."""

    def model(request):
        return "Done." if request.messages[-1].tool else ToolUse(request.tools[0].name, arguments)

    with Environment([Agent("a", model=FunctionOracle(model), tools=[thing])], store=store) as env:
        session = env.session()
        for question in session.call("a", "Go.").questions:
            session.answer(question.id, "yes")
            session.resume()
        [result] = [entry for entry in session.log if entry.kind == "ToolResult"]
    if result.error is not None:
        raise CallFailedError(result.error)
    return result.value


def run(thing, /, **arguments):
    return call(thing, arguments)


def described(thing):
    """What a compiler is told of the tool, and its `name`."""
    tools = {}

    class Listener:
        def compile(self, source, context=None):
            tools.update(context["tools"])
            return Program([])

    Environment(tools=[thing]).session(compiler=Listener()).compile("anything")
    [(name, about)] = tools.items()
    return {"name": name, **about}
