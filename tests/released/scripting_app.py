"""What format 2 added to the app. It stands for a user's code, so never adapt it."""

from released import app

from kvist import Agent, Reply, ToolUse, Usage
from kvist.testing import FunctionOracle

# The script that the agent writes for each prompt.
SCRIPTS = {
    "Count the stock": "print(sum(parallel(stock(item) for item in ['rope', 'tar'])))",
    "Divide the stock": "print('Dividing')\nprint(stock('rope') / 0)",
    "Refund two orders": "for order in '31', '32':\n    print(refund(order))",
}


class NoSuchOrderError(LookupError):
    pass


def total(order: str) -> float:
    """What an order cost."""
    app.effects.append("total")
    if not order.isdigit():
        raise NoSuchOrderError(order)
    return int(order) * 1.25


def code(request):
    """Runs the script for its prompt, and answers with what came back."""
    last = request.messages[-1]
    return last.text if last.role == "tool" else ToolUse("run_python", {"code": SCRIPTS[last.text]})


def compile_(request):
    """Stands for the compiler's model."""
    return Reply('print(stock("rope") * 2)', usage=Usage(1, 900, 12, 0, 0.004))


def shop(store=None):
    env = app.shop(store)
    tools = [app.stock, app.refund, "run_python"]
    env.agents["coder"] = Agent("coder", "Calculate.", model=FunctionOracle(code), tools=tools)
    env.tools["total"] = total
    return env
