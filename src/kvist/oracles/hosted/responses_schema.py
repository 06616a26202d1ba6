"""An output's JSON Schema as the Responses API takes it: strict wherever that can say the same."""

from typing import Any

from kvist.values import as_text

_Schema = dict[str, Any]

_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems")
_KEPT = ("type", "title", "description", "enum", "const", "multipleOf", *_BOUNDS)
_REPLACED = ("default", "discriminator", "examples", "required")


class _NotStrictError(Exception):
    pass


def output_format(schema: _Schema) -> _Schema:
    named = {"type": "json_schema", "name": "output"}
    try:
        return named | {"schema": _strict(schema), "strict": True}
    except _NotStrictError:
        return named | {"schema": schema, "strict": False}


def _strict(schema: Any) -> _Schema:
    """Every object closed, and every field required."""
    if not isinstance(schema, dict):
        raise _NotStrictError
    if "$ref" in schema and "$defs" not in schema:
        return {"$ref": schema["$ref"]}  # nothing may stand beside it
    strict: _Schema = {}
    for keyword, value in schema.items():
        if keyword in ("properties", "$defs"):
            strict[keyword] = {name: _strict(part) for name, part in value.items()}
        elif keyword in ("anyOf", "oneOf"):
            strict["anyOf"] = [_strict(part) for part in value]
        elif keyword == "items":
            strict[keyword] = _strict(value)
        elif keyword in _KEPT or (keyword == "format" and value in _FORMATS):
            strict[keyword] = value
        elif keyword not in _REPLACED and (keyword, value) != ("additionalProperties", False):
            raise _NotStrictError
    if "properties" in strict:
        strict |= {"required": list(strict["properties"]), "additionalProperties": False}
    elif not _is_typed(strict):
        raise _NotStrictError
    if "default" in schema:  # the model must now write it out
        default = f"Default: {as_text(schema['default'])}"
        strict["description"] = f"{strict.get('description', '')}\n{default}".lstrip()
    return strict


def _is_typed(schema: _Schema) -> bool:
    if "anyOf" in schema or "items" in schema:
        return True
    return schema.get("type") in ("string", "number", "integer", "boolean", "null")
