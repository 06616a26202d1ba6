from __future__ import annotations

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import pytest
from pydantic import BaseModel, Field
from tools.calling import CallFailedError, call, described, run

from kvist import Ask, KvistError, tool

if TYPE_CHECKING:
    from decimal import Decimal

    import kvist
    from kvist import Context, SharedState

TEXT, INTEGER = {"type": "string"}, {"type": "integer"}


class Book(BaseModel):
    title: str


@dataclass
class Tree:
    children: list[Tree]


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    city: Where\n        to look.\n    days (int): How far.\n\nReturns:\n    Text.",
        "Parameters\n----------\ncity : str\n    Where to look.\ndays : int\n    How far.",
        ":param city: Where to look.\n:param int days: How far.\n:returns: Text.",
    ],
)
def test_the_schema_comes_from_hints_and_docstring(section):
    def weather(city: str, days: int = 3): ...

    weather.__doc__ = f"Get the weather.\n\nIt is often wrong.\n\n{section}"
    assert described(weather)["description"] == "Get the weather.\n\nIt is often wrong."
    assert described(weather)["parameters"] == {
        "type": "object",
        "properties": {
            "city": {**TEXT, "description": "Where to look."},
            "days": {**INTEGER, "description": "How far.", "default": 3},
        },
        "required": ["city"],
        "additionalProperties": False,
    }


def test_fields():
    def page(n: Annotated[int, Field(ge=1, description="Page.")], size: int = Field(5, le=9)):
        return n, size

    made = described(page)
    assert made["parameters"]["required"] == ["n"]
    assert made["parameters"]["properties"] == {
        "n": {**INTEGER, "minimum": 1, "description": "Page."},
        "size": {**INTEGER, "maximum": 9, "default": 5},
    }
    assert run(page, n=1) == [1, 5]

    def plain(n: int, size: int = Field(5, le=9)):
        return size

    assert run(plain, n=1) == 5
    with pytest.raises(CallFailedError, match="at most 9"):
        run(plain, n=1, size=10)


def test_names_that_pydantic_keeps_for_itself():
    def odd(schema: int, json: int, model_config: int, _x: int, title: int):
        return schema + json + model_config + _x + title

    names = ["schema", "json", "model_config", "_x", "title"]
    assert described(odd)["parameters"]["properties"] == dict.fromkeys(names, INTEGER)
    assert call(odd, dict.fromkeys(names, "1")) == 5


def test_names_that_cannot_be_resolved():
    @tool
    def pay(n: int, sums: list[Decimal], a: Context, b: SharedState | None, c: kvist.Context):
        return [type(injected).__name__ for injected in (a, b, c)]

    made = described(pay)
    assert made["parameters"]["properties"] == {
        "n": INTEGER,
        "sums": {"type": "array", "items": {}},
    }
    assert run(pay, n=1, sums=[]) == ["Context", "SharedState", "Context"]


def test_definitions_are_written_in_place_unless_they_contain_themselves():
    def shelve(book: Book, tree: Tree): ...

    schema = described(shelve)["parameters"]
    assert schema["properties"]["book"]["properties"] == {"title": TEXT}
    assert "title" not in schema["properties"]["book"]
    assert list(schema["$defs"]) == ["Tree"]
    assert schema["$defs"]["Tree"]["properties"]["children"]["items"] == {"$ref": "#/$defs/Tree"}


@pytest.mark.parametrize("kind", [io.StringIO, Callable[[], int], list[io.StringIO]])
def test_a_type_with_no_json_form(kind):
    def dump(n: int, target): ...

    dump.__annotations__["target"] = kind
    with pytest.raises(KvistError, match=r"tool 'dump': parameter 'target'.*no JSON form"):
        described(dump)


@pytest.mark.parametrize(
    ("kind", "schema"),
    [
        (str, TEXT),
        (None, {"type": "null"}),
        (Book, {"type": "object", "properties": {"title": TEXT}, "required": ["title"]}),
        (str | Ask, None),
        ("str | Unheard", None),
        (io.StringIO, None),
    ],
)
def test_what_a_tool_returns(kind, schema):
    def give(): ...

    give.__annotations__["return"] = kind
    assert described(give)["returns"] == schema
