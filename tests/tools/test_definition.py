import asyncio
import functools
import gc
import inspect
import subprocess
import sys
import weakref
from unittest.mock import AsyncMock, Mock, create_autospec

import pytest

from kvist.errors import BadValueError, KvistError
from kvist.tools.context import Context
from kvist.tools.definition import Tool, as_tool, tool
from kvist.tools.shared_state import SharedState

SCHEMA = {
    "type": "object",
    "properties": {"n": {"type": "integer"}, "tags": {"type": "array"}},
    "required": ["n"],
}


def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


def run(thing, **arguments):
    return as_tool(thing)._bind(arguments)()


def test_a_tool_from_a_schema_gets_checked_keywords():
    echo = Tool("echo", "Echo.", SCHEMA, lambda **given: given)
    tags = [["a"]]
    given = run(echo, n="7", tags=tags)
    assert given == {"n": 7, "tags": [["a"]]}
    assert given["tags"][0] is not tags[0]
    assert (echo._spec.name, echo._spec.parameters) == ("echo", SCHEMA)
    with pytest.raises(BadValueError, match="n"):
        run(echo, n="seven")


def test_a_tool_from_a_schema_gets_what_is_injected_and_only_from_the_engine():
    def keep(n, context: Context, state: SharedState | None = None) -> list[str]:
        return [n, context, state]

    kept = Tool("keep", "", SCHEMA, keep)
    assert kept._injected == {"context": Context, "state": SharedState}
    assert kept._returns == {"type": "array", "items": {"type": "string"}}
    assert kept._bind({"n": 1}, {"context": "c", "state": "s"})() == [1, "c", "s"]
    with pytest.raises(BadValueError, match="context"):
        kept._bind({"n": 1, "context": "mine"})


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
    assert not as_tool(add).approve
    assert vars(add) == {}


def test_wrapping_keeps_an_approval_until_it_is_taken_away():
    safe = tool(approve=True)(add)
    for wrapped in (functools.partial(safe, b=2), functools.cache(safe), tool(timeout=1)(safe)):
        assert as_tool(wrapped).approve
        assert as_tool(wrapped).name == "add"
    assert as_tool(as_tool(safe), "other").approve
    assert not as_tool(tool(approve=False)(safe)).approve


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
    assert run(gap, a=1, c=5) == (1, 2, 5)


@pytest.mark.parametrize("mock", [Mock(), Mock(spec=add), create_autospec(add)])
def test_mocks(mock):
    run(mock, a=1)
    mock.assert_called_once_with(a=1)


def test_what_a_partial_has_settled_is_hidden_and_stays():
    def fetch(url, **options):
        return options

    settled = functools.partial(fetch, token="secret")
    assert "token" not in str(as_tool(settled).parameters)
    assert run(settled, url="u", page=1) == {"token": "secret", "page": 1}
    with pytest.raises(BadValueError, match="token"):
        run(settled, url="u", token="mine")


def test_a_bound_call_tells_whether_it_is_async():
    async def double(n: int):
        return n * 2

    class Doubler:
        async def __call__(self, n: int):
            return n * 2

    for thing in (
        *(double, tool(double), functools.partial(double), AsyncMock(return_value=4)),
        *(Doubler(), tool(Doubler()), Doubler().__call__, functools.partial(Doubler())),
    ):
        call = as_tool(thing)._bind({"n": 2})
        assert inspect.iscoroutinefunction(call), thing
        assert asyncio.run(call()) == 4
    assert not inspect.iscoroutinefunction(as_tool(add)._bind({"a": 1}))


def test_renaming_leaves_the_original():
    original = as_tool(add)
    assert original._spec.name == "add"
    assert as_tool(original) is original
    assert as_tool(original, "plus")._spec.name == "plus"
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
