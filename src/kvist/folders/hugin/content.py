"""Values on their way from a model to a Hugin tool, and from the tool to the log."""

from collections.abc import Mapping
from typing import Any

from kvist.errors import BadValueError
from kvist.language.schema import try_arguments
from kvist.values import Json, to_json

_SEARCHED_DEPTH = 6  # which also ends the walk of a value that contains itself


def storable(value: Any, depth: int = 0) -> Json:
    """`value` as JSON, in which each part that has no JSON form is its `str`."""
    try:
        return to_json(value)
    except BadValueError:
        if depth < _SEARCHED_DEPTH and isinstance(value, Mapping):
            return {str(key): storable(item, depth + 1) for key, item in value.items()}
        if depth < _SEARCHED_DEPTH and isinstance(value, list | tuple):
            return [storable(item, depth + 1) for item in value]
        return to_json(str(value))


def converted(value: Any, schema: dict[str, Json]) -> Any:
    """Text that spells a value of the declared type becomes one. Nothing is refused."""
    if not isinstance(value, str) or schema.get("type", "string") == "string":
        return value
    fitted, faults = try_arguments({"it": value}, {"properties": {"it": {"type": schema["type"]}}})
    return value if faults else fitted["it"]
