"""The app that wrote the stores of format 1. It stands for a user's code, so never adapt it."""

import sys
from dataclasses import dataclass

from kvist import (
    Agent,
    Ask,
    Context,
    Environment,
    OracleError,
    Reply,
    SharedState,
    Task,
    Template,
    ToolUse,
    Usage,
    Wait,
    tool,
)
from kvist.testing import FunctionOracle

faults = set()  # what goes wrong while the stores are written: "crash", "outage"
effects = []

# The replies to each prompt, in order.
PLANS = {
    "Do the rounds": [
        Reply(
            "Stock first.",
            (ToolUse("stock", '{"item": "rope"}', "call-1"), ToolUse("lost", id="call-2")),
            Usage(1, 120, 30, 100, 0.002),
            extras={"signed": ["reasoning"]},
            model="scripted-1",
        ),
        [ToolUse("wait_for_state", {"key": "rope"}), ToolUse("scout", {"prompt": "Count rope"})],
        ToolUse("create_branch", {"prompts": ["Go north", "Go south"]}),
        ToolUse("save_insight", {"insight": "Refunds take three days in Tromsø."}),
        ToolUse("send_message", {"agent": "scout", "text": "Go home"}),
        ToolUse("escalate"),
        ToolUse("finish", {"result": "All in order"}),
    ],
    "Count rope": [ToolUse("count", {"item": "rope"}), "Counted"],
    "Quote rope": ["About three", '{"item": "rope", "count": 3}'],
    "Check rope": [ToolUse("stock", {"item": "rope"})],
    "Refund order 12": [ToolUse("refund", {"order": "12"})],
}


@dataclass
class Offer:
    item: str
    count: int


def think(request):
    """Follows the plan of the latest prompt, and without one repeats the last message."""
    if "outage" in faults:
        raise OracleError("the model is away")
    replies = 0
    for message in reversed(request.messages):
        replies += message.role == "assistant"
        if message.role == "user" and message.text.startswith("Go "):
            break
        if message.role == "user" and replies < len(PLANS.get(message.text, ())):
            return PLANS[message.text][replies]
    return f"Heard: {request.messages[-1].text}"


def stock(item: str) -> int:
    """How many of an item are in stock."""
    effects.append("stock")
    return 3


def count(item: str, state: SharedState) -> ToolUse:
    """Count an item, for all to see."""
    state["common"][item] = {"coils": 3}
    return ToolUse("stock", {"item": item})


def escalate(context: Context) -> str:
    """Hand over to the manager."""
    context.configure("manager", instructions="Close the matter.")
    context.hand_over("manager")
    return "escalated"


@tool(approve=True)
def refund(order: str) -> str:
    """Pay an order back."""
    effects.append("refund")
    return f"refunded {order}"


def ship(order: str) -> str:
    """Send an order off."""
    if "crash" in faults:
        sys.exit()
    effects.append("ship")
    return f"shipped {order}"


def pick() -> Ask:
    """Have the person pick a colour."""
    return Ask("Which colour?", ["red", "blue"], then=ToolUse("paint"))


def paint(answer: str) -> str:
    """Paint the boat."""
    effects.append("paint")
    return f"painted {answer}"


def ship_later(seconds: float) -> Wait:
    """Send an order off after a while."""
    return Wait(seconds, then=ToolUse("ship", {"order": "9"}))


def shop(store=None):
    model = FunctionOracle(think)
    scout = Agent("scout", "Look around.", model=model, tools=[count, stock])
    built_in = ["wait_for_state", "create_branch", "save_insight", "send_message", "finish"]
    tools = [stock, refund, escalate, scout, *built_in]
    agents = [
        scout,
        Agent("clerk", Template("Mind the shop.\n{{ learnings }}"), model=model, tools=tools),
        Agent("manager", "Decide.", model=model, tools=["finish"]),
        Agent("seller", "Quote.", model=model, output=Offer),
    ]
    tasks = [
        Task("draft", "A note on {topic}", {"topic": str}, then="sign", pass_as="note"),
        Task("sign", "Sign {note}"),
    ]
    return Environment(agents, [stock, refund, ship, pick, paint, ship_later], tasks, store=store)


env = shop()
