"""What an expression comes to: a constant, a `Variable`, a `Text`, or a list or dict of those."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from kvist.language.conversions import type_of
from kvist.language.placeholders import Placeholder, compose, escape
from kvist.language.schema import properties
from kvist.values import Json, as_text

Term: TypeAlias = Any


@dataclass(frozen=True)
class Variable:
    """A variable or a part of one, such as `order.total`, and what is known of its type."""

    path: str
    schema: Json = None


@dataclass(frozen=True)
class Text:
    parts: tuple[str | Variable, ...]


def joined(terms: list[Term]) -> str | Text:
    """Terms one after the other, as text. None of them is a list or a dict."""
    parts: list[str | Variable] = []
    for term in terms:
        for part in term.parts if isinstance(term, Text) else [term]:
            if isinstance(part, Variable):
                parts.append(part)
            elif parts and isinstance(parts[-1], str):
                parts[-1] += as_text(part)
            elif part != "":
                parts.append(as_text(part))
    if any(isinstance(part, Variable) for part in parts):
        return Text(tuple(parts))
    return str(parts[0]) if parts else ""


def written(term: Term) -> Json:
    """A term as a value of line syntax."""
    match term:
        case str():
            return escape(term)
        case Variable():
            return str(_placeholder(term))
        case Text(parts):
            return compose(part if isinstance(part, str) else _placeholder(part) for part in parts)
        case list():
            return [written(item) for item in term]
        case dict():
            return {escape(key): written(item) for key, item in term.items()}
    return term


def _placeholder(variable: Variable) -> Placeholder:
    name, *parts = variable.path.split(".")
    return Placeholder(name, tuple(parts))


def schema_of(term: Term) -> Json:
    if isinstance(term, Variable):
        return term.schema if isinstance(term.schema, dict) else {}
    if isinstance(term, list) and term and all(kind_of(item) == "string" for item in term):
        return {"type": "array", "items": {"type": "string"}}
    return {"type": type_of(term)}


def kind_of(term: Term) -> str | None:
    """The JSON type of a term, if it is sure to be one."""
    kind = schema_of(term).get("type")
    return kind if isinstance(kind, str) else None


def part_of(variable: Variable, key: str | int) -> Variable:
    schema = schema_of(variable)
    inner = schema.get("items") if isinstance(key, int) else properties(schema).get(key)
    return Variable(f"{variable.path}.{key}", inner)
