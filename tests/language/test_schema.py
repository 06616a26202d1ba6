import json

import pytest

from kvist.errors import BadValueError
from kvist.language.schema import fit_arguments

INTEGER, STRING = {"type": "integer"}, {"type": "string"}
ORDER = {
    "type": "object",
    "properties": {"id": STRING, "lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}}},
    "required": ["id"],
    "$defs": {"Line": {"properties": {"count": INTEGER}, "additionalProperties": False}},
}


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
        (None, STRING, "must be text, not null"),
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
        (1, {"$ref": "#"}, "refers to itself"),
    ],
)
def test_does_not_fit(value, schema, message):
    with pytest.raises(BadValueError, match=message):
        fit(value, schema)


def test_arguments_are_closed_unless_the_schema_opens_them():
    with pytest.raises(BadValueError, match="unknown argument 'line'; did you mean 'lines'"):
        fit_arguments({"id": "1", "line": []}, ORDER)
    assert fit_arguments({"n": "1"}, {"additionalProperties": INTEGER}) == {"n": 1}
    assert fit_arguments({"n": "1"}, {"additionalProperties": True}) == {"n": "1"}
    assert fit_arguments({"n": "1"}, {"allOf": [{"properties": {"n": INTEGER}}]}) == {"n": 1}


def test_a_deep_value_under_a_recursive_union_is_fitted():
    options = [{"properties": {"next": {"$ref": "#"}, "kind": {"const": n}}} for n in (1, 2)]
    typed = fitted = {}
    for _ in range(60):
        typed, fitted = {"next": typed, "kind": "2"}, {"next": fitted, "kind": 2}
    assert fit(typed, {"anyOf": options}) == fitted
