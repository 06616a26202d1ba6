"""Scripts that agents write."""

import pytest
from scripts.sessions import heard, of_kind, session_with

from kvist import Agent, Environment, SharedState, ToolUse, tool
from kvist.testing import FunctionOracle


def orders() -> list[dict[str, float]]:
    """All orders."""
    return [{"total": 1234.5}, {"total": 0.5}]


def secret() -> str:
    """For programs alone."""


def coder(code, *tools, requests=None, **options):
    """An agent that runs `code`, and answers with what came back."""

    def think(request):
        (requests if requests is not None else []).append(request)
        last = request.messages[-1]
        return last.text if last.role == "tool" else ToolUse("run_python", {"code": code})

    return Agent("coder", model=FunctionOracle(think), tools=[*tools, "run_python"], **options)


def test_only_what_is_printed_comes_back():
    requests = []
    code = "total = sum(order['total'] for order in orders())\nprint('Sum:')\nprint(total)"
    session = session_with(agents=[coder(code, orders, requests=requests)])
    assert session.call("coder", "Add them up").output == "Sum:\n1235.0"
    assert "def orders() -> list[dict[str, float]]" in requests[0].tools[-1].description
    assert "1234.5" not in repr(list(requests[-1].messages))
    assert (heard(session), session.scope) == ([], {})
    assert [call.tool for call in of_kind(session, "ToolCall")] == ["run_python", "orders"]
    assert session.replay() is None


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("secret()", "line 1, column 1: unknown function 'secret'"),
        ("print(home)", "unknown name 'home'"),
        ("run_python('1')", "unknown function 'run_python'"),
        ("print('so far')\n1 / 0", "so far\nline 2, `1 / 0`: ZeroDivisionError"),
        ("'a' * 10**10", "memory"),
        ("x = 1", "printed nothing"),
    ],
)
def test_the_agent_is_told_what_went_wrong(code, told):
    session = session_with(secret, agents=[coder(code, orders)], scope={"home": "Cork"})
    result = session.call("coder", "Try")
    assert result.status == "done"
    assert told in result.output


def test_it_has_the_agents_rights_to_shared_state():
    def note(namespace: str, state: SharedState) -> None:
        state[namespace]["seen"] = True

    agent = coder("note('notes')\nnote('orders')", note, namespaces={"notes": "rw"})
    session = session_with(agents=[agent])
    assert "line 2" in session.call("coder", "Note it").output
    assert (session.state["notes"], session.state["orders"]) == ({"seen": True}, {})


def test_an_approval_inside_it_outlives_the_process(folder):
    paid = []

    @tool(approve=True)
    def pay(amount: int) -> str:
        paid.append(amount)
        return f"paid {amount}"

    def opened():
        return Environment([coder("for n in 1, 2:\n  print(pay(n))", pay)], store="kvist.db")

    with opened() as env:
        result = env.session("s").call("coder", "Pay")
    for amount in 1, 2:
        [question] = result.questions
        assert (question.agent, question.arguments) == ("coder", {"amount": amount})
        with opened() as env:
            env.session("s").answer(question.id, "yes")
            result = env.session("s").resume()
    assert (result.output, paid) == ("paid 1\npaid 2", [1, 2])
