"""Slips that are repaired, and dropped results that lead to another attempt."""

from typing import TypedDict

import pytest
from scripts.sessions import Person

from kvist import LLMCompiler, Runtime, Session, Tool, tool
from kvist.compiler.imports import add_imports
from kvist.testing import ScriptedOracle

DAY = "'2024-02-28'"


@tool(read_only=True)
def rentals() -> list[str]:
    return ["T1", "T2"]


def order_status(status: str) -> dict:
    """Set the status of an order."""
    return {"status": status}


@tool(read_only=True)
def delete_list() -> list[str]:
    """What is due to be deleted."""
    return []


@tool(read_only=True)
def pause():
    """It declares no result."""


@tool(read_only=True, approve=True)
def unlock() -> bool:
    return True


def session_for(*replies, scope=None, tools=()):
    oracle = ScriptedOracle(replies)
    tools = [rentals, order_status, delete_list, pause, unlock, "write_state", *tools]
    return Session(LLMCompiler(oracle), Runtime([], tools, Person(), scope)), oracle


def said_by(script, **options):
    session, _ = session_for(script, **options)
    result = session.turn("Do it")
    assert result.status == "done", result.error
    return " / ".join(session.runtime.io.heard)


@pytest.mark.parametrize(
    ("start", "finding"),
    [
        ("order_status('sent')", None),
        ("a = order_status('sent')\nb = order_status('paid')", None),
        ("pause()\nunlock()", None),
        ("write_state('a', 1)", None),
        ("delete_list()", "the result of delete_list must be used"),
        ("due = delete_list()", "the variable due must be used"),
        ("who = input('Who?')", "the variable who must be used"),
    ],
)
def test_a_dropped_result_is_judged_by_what_the_tool_declares(start, finding):
    session, oracle = session_for(f"{start}\nprint('Done')", "print('Done')")
    session.compile("Do it")
    assert len(oracle.requests) == (2 if finding else 1)
    assert not finding or finding in oracle.requests[1].messages[-1].text


COPIES = '''\
Part = TypedDict("Part", {"tag": str})
Whole = TypedDict("Whole", {
    "parts": list[Part],
})  # a record

class Other(typing.TypedDict):
    tag: str

@cache
def rentals() -> list[Whole]:
    """Made up."""
    return ["X"]

def pause(): ...
'''


def test_copies_of_the_stubs_are_dropped():
    session, _ = session_for(f"{COPIES}print(rentals())", f"{COPIES}# Count\nprint(len(rentals()))")
    assert [step.op for step in session.compile("List them").instructions] == ["tool", "say"]
    assert session.compile("Count them").instructions[0].code == "# Count\nprint(len(rentals()))"


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("Row = TypedDict('Row', {'n': Any})\ndef f(r: Row): print(r['n'])\nf({'n': 1})", "1"),
        ("Row = TypedDict('Row', {}); print(1)", "1"),
        ("print('a')\nreturn 'b'", "a / b"),
        ("print(math.pi)", "3.141592653589793"),  # line syntax would take it for a variable
        ("print(datetime(2024, 1, 1) + datetime.timedelta(1))", "2024-01-02 00:00:00"),
        ("print(datetime.combine(date(2024, 1, 1), time(9)))", "2024-01-01 09:00:00"),
        ("mean = mean([1, 3])\nprint(mean, sum(map(Decimal, '12')))", "2 3"),
        (f"for date in [{DAY}]:\n  print(f'é {{date.fromisoformat(date).day}}')", "é 28"),
        (f"print([date.fromisoformat(date).day for date in [{DAY}]])", "[28]"),
        ("for date in [date(2024, 1, 2)]:\n  print(date.day, date.isoformat())", "2 2024-01-02"),
        ("time = datetime(2024, 1, 1, 9)\nprint(time.strftime('%H'))", "09"),
    ],
)
def test_a_slip_is_repaired(script, said):
    assert said_by(script) == said


def test_an_import_and_a_variable_of_the_session_may_have_one_name():
    scope = {"date": "2024-02-28", "mean": 7, "csv": "a,b", "math": 1, "rentals": 0}
    script = "print(date.fromisoformat(date).day, mean([mean, 1]), *csv.reader(csv.splitlines()))"
    assert said_by(script, scope=dict(scope)) == "28 4 ['a', 'b']"
    assert said_by("print(math, math.e)", scope=dict(scope)) == "1 2.718281828459045"

    script = "print(date.today().year > 2000, len(rentals()))"
    session, _ = session_for(script, "print(date.replace('-', ''))", scope=dict(scope))
    assert [session.turn(words).output for words in ("One", "Two")] == ["True 2", "20240228"]


def test_an_import_and_a_tool_may_have_one_name():
    names = "date", "calendar.month"
    tools = [Tool(name, "", {"type": "object"}, lambda: "2024-02-28") for name in names]
    script = "print(date.fromisoformat(date()).day, calendar.month(), calendar.isleap(2024))"
    assert said_by(script, tools=tools) == "28 2024-02-28 True"


@pytest.mark.parametrize(
    "code",
    [
        "print(date, time, date.year)",
        "print(date.today(), [time.hour])\nfrom datetime import date",
        "mean = lambda xs: 0\nprint(mean([1]))",
        "def f(mean):\n  return mean([1])",
    ],
)
def test_what_is_not_the_librarys_is_not_imported(code):
    assert add_imports(code, [], []) == code


def test_an_import_leaves_the_rest_of_the_text_alone():
    future = "from __future__ import annotations\n"
    code = add_imports(f"{future}date = date.today()  # date.today()", [], [])
    assert (
        code == f"{future}from datetime import date as date_\ndate = date_.today()  # date.today()"
    )

    code = 'date = 1\nsaid = ("date.min"\n f"""date.min\n {date} {date.min}""")'
    exec(add_imports(code, [], []), names := {})
    assert names["said"] == "date.mindate.min\n 1 0001-01-01"


class Rental(TypedDict):
    back_by: str


def test_text_plus_a_number_fails_as_in_python():
    @tool(read_only=True)
    def out() -> list[Rental]:
        return [{"back_by": "2027-02-10"}]

    script = "for r in out():\n  order_status(r['back_by'] + 2)"
    result = session_for(*[script] * 3, tools=[out])[0].turn("Two more days", preview=True)
    assert result.status == "failed" and "TypeError" in result.error
