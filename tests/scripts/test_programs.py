"""A script as a program: its functions, its scope, its errors, and its place in line syntax."""

import asyncio
from dataclasses import dataclass
from datetime import date

import pytest
from scripts.sessions import heard, of_kind, script, session_with

from kvist import Agent, Budget, KvistError, StubCompiler, Tool, tool
from kvist.testing import ScriptedOracle


def price(item: str, count: int = 1, note: str = None) -> float:  # noqa: RUF013
    """What it costs."""
    if item == "moon":
        raise NoSuchItemError(item)
    return 2.5 * count


class NoSuchItemError(LookupError):
    pass


def test_tools_and_agents_are_its_functions():
    session = session_with(price, agents=[Agent("echo")], answers=["tar"])
    result = session.turn(
        script("""
            item = input("Which?")
            print(f"{price(item, count=3, note=None):.2f}", echo("Hi", [1, None]))
        """)
    )
    assert (result.status, result.output) == ("done", "7.50 Hi\n[1, null]")
    lines = [(e.kind, e.line) for e in session.log if getattr(e, "line", 0)]
    assert lines == [("AskHuman", 2), ("ToolCall", 3), ("AgentCall", 3), ("Say", 3)]


def test_names_that_python_cannot_have():
    schema = {"type": "object", "properties": {"from": {"type": "string"}}}
    send = Tool("mail.send-now", "Send.", schema, lambda **given: given)
    session = session_with(send)
    session.turn(script("print(mail.send_now('a'), mail_send_now(from_='b'))"))
    assert heard(session) == ["{'from': 'a'} {'from': 'b'}"]


def test_a_typed_answer_is_a_record():
    @dataclass
    class Offer:
        count: int

    seller = Agent("seller", model=ScriptedOracle(['{"count": 3}']), output=Offer)
    result = session_with(agents=[seller]).turn(script("print(seller('Quote')['count'] + 1)"))
    assert result.output == "4"


@pytest.mark.parametrize(
    ("answers", "said"),
    [
        *(
            ([word], "True")
            for word in ["yes", " Y ", "YES!", "yeah", "ok", "Sure, go ahead", "ja"]
        ),
        *(([word], "False") for word in ["no", "N", "nope.", "No, thanks", "don't"]),
        (["hm", "yes, but only the first", "no"], "False"),
    ],
)
def test_confirm_gives_a_boolean_or_asks_again(answers, said):
    assert session_with(answers=answers).turn(script("print(confirm('Go?'))")).output == said


def test_it_reads_the_scope_and_leaves_its_values_there():
    session = session_with(scope={"rate": 2, "old": 1, "kept": [1]})
    session.turn(
        script("""
            import datetime, re
            total, day, _mine = rate * 3, datetime.date(2024, 2, 29), 1
            pattern, old = re.compile("a"), lambda: 1
            kept.append((2, 3))
            def f(): pass
        """)
    )
    assert session.scope == {"rate": 2, "total": 6, "day": "2024-02-29", "kept": [1, [2, 3]]}
    assert session.turn(": {total} on {day}").output == "6 on 2024-02-29"


def test_an_equal_value_of_another_type_is_a_change():
    session = session_with(scope={"flag": 1})
    session.turn(script("flag = True"))
    assert session.scope["flag"] is True


def test_a_sleep_takes_its_time():
    code = "import time\nbegan = time.time()\ntime.sleep(0.3)\nprint(time.time() - began)"
    assert float(session_with().turn(script(code)).output) >= 0.29


def test_values_reach_a_tool_as_its_types():
    def book(day: date, seats: list[int]) -> str:
        return f"{day:%A} {seats}"

    code = "from datetime import date\nprint(book(date(2024, 2, 29), (1, 2)))"
    assert session_with(book).turn(script(code)).output == "Thursday [1, 2]"


def test_a_script_is_one_instruction_among_others():
    listing = (
        "each n in [1, 2]\n"
        "  python\n"
        '    text = """\n'
        "    end\n"
        "\n"
        '    """.strip() * n\n'
        "  end\n"
        "  say {text}\n"
        "end"
    )
    program = StubCompiler().compile(listing.replace("\n", "\r\n").replace("python", "Python:"))
    assert (str(program), program.instructions[0].body[0].op) == (listing, "python")
    session = session_with()
    session.turn(program)
    assert heard(session) == ["end", "endend"]


@pytest.mark.parametrize(
    ("source", "error"),
    [
        (script("x = 1\n\nprint(x / 0)"), "line 4, `print(x / 0)`: ZeroDivisionError: division"),
        (script("def f():\n  return {}['a']\nf()"), "line 3, `return {}['a']`: KeyError: 'a'"),
        (script("price('moon')"), "line 2, `price('moon')`: NoSuchItemError: moon"),
        (script("price('a', count='x' * 2)"), "line 2, `price('a', count='x' * 2)`: "),
        (script("import sys\nsys.exit('no stock')"), "line 3, `sys.exit('no stock')`: "),
        (script("parallel([price('a')], 0)"), "line 2, `parallel([price('a')], 0)`: ValueError"),
        ("say a\npython\n  x = 1\n  [][x]\nend", "line 4, `[][x]`: IndexError"),
    ],
)
def test_an_error_shows_the_line(source, error):
    result = session_with(price).turn(source)
    assert result.status == "failed"
    assert result.error.startswith(error)


