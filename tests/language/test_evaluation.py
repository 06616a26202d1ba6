import pytest

from kvist.errors import BadValueError
from kvist.language.evaluation import count_of, evaluate, fill, holds, items_of
from kvist.language.parser import parse

SCOPE = {
    "x": 1,
    "order": {"total": 9.5, "content-type": "a"},
    "items": ["Ann", "b, c", 3],
    "reply": '```json\n{"tags": ["p", "q"]}\n```',
    "sly": "{x}",
    "none": None,
    "flag": True,
    "n": " 3.0\n",
    "word": " Yes ",
    "lines": "a, b\r\n\r\n c\u2028d \n",
    "blank": " ",
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{x} {{x}} {{{x}}} {{{{x}}}}", "1 {x} {1} {{x}}"),
        ('{"a": {"b": {x}}}', '{"a": {"b": 1}}'),
        ("{} { x } {1} {{ {x.} }}", "{} { x } {1} {{ {x.} }}"),
        ("{order.total} {order.content-type} {items.0} {items.-1}", "9.5 a Ann 3"),
        ("{reply.tags.1}", "q"),
        ("{sly} {none} {flag} {items}", '{x} null true ["Ann", "b, c", 3]'),
    ],
)
def test_fill(text, expected):
    assert fill(text, SCOPE) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{ordr}", "did you mean 'order'"),
        ("{order.totl}", "did you mean 'total'"),
        ("{items.3}", "no item 3; it is a list of 3"),
        ("{items.-4}", "no item -4"),
        ("{items.first}", "no item first"),
        ("{none.a}", "none is null, which has no parts"),
        ("{word.__class__}", "has no parts"),
    ],
)
def test_a_missing_part_is_named(text, message):
    with pytest.raises(BadValueError, match=message):
        fill(text, SCOPE)


def test_a_placeholder_alone_keeps_its_type_and_is_a_copy():
    assert evaluate({"k{x}": ["{x}", "{x}!", "{sly}", None]}, SCOPE) == {
        "k1": [1, "1!", "{x}", None]
    }
    evaluate("{items}", SCOPE).clear()
    assert SCOPE["items"]


@pytest.mark.parametrize(
    ("start", "value", "message"),
    [("ab", "{v}{v}", "too big"), ("a" * 9999, ["{v}", "{v}"], "too big"), (1, ["{v}"], "nested")],
    ids=["text", "list", "depth"],
)
def test_a_growing_value_is_stopped(start, value, message):
    scope = {"v": start}
    with pytest.raises(BadValueError, match=message):
        for _ in range(200):
            scope["v"] = evaluate(value, scope)


def outcome(condition):
    return holds(parse(f"if {condition}\nend").instructions[0].condition, SCOPE)


@pytest.mark.parametrize(
    "condition",
    [
        *["{word} is yes", "{word} is true", "{flag} is yes", "{flag} is not no", "{x} is not yes"],
        *["{n} is 3", "{n} > 2", "{n} <= 3", "{x} < {order.total}", "{none} is null"],
        *["{none} is empty", "{blank} is empty", "[] is empty", "{} is empty", "0 is not empty"],
        *["{word} contains ES", "{items} contains ann", '{items} contains "3"'],
        *["{items} does not contain an", "{order} contains total", "{none} does not contain u"],
        *['{reply} is {"tags": ["P", "q"]}', "straße is STRASSE", "a\xa0b is a b", "é is e\u0301"],
        *["{x} is 1 or {x} is 2 and {x} is 3", "{none} is empty or {none.a} is 1"],
    ],
)
def test_holds(condition):
    assert outcome(condition)


@pytest.mark.parametrize(
    "condition",
    [
        "{word} is y",
        "{word} is 0",
        "{flag} is 1",
        "{none} is no",
        "{n} < 3",
        "{x} is 1 and {x} is 2",
    ],
)
def test_does_not_hold(condition):
    assert not outcome(condition)


def test_ordering_needs_numbers():
    with pytest.raises(BadValueError, match=r"needs a number, but \{word\} is ' Yes '"):
        outcome("{word} > 1")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("{items}", SCOPE["items"]),
        ("{order}", ["total", "content-type"]),
        ("{reply}", ["tags"]),
        ("{lines}", ["a, b", "c\u2028d"]),
        ("{blank}", []),
        ('New York, "a, b", 3, {items.1}', ["New York", "a, b", 3, "b, c"]),
        ("[{x}, 'b']", [1, "b"]),
        ("[1, [2]]", [1, [2]]),
    ],
)
def test_items_of(value, expected):
    assert items_of(value, SCOPE) == expected


def test_counts_and_items_of_the_wrong_kind():
    assert (count_of(2, {}), count_of("{n}", SCOPE)) == (2, 3)
    for count in ("{word}", "{flag}", "{order.total}", -1):
        with pytest.raises(BadValueError, match="whole number"):
            count_of(count, SCOPE)
    with pytest.raises(BadValueError, match=r"\{none\} is null"):
        items_of("{none}", SCOPE)
