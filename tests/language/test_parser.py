import pytest

from kvist import KvistError, Program, StubCompiler
from kvist.language import instructions as p
from kvist.language.parser import starts_with_sign
from kvist.language.program import instruction_line

MAX_PROBLEMS, MAX_SOURCE = 200, 10_000_000
parse = StubCompiler().compile

LISTING = """\
ask Which city? -> city
tool weather city={city} days=3 -> report, error
if {error} is not empty or {report.rain} > 3 and {city} is "New York"
  done
else
  each day in {report.days} in parallel
    call writer Sum this up: {day} -> text
  end -> texts
end
set tries = 3
repeat {tries}
  say Here it is: {texts}
until {city} contains x"""


def problems(source):
    with pytest.raises(KvistError) as caught:
        parse(source)
    return caught.value.problems


def test_a_listing_has_one_line_for_each_instruction():
    program = parse(LISTING)
    assert str(program) == LISTING
    for instruction in p.walk(program.instructions):
        assert instruction_line(instruction) == LISTING.split("\n")[instruction.line - 1].strip()


def test_a_file_as_people_save_it_reads_like_a_clean_one():
    messy = "\ufeff# note\r\n\r\n" + LISTING.replace("  ", "\t").replace("\n", " \r\n\r\n")
    assert parse(messy.replace('"New York"', "“New York”")) == parse(LISTING)


