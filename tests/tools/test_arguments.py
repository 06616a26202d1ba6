import datetime
import enum
import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Discriminator, Field, Tag
from tools.calling import CallFailedError, call, run

from kvist import Agent, Environment, ToolUse
from kvist.testing import ScriptedOracle


class Size(enum.Enum):
    SMALL = 1


@dataclass
class Line:
    name: str
    count: int = 1


class Order(BaseModel):
    lines: list[Line]


def received(kind, value):
    """What a parameter of this type gets when a model sends `value`."""
    got = []

    def take(value: kind):
        got.append(value)

    run(take, value=value)
    return got[0]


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
    result = received(kind, value)
    assert (result, type(result)) == (expected, type(expected))


@pytest.mark.parametrize(
    "value",
    [
        *(b"\xff\xfe\xfb", Decimal("1.10"), Path("a/b"), Size.SMALL, Line("a"), {1}, (1, 2)),
        *(datetime.date(2024, 2, 29), datetime.datetime(2024, 1, 1, 5), datetime.timedelta(1.5)),
    ],
)
def test_what_one_tool_returns_another_can_take(value):
    assert received(type(value), run(lambda: value)) == value


def test_null_leaves_out_an_optional_argument():
    def page(size: int = 5, after: int | None = 1):
        return size, after

    assert run(page, size=None, after=None) == [5, None]


@pytest.mark.parametrize("kind", [Any, list, list[list[str]]])
def test_the_function_gets_its_own_copy(kind):
    def change(value: kind):
        value[0].append("more")

    model = ScriptedOracle([ToolUse("change", {"value": [[1]]}), "Done."])
    session = Environment([Agent("a", model=model, tools=[change])]).session()
    session.call("a", "Go.")
    [logged] = [entry for entry in session.log if entry.kind == "ToolCall"]
    assert logged.arguments == model.requests[1].messages[1].calls[0].arguments == {"value": [[1]]}


def test_a_missing_argument_is_named_also_when_the_others_are_exact():
    def book(city: str, nights: int): ...

    with pytest.raises(CallFailedError, match="argument 'nights' is missing"):
        run(book, city="Oslo")


def test_one_message_names_every_fault():
    def book(city: str, nights: int, line: Line | None): ...

    with pytest.raises(CallFailedError) as caught:
        run(book, citty="Oslo", nights="many", line={"name": "a", "cuont": 1})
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
    with pytest.raises(CallFailedError, match="'value") as caught:
        received(kind, value)
    assert len(str(caught.value)) < 2000
    assert "http" not in str(caught.value)


def test_pydantic_judges_the_patterns_and_unions_of_a_typed_function():
    """Its schema has lost the flag and the discriminator, so it would refuse these values."""
    code = Annotated[str, Field(pattern=re.compile("^[a-z]+$", re.IGNORECASE))]
    assert received(code, "ABC") == "ABC"
    with pytest.raises(CallFailedError, match="should match pattern"):
        received(code, "123")
    either = Annotated[int, Tag("whole")] | Annotated[float, Tag("part")]
    assert received(Annotated[either, Discriminator(lambda value: "whole")], 3) == 3


def mixed(name: str | Order, count: tuple[int, Size] = (), lines: dict[int, Line | int] = ()):
    return isinstance(name, str | Order)


KEYS = st.sampled_from(["name", "count", "lines", "1", "int", "Line", "[key]"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "1", "[1]", "{}", "null"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(KEYS, VALUES, max_size=3) | VALUES)
def test_any_json_is_bound_or_refused(arguments):
    try:
        assert call(mixed, arguments) is True
    except CallFailedError as error:
        assert "argument" in str(error)
