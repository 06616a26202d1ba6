import pytest
from pydantic import BaseModel

from kvist import Agent, KvistError, Program, Runtime, Session, Tool
from kvist.language import instructions as p


class Day(BaseModel, extra="forbid"):
    rain: float


class Forecast(BaseModel, extra="forbid"):
    days: list[Day]
    later: list["Forecast"]  # so that its schema has references


def forecast(**_) -> Forecast: ...


PARAMETERS = {
    "properties": {
        "city": {"type": "string"},
        "days": {"type": "integer", "minimum": 1},
        "hours": {"type": "array", "items": {"type": "integer"}},
    },
    "required": ["city"],
}
TOOLS = [Tool("weather", "", PARAMETERS, forecast), Tool("anything", "", {}, lambda **_: None)]


def problems(source):
    try:
        Session(runtime=Runtime([Agent("writer")], TOOLS, scope={"given": 1})).compile(source)
    except KvistError as error:
        return error.problems
    return []


WEATHER = "tool weather city=Oslo -> w\n"


@pytest.mark.parametrize(
    "source",
    [
        'tool weather city=12 days="3" hours=[1, "{given}"] -> w, e\nsay {e} {w.days.0.rain}',
        "tool weather city={given} days=1{given}\ntool anything a=1 -> a\nsay {a.b.c} {{nope}}",
        "if {given} is 1\nset a = 1\nelse\nask Q -> a\nend\nsay {a}",
        "if {given} is 1\ndone\nelse\nset a = 1\nend\nsay {a}",
        "repeat\nask Q -> a\nuntil {a} is yes\nsay {a}",
        "repeat 2\nset a = 1\nend\nsay {a}",
        "each x in a, {given}\ncall writer {x} -> y\nend -> ys\nsay {ys.0}",
        WEATHER + "if {given} is 1\nask Q -> w\nend\nsay {w.other}",
        WEATHER + "repeat\nif {given} is 2\nsay {w.other}\nend\nask Q -> w\nend",
        WEATHER + "tool weather city={w} days={w.days.0.rain}",
    ],
)
def test_a_sound_program_has_no_problems(source):
    assert problems(source) == []


@pytest.mark.parametrize(
    ("source", "line", "column", "words"),
    [
        ("  !wether city=x", 1, 4, "did you mean 'weather'"),
        ("call writr Hi", 1, 6, "did you mean 'writer'"),
        ("tool writer", 1, 6, "write 'call writer'"),
        ("tool weather cty=Oslo", 1, 14, "did you mean 'city'"),
        ("tool weather days=2", 1, 6, "argument 'city' is missing"),
        ('tool weather city="days=1" days=soon', 1, 28, "must be a whole number"),
        ("tool weather city=x days=0", 1, 21, "at least 1"),
        ('tool weather city=x hours=["{given}", "x"]', 1, 21, "'hours.1' must be"),
        ("tool anything -> a, a", 1, 6, "a name each"),
        ("say {{givn}} {givn}", 1, 14, "did you mean 'given'"),
        ("set a = {a}", 1, 9, "read before it is bound"),
        ("if {given} is 1\nset a = 1\nend\nsay {a}", 4, 5, "line 2 binds it"),
        ("repeat {given}\nset a = 1\nend\nsay {a}", 4, 5, "before it is bound"),
        ("repeat 0\nset a = 1\nend\nsay {a}", 4, 5, "before it is bound"),
        ("repeat\nsay {a}\nset a = 1\nend", 2, 5, "before it is bound"),
        ("each x in {given}\nset a = 1\nend\nsay {a}", 4, 5, "before it is bound"),
        ("each x in {given}\nend\nsay {x}", 3, 5, "before it is bound"),
        ("repeat\n\nuntil {nope} is 1", 3, 7, "unknown variable 'nope'"),
        ("done\nsay {nope}", 2, 5, "unknown variable 'nope'"),
        ("ask City? → city\nsay {city}", 2, 5, "ends with ' -> city'"),
        ("if given is yes\nend", 1, 4, "write {given}"),
        ("each x in given\nend", 1, 11, "write {given}"),
        ("each x in 3\nend", 1, 6, "needs a list"),
        ("if {given} > many\nend", 1, 14, "needs a number"),
        (WEATHER + "say {w.dys}", 2, 5, "did you mean 'days'"),
        (WEATHER + "say {w.later.0.later.0.dys}", 2, 5, "did you mean 'days'"),
        (WEATHER + "say {w.days.rain}", 2, 5, "a list has no part"),
        (WEATHER + "each d in {w.days}\nsay {d.rian}\nend", 3, 5, "did you mean 'rain'"),
        (WEATHER + "tool weather city=x days={w}", 2, 21, "whole number, not an object"),
    ],
)
def test_one_slip_gives_one_located_problem(source, line, column, words):
    (problem,) = problems(source)
    assert (problem.line, problem.column) == (line, column)
    assert words in problem.message


def test_all_problems_come_in_order_and_a_failed_step_still_binds():
    found = problems("tool nope a={b} -> r\nsay {r} {c}")
    assert [(one.line, one.column) for one in found] == [(1, 6), (1, 13), (2, 9)]


def test_a_program_built_by_hand_is_located_in_its_listing():
    (problem,) = problems(Program([p.RepeatBlock(2, [p.SayStep("Hi {who}")])]))
    assert (problem.line, problem.column) == (2, 10)
