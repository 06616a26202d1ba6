"""Read the parameters of tasks and tools, in each of the forms that the files allow."""

from dataclasses import replace
from typing import Any

from kvist.errors import nearest, unknown
from kvist.folders.contents import Parameter
from kvist.folders.reading.nodes import Node
from kvist.folders.reading.schema import NAMES, PARAMETERS, SCHEMA_KEYS, TRUTH, validated

_JSON_TYPES = ("string", "integer", "number", "boolean", "array", "object")
_TYPES = {
    **{kind: kind for kind in _JSON_TYPES},
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}


def parameters_of(node: Node) -> dict[str, Parameter]:
    """Read parameters from a node that has been validated against `PARAMETERS`."""
    specs = node.entries or {spec["name"].value: spec for spec in node if spec["name"].is_set}
    return {name: _parameter(spec) for name, spec in specs.items()}


def tool_parameters_of(node: Node) -> dict[str, Parameter]:
    """Read a tool's parameters, which may also be one whole JSON Schema."""
    if node["type"].value != "object":
        return parameters_of(validated(node, PARAMETERS, "'parameters'"))
    required = validated(node["required"], NAMES, "'required'").plain or ()
    found = parameters_of(validated(node["properties"], PARAMETERS, "'properties'"))
    return {name: replace(one, required=name in required) for name, one in found.items()}


def _parameter(spec: Node) -> Parameter:
    written = spec["type"].plain or "string"
    several = isinstance(written, list)
    kind = None if several else _TYPES.get(written.lower())
    schema: dict[str, Any] = {key: spec[key].plain for key in SCHEMA_KEYS if spec[key].is_set}
    if several or kind:
        schema["type"] = kind or written
    elif written.rstrip(".").isalpha() and nearest(written, _JSON_TYPES):
        # Hugin allows any word as a type, so only one that looks like a slip is a fault.
        spec["type"].place.warn(unknown("type", written, _JSON_TYPES))
    if spec["description"].value:
        schema["description"] = spec["description"].value
    if choices := spec.either("choices", "categories", "values", "enum").value:
        schema["enum"] = [_value(choice, kind) for choice in choices]
    elif written == "categorical":
        spec.place.warn("a categorical parameter needs a list of 'choices'")
    if isinstance(required := spec["required"].plain, list):
        schema["required"] = required
    default = _value(spec["default"] if spec["default"].is_set else spec["value"], kind)
    return Parameter(written[0] if several else written, schema, required is True, default)


def _value(node: Node, kind: str | None) -> Any:
    if not node.is_set or isinstance(node.value, list | dict):
        return node.plain
    if kind == "boolean":
        return TRUTH.get(node.written.lower(), node.value)
    return node.written if kind == "string" else node.value
