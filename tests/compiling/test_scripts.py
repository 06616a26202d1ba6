"""What a capable model is told, and what becomes of the Python that it writes."""

from dataclasses import dataclass
from datetime import date

import pytest
from scripts.sessions import Person

from kvist import (
    Agent,
    Budget,
    Environment,
    KvistError,
    LLMCompiler,
    Reply,
    Runtime,
    Session,
    ToolUse,
    Usage,
)
from kvist.testing import FunctionOracle, ScriptedOracle


@dataclass
class Sale:
    day: date
    amount: float


def sales(month: str) -> list[Sale]:
    """The sales of a month.

    Refunds are in it too, with negative amounts.

    Args:
        month: Such as 2024-02.
    """
    return [Sale(date(2024, 2, 1), 1234.5), Sale(date(2024, 2, 2), -0.25)]


def names() -> list[str]:
    return ["Ann", "ann", "", "Bo"]


def rates() -> dict[str, float]:
    return {"low": 1.5}


def shop(*replies, answers=(), scope=None, **options):
    """A session, and the requests that its compiler's model gets."""
    queue, requests = list(replies), []

    def write(request):
        requests.append(request)
        return Reply(queue.pop(0), usage=Usage(input_tokens=100, output_tokens=10))

    runtime = Runtime([], [sales, names, rates], Person(answers), scope)
    return Session(LLMCompiler(FunctionOracle(write), **options), runtime), requests


def test_the_model_sees_types_descriptions_the_date_and_earlier_turns(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    first = "total = sum(sale['amount'] for sale in sales('2024-02'))\nprint(total)"
    session, requests = shop(first, "print(1)", scope={"pin": "secret"})
    session.turn("Add up February's sales")
    session.turn("The same for March")
    told = requests[1].messages[0].text
    for part in [
        "def sales(month: str) -> list[SalesResult]",
        "'amount': float",
        "Refunds are in it too",
        "Such as 2024-02",
        f"{date.today().year}-",
        "Asia/Tokyo",
        "Add up February's sales",
        "sales('2024-02')",
        "pin: str",
    ]:
        assert part in told
    assert "secret" not in told
    assert "1234" not in told
    assert requests[0].instructions == requests[1].instructions


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("x = sales('a')[0]['amount']\nprint(f'{x:,.2f}')", ["1,234.50"]),
        ("print(', '.join(names()))", ["Ann, ann, , Bo"]),
        ("print(rates().get('high'))", ["None"]),
        ("for n, name in enumerate(names()):\n  print(n)", ["0", "1", "2", "3"]),
        ("for name in names():\n  if name == 'ann':\n    print(name)", ["ann"]),
        ("text = 'a\\n\\nb'\nfor line in text.splitlines():\n  print(line)", ["a", "", "b"]),
        ("from math import pi\nprint(pi)", ["3.141592653589793"]),
        ("import string\nprint(string.digits)", ["0123456789"]),
        ("print(math.floor(2.5))", ["2"]),
        ("from tools import names\nlen(names()) + 1", ["5"]),
        ("def main():\n  return len(names())", ["4"]),
    ],
)
def test_what_the_python_says_is_what_runs(code, said):
    session, _ = shop(code, scope={"pi": 3})
    assert session.turn("Do it").status == "done"
    assert session.runtime.io.heard == said


def test_a_simple_script_becomes_line_syntax_unless_that_is_turned_off():
    code = "month = input('Month?')\nfound = sales(month)\nprint(found)"
    lowered = shop(code)[0].compile("Do it")
    kept = shop(code, lower=False)[0].compile("Do it")
    assert [step.op for step in lowered.instructions] == ["ask", "tool", "say"]
    assert [step.op for step in kept.instructions] == ["python"]


def test_the_checkers_findings_go_back_to_the_model():
    session, requests = shop("print(len(sales(mnth='a')))", "print(len(sales(month='a')))")
    assert session.turn("Count them").output == "2"
    assert "did you mean 'month'" in requests[1].messages[-1].text


def test_it_may_ask_or_decline():
    asking = "print(len(sales(input('Which month?'))))"
    session, _ = shop(asking, "impossible('no tool sends mail')", answers=["May"])
    assert session.turn("Count the sales").output == "2"
    with pytest.raises(KvistError, match="cannot be done with these tools: no tool sends mail"):
        session.turn("Mail them")


def test_its_calls_count_in_usage_and_against_the_budget():
    replies = "print(len(nams()))", "print(len(names()))"
    session, _ = shop(*replies)
    usage = session.turn("Count them").usage
    assert (usage.calls, usage.input_tokens, usage.output_tokens) == (2, 200, 20)

    session, requests = shop(*replies)
    with pytest.raises(KvistError, match="not compiled"):
        session.turn("Count them", budget=Budget(calls=1))
    assert len(requests) == 1


@pytest.mark.parametrize("form", ["{}", "```python\n{}\n```"])
def test_a_line_of_spaces_in_a_string_is_kept(form):
    code = form.format('print(repr("""a\n   \nb"""))')
    session, _ = shop(code)
    assert session.turn("Show it").output == repr("a\n   \nb")

    model = ScriptedOracle([ToolUse("run_python", {"code": code}), "Done."])
    Environment([Agent("a", model=model, tools=["run_python"])]).session().call("a", "Go")
    assert model.requests[1].messages[-1].text == repr("a\n   \nb")
