"""A support desk to try the monitor with. Its models are scripted, so it needs no download.

python examples/support_desk.py    # fills .kvist/desk.db with a few sessions
kvist monitor --app examples/support_desk.py
"""

import asyncio
import re
import time

from kvist import Agent, Budget, Environment, Reply, SharedState, ToolUse, Usage, Wait, tool
from kvist.testing import FunctionOracle

ORDERS = {
    "1042": {"item": "Cast-iron pan", "paid": 64.0, "parcel": "PK-7731"},
    "1057": {"item": "Linen apron", "paid": 29.5, "parcel": "PK-7810"},
    "1063": {"item": "Chef's knife", "paid": 118.0, "parcel": "PK-7902"},
}
AFTERTHOUGHTS = {
    "Say that more warmly.": " We are so sorry to have kept you waiting.",
    "Offer a voucher too.": " It comes with a voucher for 10 euros.",
}


def find_order(order: str, state: SharedState) -> dict:
    """Look an order up."""
    time.sleep(0.1)
    if order not in ORDERS:
        raise LookupError(f"there is no order {order}")
    state["common"]["order"] = {"id": order, **ORDERS[order]}
    return ORDERS[order]


def track_parcel(order: str) -> dict:
    """Where an order's parcel is."""
    time.sleep(0.6)
    return {"parcel": ORDERS[order]["parcel"], "status": "lost", "days_late": 9}


def read_policy(topic: str) -> str:
    """The shop's rule on a topic."""
    time.sleep(0.2)
    return "A parcel that is more than 7 days late is refunded in full."


@tool(approve=True)
def refund(order: str, amount: float) -> str:
    """Pay an order back."""
    time.sleep(0.3)
    return f"Paid {amount:.2f} euros back on order {order}."


def follow_up(days: int) -> Wait:
    """Wait some days."""
    return Wait(days * 86400)


def scripted(decide):
    """A model that takes a moment, and reports made-up usage."""

    async def reply(request):
        await asyncio.sleep(0.25)
        prompts = [m.text for m in request.messages if m.role == "user"]
        results = [m for m in request.messages if m.role == "tool"]
        answer = decide(re.search(r"\d+|$", prompts[0])[0] or "1042", results, prompts[-1])
        tokens = 300 + sum(len(m.text) for m in request.messages)
        usage = Usage(1, tokens, 40, dollars=tokens * 3e-6)
        return Reply(answer, usage=usage) if isinstance(answer, str) else Reply("", answer, usage)

    return FunctionOracle(reply)


def tracing(order, results, latest):
    if results:
        return "The carrier has lost the parcel. It is 9 days late."
    return (ToolUse("track_parcel", {"order": order}),)


def advising(order, results, latest):
    return results[0].text if results else (ToolUse("read_policy", {"topic": "late parcels"}),)


def handling(order, results, latest):
    if not results:
        return (ToolUse("find_order", {"order": order}),)
    if results[0].is_error:
        return f"I cannot find order {order}. Could you check the number?"
    if len(results) == 1:
        return (
            ToolUse("tracker", {"prompt": f"Where is the parcel of order {order}?"}),
            ToolUse("adviser", {"prompt": "What do we owe for a late parcel?"}),
        )
    if len(results) == 3:
        return (ToolUse("refund", {"order": order, "amount": ORDERS[order]["paid"]}),)
    if results[3].is_error:
        return "We will send you a **replacement** today." + AFTERTHOUGHTS.get(latest, "")
    if len(results) == 4:
        insight = f"## Lost parcel\nThe carrier lost order **{order}**. We refunded it in full."
        return (ToolUse("save_insight", {"insight": insight}),)
    return f"Sorry about your parcel.\n\n- **{results[3].text}**\n- It arrives within three days."


tracker = Agent("tracker", "Find parcels.", model=scripted(tracing), tools=[track_parcel])
adviser = Agent("adviser", "Quote the shop's rules.", model=scripted(advising), tools=[read_policy])
clerk = Agent(
    "clerk",
    "You handle complaints. Check the facts and the rules before you pay anything back.",
    model=scripted(handling),
    tools=[find_order, tracker, adviser, refund, "save_insight"],
)

LATE_PARCEL = """
ask Which order is late? -> order
tool track_parcel order={order} -> parcel
if {parcel.days_late} > 7
  call adviser What do we owe for a parcel that is {parcel.days_late} days late? -> rule
  say {rule}
else
  say It is on its way.
end
"""

env = Environment(
    [clerk, tracker, adviser],
    [find_order, track_parcel, refund, follow_up],
    programs={"late_parcel": LATE_PARCEL},
    store=".kvist/desk.db",
)


def answered(session, text):
    session.answer(session.questions[0].id, text)
    return session.resume()


def fill():
    env.session("ticket-208").call("clerk", "Order 9999 never came.")
    env.session("ticket-209").call("clerk", "Where is order 1057?", budget=Budget(calls=2))
    env.session("reminder").turn("say Refund sent.\ntool follow_up days=3\nsay Did it arrive?")
    env.session("audit").turn("tool find_order order=1000 -> order\nsay {order.item}")
    for id in "late-parcel-1", "late-parcel-2":
        env.session(id).turn(env.programs["late_parcel"])
    answered(env.session("late-parcel-1"), "1057")

    paid = env.session("ticket-210")
    paid.call("clerk", "Order 1042 is nine days late. I want my money back.")
    answered(paid, "yes")
    approval = next(entry for entry in paid.log if entry.kind == "HumanResponse")
    refused = paid.fork(approval.seq, replace="no: send a new one", id="ticket-210-refused")
    refused.resume()
    refused.branch(refused.log[-2].seq, list(AFTERTHOUGHTS))
    paid.fork(approval.seq - 1, id="ticket-210-undecided")
    env.session("ticket-211").call("clerk", "My knife, order 1063, has not arrived.")


if __name__ == "__main__":
    with env:
        if not env.store.sessions():
            fill()
    print("Now run: kvist monitor --app", __file__)
