"""The app that benchmarks/fleet.py gives its workers: two tools, with an approval between them."""

import os
import time

from kvist import Agent, Context, Environment, ToolUse, tool
from kvist.testing import FunctionOracle


def act(context: Context) -> str:
    """An effect outside the log."""
    with open("effects", "a") as effects:
        effects.write(f"{context.session} {context.entry} {context.key}\n")
    time.sleep(0.02)
    return "done"


@tool(approve=True)
def pay(context: Context) -> str:
    return act(context)


def hang() -> None:
    with open("hanging", "w") as hanging:
        hanging.write(str(os.getpid()))
    time.sleep(3600)


async def working(request):
    return [ToolUse("act"), ToolUse("pay"), "Paid."][len(request.messages) // 2]


def app(store=None):
    clerk = Agent("clerk", model=FunctionOracle(working), tools=[act, pay])
    return Environment([clerk], [hang], store=store)


env = app()
