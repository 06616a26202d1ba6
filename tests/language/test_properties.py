"""What holds for every program and every text."""

import contextlib

from hypothesis import given, settings
from hypothesis import strategies as st

from kvist.errors import BadValueError, ProgramError
from kvist.language import instructions as p
from kvist.language.checker import check
from kvist.language.evaluation import fill
from kvist.language.parser import parse
from kvist.language.placeholders import Placeholder, compose, escape
from kvist.language.program import Program
from kvist.language.schema import fit_arguments

TOKENS = [
    *'{}{}[]""\'“”„‘’\\,,:=?!@#<>.-x1  \t\n\r\x1b\x85\xa0\u2028\ufeff\ud800é→',
    *["{x}", "{x.0}", "{{x}}", " -> ", " -> x", "->", " k=", "k = ", "==", "1e999", "NaN", "null"],
    *["true", "is", "not", "empty", "and", "or", "in", "parallel", "then", "contains", "end"],
    *[" is ", " and ", " or ", " in parallel", " is empty", "greater than "],
]
STARTS = ["", "? ", "! t ", "! t k=", "@ a ", ": ", "= x ", "done", "if ", "if {x} is ", "else"]
STARTS += ["else if ", "end", "end -> x", "each x in ", "repeat ", "until {x} < "]

texts = st.lists(st.sampled_from(TOKENS), max_size=6).map("".join) | st.text(max_size=8)
names = st.sampled_from(["x", "in", "end", "is", "_", "städte", "नाम", "parallel"])
labels = st.sampled_from(["t", "math.sum", "get-it"]) | texts
targets = st.none() | names
values = st.recursive(
    texts | st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=4,
)
binary = st.sampled_from(["is", "is not", "contains", "does not contain", "<", ">", "<=", ">="])
comparisons = st.builds(p.Comparison, values, binary, values) | st.builds(
    p.Comparison, values, st.sampled_from(["is empty", "is not empty"])
)
all_of = st.lists(comparisons, min_size=1, max_size=2).map(tuple)
conditions = st.lists(all_of, min_size=1, max_size=2).map(tuple).map(p.Condition)
steps = st.one_of(
    st.builds(p.AskStep, texts, targets),
    st.builds(p.ToolStep, labels, st.dictionaries(labels, values, max_size=3), targets, targets),
    st.builds(p.CallStep, labels, texts, targets, targets),
    st.builds(p.SayStep, texts),
    st.builds(p.SetStep, names, values),
    st.just(p.DoneStep()),
)


def blocks(inner):
    body = st.lists(inner, max_size=2)
    counts = st.none() | st.integers(0, 9) | st.just("{x.n}")
    return st.one_of(
        st.builds(p.IfBlock, conditions, body, body),
        st.builds(p.EachBlock, names, values, body, st.booleans(), targets),
        st.builds(p.RepeatBlock, counts, body, st.none() | conditions),
    )


instructions = st.deferred(lambda: steps | blocks(steps | blocks(st.just(p.DoneStep()))))
programs = st.lists(instructions, min_size=1, max_size=3).map(Program)
lines = st.tuples(st.sampled_from(STARTS), texts).map("".join)
CONTEXT = {
    "tools": {"t": {"parameters": {"properties": {"k": {"type": "integer"}}}}},
    "agents": {"a": ""},
}


@settings(max_examples=150)
@given(programs)
def test_a_listing_parses_back(program):
    text = str(program)
    assert parse(text) == program
    assert text.encode().decode().splitlines() == (text.split("\n") if text else [])


@settings(max_examples=500)
@given(st.lists(lines, max_size=4).map("\n".join))
def test_any_text_gives_a_program_or_a_located_error(source):
    try:
        program = parse(source)
    except ProgramError as error:
        problems = error.problems
        assert problems
    else:
        assert parse(str(program)) == program
        problems = check(program, CONTEXT)
    typed = source.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    for problem in problems:
        assert problem.line >= 1
        assert 1 <= problem.column <= len(typed[problem.line - 1]) + 1


braced = st.lists(st.sampled_from(["{", "}", "x", ".", "{x}", " ", "{{", "}}"])).map("".join)


@given(braced | st.text())
def test_escaped_text_is_literal(text):
    assert fill(escape(text), {}) == text


@settings(max_examples=150)
@given(st.lists(braced | st.just(Placeholder("x"))))
def test_composed_text_keeps_its_parts_apart(parts):
    expected = "".join(part if isinstance(part, str) else "{y}" for part in parts)
    assert fill(compose(parts), {"x": "{y}"}) == expected


KEYWORDS = ["type", "properties", "items", "required", "enum", "const", "anyOf", "allOf", "$ref"]
KEYWORDS += ["minimum", "maxLength", "additionalProperties", "prefixItems", "x"]
schemas = st.recursive(
    st.sampled_from(
        ["string", "integer", "array", "object", "#", "#/x", "x", 1, True, False, None]
    ),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYWORDS), inner),
    max_leaves=6,
)


@settings(max_examples=100)
@given(values, schemas)
def test_a_malformed_schema_gives_a_value_or_a_clear_error(value, schema):
    with contextlib.suppress(BadValueError):
        assert fit_arguments({"it": value}, {"properties": {"it": schema}})["it"] is not ...
