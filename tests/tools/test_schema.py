"""How the arguments of a `Tool` are checked against its JSON Schema, and converted."""

import json

import pytest
from tools.calling import CallFailedError, call

from kvist import Tool

INTEGER, STRING = {"type": "integer"}, {"type": "string"}
NUMBER = {"type": "number"}
BY_CARD_OR_CASH = {"oneOf": [{"required": ["card"]}, {"required": ["cash"]}]}
SMALL_OR_BIG = {
    "properties": {"n": INTEGER},
    "oneOf": [{"properties": {"n": {"maximum": 2}}}, {"properties": {"n": {"minimum": 5}}}],
}
ORDER = {
    "type": "object",
    "properties": {"id": STRING, "lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}}},
    "required": ["id"],
    "$defs": {"Line": {"properties": {"count": INTEGER}, "additionalProperties": False}},
}


def fit_arguments(arguments, parameters):
    return call(Tool("echo", "", parameters, lambda **given: given), arguments)


def fit(value, schema):
    """As the one argument of a tool, so references lead there."""
    moved = json.loads(json.dumps(schema).replace('"#', '"#/properties/it'))
    return fit_arguments({"it": value}, {"properties": {"it": moved}})["it"]


@pytest.mark.parametrize(
    ("value", "schema", "expected"),
    [
        (" 3 ", INTEGER, 3),
        (3.0, INTEGER, 3),
        ("2.5", {"type": "number"}, 2.5),
        ("No", {"type": "boolean"}, False),
        (12, STRING, "12"),
        ({"a": True}, STRING, '{"a": true}'),
        ('["1"]', {"type": "array", "items": INTEGER}, [1]),
        (["1", 2], {"prefixItems": [INTEGER, STRING]}, [1, "2"]),
        ("3", {"type": ["integer", "string"]}, "3"),
        ("3", {"anyOf": [INTEGER, STRING]}, "3"),
        ("3", {"oneOf": [{"type": "null"}, INTEGER]}, 3),
        ("3", {"allOf": [INTEGER, {"minimum": 3}]}, 3),
        ("2", {"enum": [1, 2]}, 2),
        (2, {"const": "2"}, "2"),
        ("x", {"type": "float"}, "x"),
        ("room 12b", {"pattern": "[0-9]+"}, "room 12b"),
        (12, {"type": "string", "pattern": "^[0-9]+$"}, "12"),
        (12, {"pattern": "^a"}, 12),
        ("Åsa", {"pattern": r"^\p{Lu}"}, "Åsa"),
        ("a1", {"pattern": "^(?=.*[0-9]).+$"}, "a1"),
        *[("x", {"pattern": broken}, "x") for broken in ("(", r"(?=a)\p{L}", "a{9999999999}", 3)],
        (2.5, {"oneOf": [INTEGER, NUMBER]}, 2.5),
        ("3", {"oneOf": [INTEGER, STRING]}, "3"),
        ("b", {"oneOf": [{"pattern": "a"}, {"pattern": "b"}]}, "b"),
        ({"card": 1}, BY_CARD_OR_CASH, {"card": 1}),
        ({"n": "7"}, SMALL_OR_BIG, {"n": 7}),
        # Options that differ only in what is not checked must not shut every value out.
        ("a@b.org", {"oneOf": [{"format": "date"}, {"format": "email"}]}, "a@b.org"),
        ([9], {"oneOf": [{"items": {"multipleOf": n}} for n in (3, 5)]}, [9]),
        ("b", {"oneOf": [{"pattern": "("}, {"$ref": "other.json"}, STRING]}, "b"),
        ("x", {"$ref": "other.json#/a"}, "x"),
        ({"id": 7, "lines": '[{"count": "2"}]'}, ORDER, {"id": "7", "lines": [{"count": 2}]}),
    ],
)
def test_fits(value, schema, expected):
    assert repr(fit(value, schema)) == repr(expected)


@pytest.mark.parametrize(
    ("value", "schema", "message"),
    [
        ("2.5", INTEGER, "must be a whole number, not '2.5'"),
        (True, INTEGER, "not true"),
        ("nan", {"type": "number"}, "must be a number"),
        ("1e999", {"type": "number"}, "must be a number"),
        ([None], {"items": STRING}, "must be text, not null"),
        ("{}", {"type": "array"}, "must be a list"),
        (True, {"enum": [1]}, "must be 1"),
        ("Celsius", {"enum": ["celsius", "kelvin"]}, "did you mean 'celsius'"),
        ("x", {"anyOf": [INTEGER, {"type": "null"}]}, "must be a whole number, not 'x'$"),
        (0, {"exclusiveMinimum": 0}, "more than 0"),
        ("11", {"type": "integer", "maximum": 10}, "at most 10"),
        ("abc", {"maxLength": 2}, "at most 2 characters"),
        ([], {"minItems": 1}, "at least 1 items"),
        ({"lines": [{"count": "x"}]}, ORDER, "'it.lines.0.count' must be .* 'it.id' is missing"),
        ({"id": "", "lines": [{"cont": 1}]}, ORDER, "'it.lines.0': unknown field 'cont'; did"),
        ("b", {"pattern": "^a"}, r"argument 'it' must match the pattern \^a, not 'b'"),
        (12, {"allOf": [{"pattern": "^a"}], "type": "string"}, "must match"),
        ("ab\n", {"pattern": "^[a-z]+$"}, "must match"),
        ("ab", {"pattern": "^(?=.*[0-9]).+$"}, "must match"),
        ("a1\n", {"pattern": "^(?=.*[0-9]).+$"}, "must match"),
        ("a" * 60 + "!", {"pattern": "^(a+)+$"}, "must match"),
        (3, {"oneOf": [INTEGER, NUMBER]}, "exactly one of its options, but fits 2"),
        ("3", {"oneOf": [INTEGER, NUMBER]}, "exactly one"),
        ({"card": 1, "cash": 1}, BY_CARD_OR_CASH, "exactly one"),
        ({}, BY_CARD_OR_CASH, "'it.card' is missing"),
        ({"n": "3"}, SMALL_OR_BIG, "at most 2"),
        (3, {"anyOf": [INTEGER], "oneOf": [{"minimum": 5}]}, "at least 5"),
        (1, {"$ref": "#"}, "refers to itself"),
    ],
)
def test_does_not_fit(value, schema, message):
    with pytest.raises(CallFailedError, match=message):
        fit(value, schema)


def test_arguments_are_closed_unless_the_schema_opens_them():
    with pytest.raises(CallFailedError, match="unknown argument 'line'; did you mean 'lines'"):
        fit_arguments({"id": "1", "line": []}, ORDER)
    assert fit_arguments({"n": "1"}, {"additionalProperties": INTEGER}) == {"n": 1}
    assert fit_arguments({"n": "1"}, {"additionalProperties": True}) == {"n": "1"}
    assert fit_arguments({"n": "1"}, {"allOf": [{"properties": {"n": INTEGER}}]}) == {"n": 1}


@pytest.mark.parametrize("union", ["anyOf", "oneOf"])
def test_a_deep_value_under_a_recursive_union_is_fitted(union):
    options = [{"properties": {"next": {"$ref": "#"}, "kind": {"const": n}}} for n in (1, 2)]
    typed = fitted = {"kind": 1}
    for _ in range(95):
        typed, fitted = {"next": typed, "kind": "2"}, {"next": fitted, "kind": 2}
    assert fit(typed, {union: options}) == fitted