@pytest.mark.parametrize("source", ["", " \n", "# only a comment"])
def test_nothing_is_an_empty_program(source):
    assert parse(source) == Program([])


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("?city", p.AskStep("city")),
        ("? city ->city", p.AskStep("city", "city")),
        ("ASK What's up? -> x", p.AskStep("What's up?", "x")),
        ('ask A 5" nail? -> x', p.AskStep('A 5" nail?', "x")),
        ("ask a -> b -> c", p.AskStep("a -> b", "c")),
        ('ask "a -> b"', p.AskStep("a -> b")),
        ("ask What is p->next", p.AskStep("What is p->next")),
        ("@w English → French", p.CallStep("w", "English → French")),
        ("call my-bot.v2: Hi -> a,b", p.CallStep("my-bot.v2", "Hi", "a", "b")),
        (": a -> b # c", p.SayStep("a -> b # c")),
        ("Say: hi", p.SayStep("hi")),
        ("say", p.SayStep("")),
        (r'say "a\n“b”"', p.SayStep("a\n“b”")),
        ('say "a" and "b"', p.SayStep('"a" and "b"')),
        ("say a\u2028b\x0cc", p.SayStep("a\u2028b\x0cc")),
        ("= n 3", p.SetStep("n", 3)),
        ("=n=3", p.SetStep("n", 3)),
        ("set größe = a -> b", p.SetStep("größe", "a -> b")),
    ],
)
def test_one_line(typed, expected):
    assert parse(typed).instructions == [expected]
    assert parse(str(Program([expected]))).instructions == [expected]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("city=New York days=3", {"city": "New York", "days": 3}),
        ("city = New York, days = 3", {"city": "New York", "days": 3}),
        ("a=“x b=1” c='y d=2' e=‘z’", {"a": "x b=1", "c": "y d=2", "e": "z"}),
        ("a=it's b=Bob's", {"a": "it's", "b": "Bob's"}),
        (
            'a={"k": "x b=1", "l": [1, null]} b=[“x”]',
            {"a": {"k": "x b=1", "l": [1, None]}, "b": ["x"]},
        ),
        ("url=http://x/?a=1&b=2 q=a == b", {"url": "http://x/?a=1&b=2", "q": "a == b"}),
        ("a= b=", {"a": "", "b": ""}),
        ("sum = a=b", {"sum": "a=b"}),
        (r'path="C:\Users\me" zip=01234', {"path": r"C:\Users\me", "zip": "01234"}),
        ("a=NaN b=-Infinity c=1e999", {"a": "NaN", "b": "-Infinity", "c": "1e999"}),
        ("a=" + "9" * 5000, {"a": "9" * 5000}),
        ('max-n=1 a.b=true "first name"=x', {"max-n": 1, "a.b": True, "first name": "x"}),
        ('a="x -> y"', {"a": "x -> y"}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_arguments(typed, expected):
    assert parse(f"!t {typed} -> r").instructions == [p.ToolStep("t", expected, "r")]


@pytest.mark.parametrize(
    ("typed", "usual"),
    [
        ("IF {a}==1 AND {b}!=2 then\nEnd If", "if {a} is 1 and {b} is not 2\nend"),
        ("if {a} IS NOT EMPTY:\nelse:\nend", "if {a} is not empty\nend"),
        ("if {a} is 'x or y'\nend", 'if {a} is "x or y"\nend'),
        ('if {a} is "empty"\nend', 'if {a} is "empty"\nend'),
        ("For Each x In {xs} In Parallel:\nend", "each x in {xs} in parallel\nend"),
        ("repeat 3 times\nend", "repeat 3\nend"),
        (
            "if {a} is 1\nelse if {a} is 2\nelse\ndone\nend",
            "if {a} is 1\nelse\n  if {a} is 2\n  else\n    done\n  end\nend",
        ),
    ],
)
def test_other_spellings_of_blocks(typed, usual):
    assert str(parse(typed)) == usual


@pytest.mark.parametrize(
    ("source", "line", "column", "words"),
    [
        ("Please summarise my notes", 1, 1, "plain language needs LLMCompiler"),
        ("Set up a meeting", 1, 5, "set name = value"),
        ("say a\n  sya b", 2, 3, "did you mean 'say'"),
        ("x = 3", 1, 1, "set name = value"),
        ("set 1x = 3", 1, 5, "cannot name a variable"),
        ("ask -> x", 1, 5, "needs a question"),
        ("ask Q -> a, b", 1, 7, "binds one name"),
        ("tool", 1, 5, "name of the tool is missing"),
        ("tool t(a=1)", 1, 6, "cannot name the tool"),
        ("tool t Paris", 1, 8, "name=value"),
        ("tool t a=1 a=2", 1, 12, "given twice"),
        ("call w -> x", 1, 7, "needs a prompt"),
        ("done now", 1, 6, "stands alone"),
        ("if {a} is 1", 1, 1, "has no 'end'"),
        ("if {a}\nend", 1, 4, "not a comparison"),
        ("if {a} is rock and roll\nend", 1, 20, "put quotes"),
        ("if {a} is\nend", 1, 10, "value is missing"),
        ("if {a} is greater than 3\nend", 1, 11, "compare with"),
        ("if {a} is 1\nelse\nelse\nend", 3, 1, "already has"),
        ("if {a} is 1\nend -> x", 2, 5, "only the 'end' of an 'each'"),
        ("each {xs}\nend", 1, 6, "each item in"),
        ("each x in {xs} -> ys\nend", 1, 16, "end -> name"),
        ("repeat -1\nend", 1, 8, "whole number"),
        ("repeat\nif {a} is 1\nuntil {a} is 2", 3, 1, "'if' on line 2 needs its 'end'"),
        ("until {a} is 1", 1, 1, "has no 'repeat'"),
        ("else", 1, 1, "has no 'if'"),
        ("end", 1, 1, "no block to close"),
        ("set x = " + "[" * 5000 + "]" * 5000, 1, 9, "nested more than 100"),
        ("repeat\n" * 5000, 101, 1, "nested more than 100"),
        ("#" * (MAX_SOURCE + 1), 1, 1, "too long"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_one_fault_gives_one_located_problem(source, line, column, words):
    (problem,) = problems(source)
    assert (problem.line, problem.column) == (line, column)
    assert words in problem.message


def test_all_problems_are_reported_up_to_a_limit():
    assert [one.line for one in problems("repeat\noops\nsay fine\ntool")] == [1, 2, 4]
    many = problems("oops\n" * 5000)
    assert (len(many), many[-1].message) == (MAX_PROBLEMS + 1, "more problems follow")


def test_the_deepest_program_prints_and_parses():
    program = parse("repeat\n" * p.MAX_NESTING + "done\n" + "end\n" * p.MAX_NESTING)
    assert parse(str(program)) == program


@pytest.mark.parametrize(
    "instruction",
    [p.AskStep("Q", "my city"), p.SetStep("x\ndone", 1), p.RepeatBlock("1\ndone", [])],
)
def test_an_ill_formed_program_is_never_printed_as_another(instruction):
    with pytest.raises(KvistError):
        str(Program([instruction]))


def test_starts_with_sign():
    assert all(map(starts_with_sign, ["?x", "\ufeff\n # note\n  ! t", "@a b", ": x", "= x 1"]))
    assert not any(map(starts_with_sign, ["", "# ?", "ask x", "What?\n? x"]))
