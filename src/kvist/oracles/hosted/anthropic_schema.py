"""An output's JSON Schema in the subset that the Messages API enforces."""

from collections.abc import Iterator
from graphlib import TopologicalSorter
from typing import Any

_Schema = dict[str, Any]


def enforceable(schema: _Schema) -> _Schema | None:
    """The schema as the SDK adapts it, or None where that would change what an answer can be."""
    from anthropic import transform_schema

    named = {f"#/$defs/{name}": part for name, part in schema.get("$defs", {}).items()}
    parts = {name: list(_within(part)) for name, part in (named | {"#": schema}).items()}
    if any(_is_open(part) for group in parts.values() for part in group):
        return None
    refers_to = {name: {p["$ref"] for p in group if "$ref" in p} for name, group in parts.items()}
    try:
        TopologicalSorter(refers_to).prepare()
        return transform_schema(schema)
    except ValueError:  # a type that holds itself, or a value of any type
        return None


def _within(schema: Any) -> Iterator[Any]:
    yield schema
    if isinstance(schema, dict):
        items = [schema["items"]] if "items" in schema else []
        variants = [part for key in ("anyOf", "oneOf", "allOf") for part in schema.get(key, ())]
        for part in *schema.get("properties", {}).values(), *items, *variants:
            yield from _within(part)


def _is_open(schema: Any) -> bool:
    """Whether it is a mapping, which the SDK would close so that only `{}` fits, or a tuple."""
    if not isinstance(schema, dict) or schema.get("additionalProperties"):
        return True
    needed = {"object": "properties", "array": "items"}.get(str(schema.get("type")))
    return needed is not None and needed not in schema
