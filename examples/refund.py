"""A refund that waits for approval, across two processes. Run it twice.

The first run asks the model, and exits with the question open. The second approves and pays.
The session is kept in shop.db in the working folder. KVIST_MODEL names another model than `local`.
"""

import sys

from kvist import Agent, Environment, tool


@tool(approve=True)
def refund(order: str, amount: float) -> str:
    """Pay an order back."""
    print(f"Paying {amount:.2f} for order {order}")
    return f"Paid back {amount:.2f} for order {order}."


clerk = Agent("clerk", "Handle refunds.", tools=[refund])

with Environment(agents=[clerk], store="shop.db") as env:
    session = env.session("ticket-7")
    if not session.history:
        result = session.call("clerk", "Refund order 12, 40 euros")
    else:
        if session.questions:
            session.answer(session.questions[0].id, "yes")
        result = session.resume()

print(f"{result.status}: {result.error or result.output or ''}".removesuffix(": "))
for question in result.questions:
    print(f"{question.text}\nRun this again to answer yes.")
sys.exit(1 if result.error else 0)
