"""JSON arguments become a function's own types, or a message that a model can act on."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from kvist.errors import BadValueError, describe, unknown
from kvist.values import Json, as_text, to_json

if TYPE_CHECKING:
    from pydantic import TypeAdapter
    from pydantic_core import ErrorDetails

MAX_FAULTS = 8
_MAX_ROUNDS = 4  # text may hold a list that holds a number where text is needed
_UNKNOWN = ("extra_forbidden", "unexpected_keyword_argument")


class _Place(NamedTuple):
    """The part of the arguments that a complaint is about: `holder[path[-1]]`."""

    holder: Json
    path: tuple[int | str, ...]


def validate(
    adapter: "TypeAdapter[Any]",
    schema: dict[str, Json],
    arguments: dict[str, Json],
    reserved: Collection[str],
) -> dict[str, Any]:
    """Check `arguments`, mending in place what was only written in the wrong form."""
    from pydantic import ValidationError

    if taken := [name for name in arguments if name in reserved]:
        raise BadValueError(unknown("argument", taken[0], schema["properties"]))
    for _ in range(_MAX_ROUNDS):
        try:
            values: dict[str, Any] = adapter.validate_json(msgspec.json.encode(arguments))
        except ValidationError as error:
            faults = error.errors(include_url=False)
        except Exception as error:  # from a validator of the tool's author
            raise BadValueError(f"the arguments do not fit: {describe(error)}") from error
        else:
            return values
        places = [_locate(arguments, fault) for fault in faults]
        message = _explain(faults, places, schema)
        mended = set()
        for fault, place in zip(faults, places, strict=True):
            if place.path and place.path not in mended and _mend(place, fault, schema):
                mended.add(place.path)
        if not mended:
            break
    raise BadValueError(message)


def _locate(arguments: Json, fault: "ErrorDetails") -> _Place:
    """Follow a location through the data, past the steps that only name a member of a union."""
    holder, value, path = None, arguments, []
    missing = fault["type"] == "missing"
    for step in fault["loc"][:-1] if missing else fault["loc"]:
        in_list = isinstance(value, list) and isinstance(step, int) and step < len(value)
        if in_list or (isinstance(value, dict) and step in value):
            holder, value = value, value[step]
            path.append(step)
    return _Place(value, (*path, fault["loc"][-1])) if missing else _Place(holder, tuple(path))


def _mend(place: _Place, fault: "ErrorDetails", schema: dict[str, Json]) -> bool:
    holder, key, kind = place.holder, place.path[-1], fault["type"]
    if kind == "missing" or kind in _UNKNOWN:
        return False
    try:
        value = holder[key]
    except KeyError:
        return False
    if value is None:
        # Models write null for "leave it out".
        if optional := len(place.path) == 1 and key not in schema.get("required", ()):
            del holder[key]
        return optional
    if not isinstance(value, str):
        if wants_text := kind == "string_type":
            holder[key] = as_text(value)
        return wants_text
    if not kind.endswith(("_type", "enum", "literal_error")):
        return False
    try:
        parsed = to_json(msgspec.json.decode(value))
    except (msgspec.DecodeError, RecursionError, BadValueError):
        return False
    holder[key] = parsed
    return True


def _explain(faults: list["ErrorDetails"], places: list[_Place], schema: dict[str, Json]) -> str:
    by_path: dict[tuple[int | str, ...], list[ErrorDetails]] = {}
    for fault, place in zip(faults, places, strict=True):
        by_path.setdefault(place.path, []).append(fault)
    # Of a union, the member that got furthest into the value is the one that was meant.
    outer = {path[:length] for path in by_path for length in range(len(path))}
    paths = [path for path in by_path if path not in outer]
    lines = [_sentence(path, by_path[path], schema) for path in paths[:MAX_FAULTS]]
    if len(paths) > MAX_FAULTS:
        lines.append(f"and {len(paths) - MAX_FAULTS} more")
    return "; ".join(lines)


def _sentence(
    path: tuple[int | str, ...], faults: list["ErrorDetails"], schema: dict[str, Json]
) -> str:
    name = _brief(".".join(map(str, path)))
    if faults[0]["type"] == "missing":
        return f"missing argument {name!r}"
    if faults[0]["type"] in _UNKNOWN:
        prefix = "".join(f"{step}." for step in path[:-1])
        return unknown("argument", name, (prefix + key for key in _keys_at(schema, path[:-1])))
    reasons = " or ".join(dict.fromkeys(fault["msg"] for fault in faults))
    reasons = reasons.replace(" or Input should be ", " or ").replace("Input should", "should")
    given = msgspec.json.encode(faults[0]["input"], enc_hook=str).decode()
    return f"argument {name!r}: {_brief(reasons, 300)} (got {_brief(given)})"


def _keys_at(schema: Json, path: tuple[int | str, ...]) -> list[str]:
    if not isinstance(schema, dict):
        return []
    if members := schema.get("anyOf") or schema.get("oneOf"):
        return [key for member in members for key in _keys_at(member, path)]
    properties = schema.get("properties", {})
    if not path:
        return list(properties)
    inner = properties.get(path[0], schema.get("items", schema.get("additionalProperties")))
    return _keys_at(inner, path[1:])


def _brief(text: str, limit: int = 60) -> str:
    return text if len(text) <= limit else text[:limit] + "..."
