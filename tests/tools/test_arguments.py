import datetime
import enum
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from kvist.errors import BadValueError
from kvist.tools.definition import as_tool
from kvist.values import to_json


class Size(enum.Enum):
    SMALL = 1


@dataclass
class Line:
    name: str
    count: int = 1


class Order(BaseModel):
    lines: list[Line]


def taking(kind):
    def take(value: kind):
        return value

    return as_tool(take)


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (int, "7", 7),
        (float, "1.5", 1.5),
        (bool, "false", False),
        (int | None, "7", 7),
        (int | str, "7", "7"),
        (str, 12, "12"),
        (str, True, "true"),
        (str, {"a": ["é"]}, '{"a": ["é"]}'),
        (str | None, [1], "[1]"),
        (str, "[1]", "[1]"),
        (list[int], '["1", 2]', [1, 2]),
        (list[str], "[1]", ["1"]),
        (dict[str, int], '{"a": "1"}', {"a": 1}),
        (Literal[1, 2], "2", 2),
        (Literal["1", "2"], 2, "2"),
        (Size, "1", Size.SMALL),
        (Order, '{"lines": [{"name": 5, "count": "2"}]}', Order(lines=[Line("5", 2)])),
    ],
)
def test_a_value_takes_the_form_that_is_needed(kind, value, expected):
    result = taking(kind)._bind({"value": value})()
    assert (result, type(result)) == (expected, type(expected))


@pytest.mark.parametrize(
    "value",
    [
        *(b"\xff\xfe\xfb", Decimal("1.10"), Path("a/b"), Size.SMALL, Line("a"), {1}, (1, 2)),
        *(datetime.date(2024, 2, 29), datetime.datetime(2024, 1, 1, 5), datetime.timedelta(1.5)),
    ],
)
def test_what_one_tool_returns_another_can_take(value):
    assert taking(type(value))._bind({"value": to_json(value)})() == value


def test_null_leaves_out_an_optional_argument():
    def page(size: int = 5, after: int | None = 1):
        return size, after

    assert as_tool(page)._bind({"size": None, "after": None})() == (5, None)


@pytest.mark.parametrize("kind", [Any, list, list[list[str]]])
def test_the_function_gets_its_own_copy(kind):
    arguments = {"value": [[1]]}
    taking(kind)._bind(arguments)()[0].append("more")
    assert arguments == {"value": [[1]]}


def test_one_message_names_every_fault():
    def book(city: str, nights: int, line: Line | None): ...

    with pytest.raises(BadValueError) as caught:
        as_tool(book)._bind({"citty": "Oslo", "nights": "many", "line": {"name": "a", "cuont": 1}})
    message = str(caught.value)
    assert "argument 'city' is missing" in message
    assert "unknown argument 'citty'; did you mean 'city'?" in message
    assert "in argument 'line': unknown field 'cuont'; did you mean 'count'?" in message
    assert "argument 'nights' must be a whole number" in message
    assert "http" not in message


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (int, 1.5),
        (int, True),
        (float, "nan"),
        (str, None),
        (Size, 3),
        (list[int], "[" * 100_000),
        (list[int], ["x" * 1000] * 1000),
        (list[datetime.date], ["soon" * 1000] * 1000),
    ],
    ids=range(8),
)
def test_what_does_not_fit_is_refused_briefly(kind, value):
    with pytest.raises(BadValueError, match="'value") as caught:
        taking(kind)._bind({"value": value})
    assert len(str(caught.value)) < 2000
    assert "http" not in str(caught.value)


def mixed(name: str | Order, count: tuple[int, Size] = (), lines: dict[int, Line | int] = ()): ...


KEYS = st.sampled_from(["name", "count", "lines", "1", "int", "Line", "[key]"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "1", "[1]", "{}", "null"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(KEYS, VALUES, max_size=3) | VALUES)
def test_any_json_is_bound_or_refused(arguments):
    try:
        call = as_tool(mixed)._bind(arguments)
    except BadValueError as error:
        assert "argument" in str(error)
    else:
        assert isinstance(call.keywords["name"], str | Order)
