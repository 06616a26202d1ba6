import dataclasses
import functools
import gc
import inspect
import subprocess
import sys
import weakref
from unittest.mock import AsyncMock, Mock, create_autospec

import pytest
from tools.calling import CallFailedError, described, run

from kvist import Context, Environment, KvistError, SharedState, Tool, tool
from kvist.tools.definition import as_tool

SCHEMA = {
    "type": "object",
    "properties": {"n": {"type": "integer"}, "tags": {"type": "array"}},
    "required": ["n"],
}


def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


def test_a_tool_from_a_schema_gets_checked_keywords():
    echo = Tool("echo", "Echo.", SCHEMA, lambda **given: given)
    assert run(echo, n="7", tags=[["a"]]) == {"n": 7, "tags": [["a"]]}
    assert (described(echo)["name"], described(echo)["parameters"]) == ("echo", SCHEMA)
    with pytest.raises(CallFailedError, match="'n' must be a whole number"):
        run(echo, n="seven")


def test_a_tool_from_a_schema_gets_its_own_copy():
    schema = {"properties": {"tags": {}}}
    spoil = Tool("spoil", "", schema, lambda tags: tags[0].clear())
    session = Environment(tools=[spoil]).session()
    assert session.turn('! spoil tags=[["a"]]').status == "done"
    assert [e.arguments for e in session.log if e.kind == "ToolCall"] == [{"tags": [["a"]]}]


def test_a_tool_from_a_schema_gets_what_is_injected_and_only_from_the_engine():
    def keep(n, context: Context, state: SharedState | None = None) -> list[str]:
        return [str(n), type(context).__name__, type(state).__name__]

    kept = Tool("keep", "", SCHEMA, keep)
    assert described(kept)["returns"] == {"type": "array", "items": {"type": "string"}}
    assert run(kept, n=1) == ["1", "Context", "SharedState"]
    with pytest.raises(CallFailedError, match="'context' is not the caller's"):
        run(kept, n=1, context="mine")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": ""}, "name"),
        ({"name": "two words"}, "name"),
        ({"name": None}, "name"),
        ({"description": None}, "description"),
        ({"parameters": {"type": "string"}}, "JSON Schema of an object"),
        ({"parameters": ["n"]}, "JSON Schema of an object"),
        ({"parameters": {"properties": {"n": int}}}, "properties.n"),
        ({"function": "add"}, "not callable"),
        ({"approve": "no"}, "approve"),
        ({"idempotent": 1}, "idempotent"),
        ({"retries": 2}, "idempotent=True"),
        ({"retries": -1, "idempotent": True}, "retries"),
        *[({"timeout": bad}, "timeout") for bad in (0, -1, "5", True, float("nan"))],
    ],
)
def test_wrong_use(change, message):
    with pytest.raises(KvistError, match=message):
        Tool(**{"name": "t", "description": "", "parameters": SCHEMA, "function": add, **change})


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: tool(retries=1)(add), "tool 'add'.*idempotent"),
        (lambda: tool(aprove=True), "did you mean 'approve'"),
        (lambda: tool("name"), "by keyword"),
        (lambda: as_tool(3, "three"), "'three' must be a function"),
        (lambda: as_tool(add, ""), "name"),
    ],
)
def test_wrong_use_with_a_function(use, message):
    with pytest.raises(KvistError, match=message):
        use()


def test_the_decorator_leaves_the_function_alone():
    safe = tool(approve=True, name="sum", timeout=2)(add)
    assert safe(2, b=3) == tool(add)(2, 3) == 5
    assert inspect.signature(safe) == inspect.signature(add)
    made = as_tool(safe)
    assert (made.name, made.description, made.timeout) == ("sum", "Add two numbers.", 2)
    assert made.approve
    assert not described(add)["approve"]
    assert vars(add) == {}


def test_wrapping_keeps_an_approval_until_it_is_taken_away():
    safe = tool(approve=True)(add)
    for wrapped in (functools.partial(safe, b=2), functools.cache(safe), tool(timeout=1)(safe)):
        assert as_tool(wrapped).approve
        assert as_tool(wrapped).name == "add"
    assert Tool("sum", "", SCHEMA, safe).approve
    assert as_tool(as_tool(safe), "other").approve
    assert not described(tool(approve=False)(safe))["approve"]


