"""Everything that a run handles is JSON, so running code sees what a resumed run would."""

import base64
import dataclasses
import datetime
import decimal
import enum
import math
import pathlib
import re
import uuid
from collections import deque
from collections.abc import Mapping, MappingView
from typing import Any, TypeAlias

import msgspec

from kvist.errors import BadValueError

Json: TypeAlias = Any

MAX_DEPTH = 100
_MAX_INTEGER_BITS = 4000
_SURROGATE = re.compile("[\ud800-\udfff]")


def to_json(value: object, where: str = "the value") -> Json:
    """A fresh copy of `value` as plain JSON data, or an error that names the field at fault."""
    try:
        return _convert(value, 0)
    except _UnstorableError as fault:
        path = ".".join(reversed(fault.path[-8:]))
        place = f"field {path} of {where}" if path else where
        raise BadValueError(f"{place} cannot be stored: {fault}") from None


def as_text(value: Json) -> str:
    """How a value reads inside text: a string as it is, anything else as JSON."""
    return value if isinstance(value, str) else as_json_text(value)


def as_json_text(value: Json) -> str:
    """A value as JSON on one line, so a string has its quotes."""
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def from_json_text(text: str, what: str) -> Json:
    try:
        return to_json(msgspec.json.decode(text), what)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadValueError(f"{what} is not valid JSON: {error}") from None


def canonical(value: Json) -> bytes:
    """JSON with sorted keys, so that equal values give equal bytes."""
    return msgspec.json.encode(value, order="sorted")


def storable_text(text: str) -> str:
    """Text without lone surrogates, which file names and terminals yield and UTF-8 lacks."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


class _UnstorableError(Exception):
    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.path: list[str] = []


def _convert(value: Any, depth: int) -> Json:
    if type(value) is str:
        return value if value.isascii() else storable_text(value)
    if value is None or isinstance(value, bool):
        return value
    if depth > MAX_DEPTH:
        raise _UnstorableError(f"it is nested more than {MAX_DEPTH} deep, or contains itself")
    if type(value) is dict:  # the commonest, and the slowest to reach below
        return _convert_mapping(value, depth)
    match value:
        case enum.Enum():
            return _convert(value.value, depth + 1)
        case int():
            if value.bit_length() > _MAX_INTEGER_BITS:
                raise _UnstorableError("the number is too large")
            return int(value)
        case float():
            if not math.isfinite(value):
                raise _UnstorableError(f"JSON has no {value}")
            return float(value)
        case Mapping():
            return _convert_mapping(value, depth)
        case list() | tuple() | deque() | range() | MappingView():
            return [_convert_part(n, item, depth) for n, item in enumerate(value)]  # type: ignore[arg-type]
        case set() | frozenset():
            items = _convert(list(value), depth)
            try:
                return sorted(items)
            except TypeError:
                return sorted(items, key=as_text)
    return _convert(_simpler(value), depth + 1)


def _convert_mapping(mapping: Mapping[Any, Any], depth: int) -> Json:
    converted = {}
    for key, item in mapping.items():
        name = key if type(key) is str and key.isascii() else as_text(_convert(key, depth + 1))
        converted[name] = _convert_part(key, item, depth)
    if len(converted) != len(mapping):
        raise _UnstorableError("two of its keys are the same as text")
    return converted


def _convert_part(key: object, item: object, depth: int) -> Json:
    try:
        return _convert(item, depth + 1)
    except _UnstorableError as fault:
        fault.path.append(str(key))
        raise


def _simpler(value: Any) -> object:
    match value:
        case str():
            return "".join(value)
        case bytes() | bytearray():
            return base64.b64encode(value).decode()
        case datetime.date() | datetime.time():
            return value.isoformat()
        case datetime.timedelta():
            return value.total_seconds()
        case decimal.Decimal() | uuid.UUID() | pathlib.PurePath():
            return str(value)
        case msgspec.Struct():
            return msgspec.structs.asdict(value)
    if not isinstance(value, type):
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        # Duck typing, so that neither Pydantic nor NumPy has to be imported.
        if hasattr(value, "__pydantic_serializer__"):
            try:
                return value.model_dump(mode="json", by_alias=True)
            except ValueError:
                return dict(value)  # the walk then finds the field at fault
        if hasattr(type(value), "tolist"):
            return value.tolist()
    raise _UnstorableError(f"a {type(value).__name__} is not JSON")