def test_a_failed_or_refused_call_can_be_caught():
    session = session_with(price, tool(price, name="pay", approve=True), answers=["no: too dear"])
    session.turn(
        script("""
            for function, item in (price, "moon"), (pay, "tar"):
                try:
                    function(item)
                except LookupError as error:
                    print(type(error).__name__, error)
                except PermissionError as error:
                    print(error)
        """)
    )
    assert heard(session) == [
        "NoSuchItemError moon",
        "the person refused the call of pay: too dear",
    ]


def test_arguments_that_only_the_run_shows_to_be_wrong_raise_a_type_error():
    code = "try:\n  price(**{'itm': 1})\nexcept TypeError as error:\n  print(error)"
    assert "itm" in session_with(price).turn(script(code)).output


def test_each_collects_what_a_script_assigned_last():
    session = session_with()
    session.turn("each n in [1, 2]\npython\n  z = 0\n  a = n * 2\nend\nend -> all")
    assert session.scope["all"] == [2, 4]


def test_exit_ends_the_script_well():
    session = session_with()
    assert session.turn(script("x = 1\nprint('a', end='')\nexit()\nprint('b')")).status == "done"
    assert (heard(session), session.scope) == (["a"], {"x": 1})


def test_calls_in_parallel_keep_to_their_bound_and_their_order():
    running, most = set(), []

    async def fetch(n: int) -> int:
        running.add(n)
        for _ in range(500):  # until its fellows have started, if it has any
            if len(running) < 3 and max(most, default=0) < 3:
                await asyncio.sleep(0.01)
        most.append(len(running))
        await asyncio.sleep(0.001 * (10 - n))
        running.remove(n)
        return 10 // n

    code = "print(parallel((fetch(n) for n in range(10)), limit=3, return_exceptions=True))"
    output = session_with(fetch).turn(script(code)).output
    assert output.startswith("[ZeroDivisionError(")
    assert output.endswith("), 10, 5, 3, 2, 2, 1, 1, 1, 1]")
    assert max(most) == 3


def test_a_loop_of_calls_stops_at_the_budget_and_goes_on_with_more(monkeypatch):
    monkeypatch.setattr("kvist.core.decide._REQUESTS_A_PASS", 1)
    session = session_with(price)
    result = session.turn(script("print(sum(price('a') for _ in range(150)))"))
    assert (result.status, len(of_kind(session, "ToolCall"))) == ("limit", 100)
    assert session.resume(Budget(calls=200)).output == "375.0"


@pytest.mark.parametrize(
    ("source", "place", "message"),
    [
        (script("price('a')\nprise('a')"), (3, 1), "did you mean 'price'"),
        (script("é = 1; print(totl)\ntotal = 2"), (2, 14), "did you mean 'total'"),
        (script("print(x)\nx = 1"), (2, 7), "before line 3"),
        (script("price('a', cuont=2)"), (2, 12), "did you mean 'count'"),
        (script("price()"), (2, 1), "item"),
        (script("price('a', 'many')"), (2, 12), "count"),
        (script("price('a', 1, 'b', 2)"), (2, 1), "too many"),
        (script("import csv\ncsv.Reader"), (3, 1), "did you mean 'reader'"),
        (script("json.loads('1')"), (2, 1), "add `import json`"),
        (script("import requests"), (2, 8), "only through its tools"),
        (script("eval('1')"), (2, 1), "write the expression out"),
        (script("async def f(): pass"), (2, 1), "parallel("),
        (script("def f():\n  x = yield"), (3, 7), "a statement of its own"),
        (script("any((y := x) for x in 'a')\nprint(y)"), (2, 6), "use a for loop"),
        (script("class A:\n  for x in 'a': pass"), (3, 1), "a script does not support"),
        pytest.param(script("x = 1\n" * 40_000), (1, 1), "200,000 characters", id="too long"),
        (script("parallel([1])"), (2, 11), "takes calls"),
        (script("open('a')"), (2, 1), "needs a tool to read files"),
        (script("if x:\nprint(1)"), (3, 1), "indented block"),
        (script("print(“a”)"), (2, 7), "invalid character"),
        (script("return 1"), (2, 1), "outside function"),
        ("say a\npython\n    x = y\nend", (3, 9), "unknown name 'y'"),
        ("python\n  x = 1\nend\nsay {y}", (4, 5), "'y'"),
        ("python\n  x = 1", (1, 1), "has no 'end'"),
    ],
)
def test_it_is_checked_before_anything_runs(source, place, message):
    session = session_with(price)
    with pytest.raises(KvistError) as caught:
        session.turn(source)
    problem = caught.value.problems[0]
    assert (problem.line, problem.column) == place
    assert message in problem.message
    assert session.log == []