def test_methods():
    class Till:
        def __init__(self, total):
            self.total = total

        @tool(approve=True)
        def pay(self, amount: int) -> int:
            return self.total - amount

        @tool(approve=True)
        @classmethod
        def kind(cls, amount: int):
            return cls.__name__

        @tool(approve=True)
        def __call__(self, amount: int):
            return self.total

    assert Till(5).pay(1) == 4
    for method, result in [(Till(5).pay, 3), (Till(9).pay, 7), (Till.kind, "Till"), (Till(1), 1)]:
        assert as_tool(method).approve
        assert run(method, amount="2") == result


def test_any_callable():
    def total(scale, *numbers: int):
        return scale * sum(numbers)

    def gap(a, b=2, c=3, /):
        return a, b, c

    assert run(len, obj=[1, 2]) == 2
    assert run(str.upper, self="a") == "A"
    assert run(dict, a=1) == {"a": 1}
    assert run(lambda x: x, x={"a": 1}) == {"a": 1}
    assert run(lambda **k: k, func=1) == {"func": 1}
    assert run(functools.partial(add, 5), b=2) == 7
    assert run(tool(functools.partial(add, 5)), b="2") == 7
    assert run(total, scale=2, numbers=["1", 2]) == 6
    assert run(gap, a=1, c=5) == [1, 2, 5]


@pytest.mark.parametrize("mock", [Mock(), Mock(spec=add), create_autospec(add)])
def test_mocks(mock):
    as_tool(mock)._bind({"a": 1}, {})()
    mock.assert_called_once_with(a=1)


def test_what_a_partial_has_settled_is_hidden_and_stays():
    def fetch(url, **options):
        return options

    settled = functools.partial(fetch, token="secret")
    assert "token" not in str(as_tool(settled).parameters)
    assert run(settled, url="u", page=1) == {"token": "secret", "page": 1}
    with pytest.raises(CallFailedError, match="'token' is not the caller's"):
        run(settled, url="u", token="mine")


def test_whatever_is_async_is_awaited():
    async def double(n: int):
        return n * 2

    class Doubler:
        async def __call__(self, n: int):
            return n * 2

    for thing in (
        *(double, tool(double), functools.partial(double), AsyncMock(return_value=4)),
        *(Doubler(), tool(Doubler()), Doubler().__call__, functools.partial(Doubler())),
    ):
        assert run(thing, n=2) == 4, thing
        assert as_tool(thing)._is_async, thing
    assert not as_tool(add)._is_async


def test_renaming_leaves_the_original():
    original = as_tool(add)
    assert original.name == "add"
    assert as_tool(original) is original
    assert as_tool(original, "plus").name == "plus"
    assert run(as_tool(original, "plus"), a="1") == 2
    assert original.name == "add"


def test_signatures_are_kept_apart_and_forgotten():
    def make(kind):
        def convert(value: kind):
            return value

        return convert

    for kind in [int, str] * 10:
        assert run(make(kind), value="1") == kind("1")
    function = make(int)
    assert as_tool(function)._signature is as_tool(function)._signature
    references = weakref.ref(function), weakref.ref(as_tool(function)._signature)
    del function
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_decorating_imports_nothing_heavy():
    code = "import sys, kvist.tools.files; print({'pydantic', 'docstring_parser'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_tool_that_exists_takes_options_as_a_copy():
    plain = Tool("look", "", {}, dict, timeout=3)
    marked = tool(plain, read_only=True, name="peek")
    assert (marked.name, marked.read_only, marked.timeout) == ("peek", True, 3)
    assert marked.idempotent and not plain.read_only
    assert not tool(marked, read_only=False).idempotent


def test_a_change_to_one_tools_schema_reaches_no_other_of_its_function():
    first = as_tool(add)
    first.parameters["properties"]["a"]["type"] = "string"
    first.parameters["required"].append("b")
    second = as_tool(add).parameters
    assert (second["properties"]["a"]["type"], second["required"]) == ("integer", ["a"])


def test_a_schema_given_in_place_of_a_functions_own_is_checked():
    with pytest.raises(KvistError, match="JSON Schema of an object"):
        dataclasses.replace(as_tool(add), parameters={"type": "array"})
