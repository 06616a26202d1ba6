"""Text as the number, boolean, list or object that a schema or a comparison needs."""

import json
import math
import re

from kvist.errors import BadValueError
from kvist.values import Json, as_text, to_json

_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_MAX_DIGITS = 1200
_BOOLEANS = {"true": True, "yes": True, "y": True, "false": False, "no": False, "n": False}
_TYPES = {
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}
_FENCED = re.compile(r"```[a-zA-Z]*+(.*)```", re.DOTALL)


def read_json(text: str) -> Json:
    """Raises ValueError unless `text` is JSON that can be stored, which NaN and 1e999 are not."""
    try:
        value = json.loads(text, strict=False)  # a tab typed inside a string is welcome
        to_json(value)
    except (RecursionError, BadValueError) as error:
        raise ValueError(error) from None
    return value


def type_of(value: Json) -> str:
    """As JSON Schema names it."""
    return _TYPES.get(type(value), "string")


def is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def as_number(value: Json) -> int | float | None:
    if not isinstance(value, str):
        return value if is_number(value) else None
    text = value.strip().replace("−", "-")
    if len(text) > _MAX_DIGITS or not _NUMBER.fullmatch(text):
        return None
    if text.lstrip("+-").isdigit():
        return int(text)
    return float(text) if math.isfinite(float(text)) else None


def as_integer(value: Json) -> int | None:
    number = as_number(value)
    return int(number) if number is not None and number == int(number) else None


def as_boolean(value: Json) -> bool | None:
    if isinstance(value, str):
        return _BOOLEANS.get(value.strip().lower())
    return value if isinstance(value, bool) else None


def as_structure(value: Json) -> Json:
    """The list or object that a text holds, also in a model's code fence; or else `value`."""
    if not isinstance(value, str):
        return value
    fenced = _FENCED.fullmatch(value.strip())
    text = (fenced[1] if fenced else value).strip()
    try:
        return to_json(read_json(text)) if text.startswith(("[", "{")) else value
    except (ValueError, BadValueError):
        return value


def preview(value: Json) -> str:
    """A value as a message shows it: on one line, and short."""
    text = repr(value[:80]) if isinstance(value, str) else as_text(to_json(value))
    return text if len(text) <= 60 else text[:57] + "..."
