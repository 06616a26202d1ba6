"""Holds a node to its shape, so that the rest of the reader meets only the types it expects."""

from dataclasses import replace
from typing import Any

from kvist.errors import nearest
from kvist.folders.reading.nodes import Node, resolved
from kvist.folders.reading.shapes import Shape

TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

_CALLED = {
    "string": "text",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
    "array": "a list",
    "object": "a mapping of keys to values",
}


def conformed(node: Node, shape: Shape, what: str) -> Node:
    """`node` with values of the right types. What does not fit is a fault, and becomes unset."""
    if not shape or not node.is_set:
        return node
    options = shape.get("anyOf", [shape])
    for option in options:
        if (value := _fitted(node, option, what)) is not None:
            return replace(node, value=value)
    wanted = " or ".join(
        " or ".join(map(repr, option["enum"][:-1])) if "enum" in option else _called(option)
        for option in options
    )
    kinds: dict[type, str] = {list: "a list", dict: "a mapping"}
    found = kinds.get(type(node.value), repr(node.written[:60]))
    node.place.fault(f"{what} must be {wanted}, not {found}")
    return replace(node, value=None)


def _called(shape: Shape) -> str:
    return _CALLED[shape["type"][0]]


def _fitted(node: Node, shape: Shape, what: str) -> Any:
    kind = shape["type"][0]
    if isinstance(node.value, dict):
        return _entries(node, shape, what) if kind == "object" else None
    if isinstance(node.value, list):
        if kind != "array":
            return {} if kind == "object" and not node.value else None
        items = (conformed(item, shape["items"], f"an item of {what}") for item in node)
        return [item for item in items if item.is_set]
    word = node.written.strip().strip("“”‘’")
    if kind == "boolean":
        return TRUTH.get(word.lower())
    if kind in ("integer", "number"):
        number = resolved(word.replace("_", ""))
        return number if type(number) in (int, int if kind == "integer" else float) else None
    if kind != "string":
        return None
    if "enum" in shape:
        return word.lower() if word.lower() in shape["enum"] else None
    return word if shape.get("format") == "name" else node.written


def _entries(node: Node, shape: Shape, what: str) -> dict[str, Node]:
    known = shape.get("properties", {})
    entries = {}
    for key, value in node.entries.items():
        if (inner := known.get(key, shape["additionalProperties"])) is not False:
            entries[key] = conformed(value, inner, repr(key))
            continue
        hint = f"did you mean {close!r}? The" if (close := nearest(key, known)) else "the"
        message = f"unknown key {key!r} in {what}; {hint} keys are {', '.join(known)}"
        value.place.fault(message, tolerated=True)
    for key in shape.get("required", ()):
        if not node[key].is_set:
            node.place.fault(f"{what} needs the key {key!r}")
    return entries
