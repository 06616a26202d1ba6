"""Terms: what an expression is lowered to.

A term is a constant, a `Variable`, a `Text`, or a list or dict of terms.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

from kvist.compiler.lowering.syntax import NeedsPythonError
from kvist.language.conversions import type_of
from kvist.language.placeholders import AS_PYTHON, Placeholder, compose, escape
from kvist.language.schema import properties
from kvist.values import Json, as_text

Term: TypeAlias = Any

NUMBERS = "integer", "number"
# The schema of a variable that a context names with no type. It is taken to print as text does.
UNTYPED = {"title": "untyped"}


@dataclass(frozen=True)
class Variable:
    """A variable or a part of one, such as `order.total`, and what is known of its type.

    `is_answer` marks text from a person or an agent. `is_raw` marks an answer to which the script
    applied `strip`, `lower`, `int` or the like. Line syntax cannot do those, so the variable holds
    the answer unchanged, and may be used only where that makes no difference: in a comparison, or
    as a tool's numeric argument.
    """

    path: str
    schema: Json = None
    is_answer: bool = False
    is_raw: bool = False


@dataclass(frozen=True)
class Text:
    parts: tuple[str | Variable, ...]


def exact(term: Term) -> Term:
    """`term`, unless it is a raw answer, whose value differs from what Python would have."""
    if isinstance(term, Variable) and term.is_raw:
        raise NeedsPythonError
    return term


def concatenate(terms: list[Term]) -> str | Text:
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


def python_str(term: Term) -> Term:
    """What Python's `str` makes of a term that is no list or dict. Line syntax would give JSON."""
    is_plain = kind_of(term) in ("string", *NUMBERS) or schema_of(term) == UNTYPED
    if isinstance(term, Variable) and not is_plain:
        return Variable(f"{term.path}.{AS_PYTHON}", {"type": "string"})
    return term if isinstance(term, Variable | Text) else str(term)


def to_value(term: Term) -> Json:
    """A term as a value of line syntax."""
    match term:
        case str():
            return escape(term)
        case Variable():
            return str(_placeholder(term))
        case Text((Variable() as only,)) if kind_of(only) in NUMBERS:  # or it would stay a number
            return str(_placeholder(Variable(f"{only.path}.{AS_PYTHON}")))
        case Text():
            return to_template(term)
        case list():
            return [to_value(item) for item in term]
        case dict():
            return {escape(key): to_value(item) for key, item in term.items()}
    return term


def to_template(text: str | Text) -> str:
    """A text as the template of a `say`, `ask` or `call`."""
    parts = text.parts if isinstance(text, Text) else [text]
    return compose(part if isinstance(part, str) else _placeholder(part) for part in parts)


def _placeholder(variable: Variable) -> Placeholder:
    name, *parts = variable.path.split(".")
    return Placeholder(name, tuple(parts))


def schema_of(term: Term) -> Json:
    if isinstance(term, Variable):
        return term.schema if isinstance(term.schema, dict) else {}
    if isinstance(term, list) and len(kinds := set(map(kind_of, term))) == 1:
        return {"type": "array", "items": {"type": kinds.pop()}}
    return {"type": type_of(term)}


def kind_of(term: Term) -> str | None:
    """The JSON type of a term, if it is sure to be one."""
    schema = schema_of(term) if isinstance(term, Variable) else {"type": type_of(term)}
    kind = schema.get("type")
    return kind if isinstance(kind, str) and not schema.get("nullable") else None


def part_of(variable: Variable, key: str | int) -> Variable:
    schema = schema_of(variable)
    inner = schema.get("items") if isinstance(key, int) else properties(schema).get(key)
    return Variable(f"{variable.path}.{key}", inner)
