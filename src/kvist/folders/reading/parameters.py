"""The parameters of tasks and tools, in each way that they are written."""

from dataclasses import replace
from typing import Any

from kvist.errors import nearest, unknown
from kvist.folders.contents import Parameter
from kvist.folders.reading.conforming import TRUTH, conformed
from kvist.folders.reading.nodes import Node
from kvist.folders.reading.shapes import NAMES, PARAMETERS, SCHEMA_KEYS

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
    """`node` has the shape `PARAMETERS`."""
    specs = node.entries or {spec["name"].value: spec for spec in node if spec["name"].is_set}
    return {name: _parameter(spec) for name, spec in specs.items()}


def tool_parameters_of(node: Node) -> dict[str, Parameter]:
    """A tool may also have a whole JSON Schema in their place."""
    if node["type"].value != "object":
        return parameters_of(conformed(node, PARAMETERS, "'parameters'"))
    required = conformed(node["required"], NAMES, "'required'").plain or ()
    found = parameters_of(conformed(node["properties"], PARAMETERS, "'properties'"))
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
        spec["type"].place.fault(unknown("type", written, _JSON_TYPES), tolerated=True)
    if spec["description"].value:
        schema["description"] = spec["description"].value
    if choices := spec.either("choices", "categories", "values", "enum").value:
        schema["enum"] = [_value(choice, kind) for choice in choices]
    elif written == "categorical":
        spec.place.fault("a categorical parameter needs a list of 'choices'", tolerated=True)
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
