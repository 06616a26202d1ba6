"""Fitting a value to a JSON Schema: checking it, and converting text where that is needed.

A validator would only check. What people type and models write is text, so `"3"` has to become
3 where the schema says so. Keywords and type names that are not known here allow anything.
"""

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias
from urllib.parse import unquote

from kvist.errors import BadValueError, nearest, unknown
from kvist.language.conversions import (
    as_boolean,
    as_integer,
    as_number,
    as_structure,
    is_number,
    preview,
    type_of,
)
from kvist.values import Json, as_text, to_json

UNKNOWN = ...
"""Stands for a value that only a run will tell. It fits every schema."""

TYPE_NAMES = {
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "null",
    "string": "text",
}
_BOUNDS = (
    ("minimum", operator.ge, "at least"),
    ("maximum", operator.le, "at most"),
    ("exclusiveMinimum", operator.gt, "more than"),
    ("exclusiveMaximum", operator.lt, "less than"),
)
_LENGTHS = {
    "string": ("Length", "characters"),
    "array": ("Items", "items"),
    "object": ("Properties", "fields"),
}
_MAX_FAULTS_SHOWN = 10


@dataclass(frozen=True)
class Fault:
    """What is wrong at `path`. With `known`, the path's last name is not one of those."""

    path: tuple[str, ...]
    complaint: str = ""
    known: tuple[str, ...] | None = None

    def __str__(self) -> str:
        if self.known is None:
            subject = f"argument {'.'.join(self.path)!r}" if self.path else "the value"
            return f"{subject} {self.complaint}"
        *outer, name = self.path
        if not outer:
            return unknown("argument", name, self.known)
        return f"in argument {'.'.join(outer)!r}: {unknown('field', name, self.known)}"


_Fitted: TypeAlias = tuple[Json, list[Fault]]


def fit_arguments(arguments: Mapping[str, Json], parameters: Json) -> dict[str, Json]:
    """The arguments as the schema needs them, or a `BadValueError` that names each one at fault.

    A name must be among the `properties`, unless the schema allows others.
    """
    fitted, faults = try_arguments(to_json(arguments, "the call"), parameters)
    if not faults:
        return dict(fitted)
    messages = list(map(str, faults[:_MAX_FAULTS_SHOWN]))
    if len(faults) > _MAX_FAULTS_SHOWN:
        messages.append(f"and {len(faults) - _MAX_FAULTS_SHOWN} more")
    raise BadValueError("; ".join(messages))


def try_arguments(arguments: Mapping[str, Json], parameters: Json) -> _Fitted:
    """The fitted arguments, and the faults that `fit_arguments` would raise."""
    parts = list(branches(parameters, parameters))
    known = tuple(name for part in parts for name in properties(part))
    is_open = parameters == {"type": "object"} or any(
        part.get("additionalProperties", False) is not False or "patternProperties" in part
        for part in parts
    )
    strays = [] if is_open else [name for name in arguments if name not in known]
    rest = {name: value for name, value in arguments.items() if name not in strays}
    fitted, faults = _Fitter(parameters).run(rest, parameters)
    return fitted, [Fault((name,), known=known) for name in strays] + faults


def branches(schema: Json, root: Json) -> Iterator[dict[str, Json]]:
    """`schema` and all that it refers to or combines, each once."""
    waiting, seen = [schema], set()
    while waiting:
        part = waiting.pop(0)
        if isinstance(part, dict) and id(part) not in seen:
            seen.add(id(part))
            yield part
            waiting.append(referent(part, root))
            for keyword in ("allOf", "anyOf", "oneOf"):
                waiting += listed(part, keyword)


def referent(schema: dict[str, Json], root: Json) -> Json:
    """What a local `$ref` points at, or None. Nothing is ever fetched."""
    reference = schema.get("$ref")
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    for step in unquote(reference).split("/")[1:]:
        if isinstance(root, list):
            root = {str(index): item for index, item in enumerate(root)}
        key = step.replace("~1", "/").replace("~0", "~")
        root = root.get(key) if isinstance(root, dict) else None
    return root


def properties(schema: dict[str, Json]) -> dict[str, Json]:
    found = schema.get("properties")
    return found if isinstance(found, dict) else {}


def listed(schema: dict[str, Json], keyword: str) -> list[Json]:
    found = schema.get(keyword)
    return list(found) if isinstance(found, list | tuple) else []


def types(schema: dict[str, Json]) -> list[str]:
    """The types that `schema` names, or none if it allows any."""
    names = listed(schema, "type") or [schema.get("type")]
    if not all(isinstance(name, str) and name in TYPE_NAMES for name in names):
        return []
    return [*names, "null"] if schema.get("nullable") is True else names


class _Fitter:
    def __init__(self, root: Json) -> None:
        self._root = root
        # Without this, a recursive union takes exponential time. The value is kept for its id.
        self._unions: dict[tuple[int, int, bool], tuple[Json, _Fitted]] = {}

    def run(self, value: Json, schema: Json) -> _Fitted:
        try:
            return self._fit(value, schema, True)
        except RecursionError:
            return value, [Fault((), "cannot be checked: its schema refers to itself without end")]

    def _fit(self, value: Json, schema: Json, convert: bool) -> _Fitted:
        if schema is False:
            return value, [Fault((), "is not allowed")]
        if value is UNKNOWN or not isinstance(schema, dict):
            return value, []
        for part in (referent(schema, self._root), *listed(schema, "allOf")):
            value, faults = self._fit(value, part, convert)
            if faults:
                return value, faults
        for step in (_typed, self._union, _chosen, self._parts, _bounded):
            value, faults = step(value, schema, convert)
            if faults:
                break
        return value, faults

    def _union(self, value: Json, schema: dict[str, Json], convert: bool) -> _Fitted:
        options = listed(schema, "anyOf") or listed(schema, "oneOf")
        if not options:
            return value, []
        key = (id(value), id(schema), convert)
        if key not in self._unions:
            self._unions[key] = value, self._best(value, options, convert)
        return self._unions[key][1]

    def _best(self, value: Json, options: list[Json], convert: bool) -> _Fitted:
        """The first option that fits with no conversion, or else with some."""
        for converting in (False, True) if convert else (False,):
            misses = []
            for option in options:
                fitted, faults = self._fit(value, option, converting)
                if not faults:
                    return fitted, []
                misses.append(faults)
        if inner := [faults for faults in misses if faults[0].path]:
            return value, min(inner, key=len)
        complaints = dict.fromkeys(faults[0].complaint for faults in misses)
        telling = [one for one in complaints if not one.startswith("must be null,")] or complaints
        return value, [Fault((), "; or it ".join(list(telling)[:3]))]

    def _parts(self, value: Json, schema: dict[str, Json], convert: bool) -> _Fitted:
        faults: list[Fault] = []

        def fit_part(key: object, item: Json, part: Json) -> Json:
            fitted, inner = self._fit(item, part, convert)
            faults.extend(Fault((str(key), *f.path), f.complaint, f.known) for f in inner)
            return fitted

        if isinstance(value, list):
            first = dict(enumerate(listed(schema, "prefixItems") or listed(schema, "items")))
            rest = schema.get("items")
            return [fit_part(n, item, first.get(n, rest)) for n, item in enumerate(value)], faults
        if not isinstance(value, dict):
            return value, faults
        known, fitted = properties(schema), {}
        others = True if "patternProperties" in schema else schema.get("additionalProperties")
        for key, item in value.items():
            if key not in known and others is False:
                faults.append(Fault((key,), known=tuple(known)))
            else:
                fitted[key] = fit_part(key, item, known.get(key, others))
        required = map(str, listed(schema, "required"))
        return fitted, faults + [
            Fault((key,), "is missing") for key in required if key not in value
        ]


def _typed(value: Json, schema: dict[str, Json], convert: bool) -> _Fitted:
    wanted, actual = types(schema), type_of(value)
    if not wanted or actual in wanted or (actual == "integer" and "number" in wanted):
        return value, []
    if actual == "number" and "integer" in wanted and value.is_integer():
        return int(value), []
    if convert and value is not None:
        for name, conversion in _CONVERSIONS.items():
            converted = conversion(value) if name in wanted else None
            if converted is not None and (name == "number" or type_of(converted) == name):
                return converted, []
    expected = " or ".join(TYPE_NAMES[name] for name in wanted)
    return value, [Fault((), f"must be {expected}, not {_shown(value)}")]


def _chosen(value: Json, schema: dict[str, Json], convert: bool) -> _Fitted:
    choices = [schema["const"]] if "const" in schema else listed(schema, "enum")
    if not choices or _has_unknown(value):
        return value, []
    for converting in (False, True) if convert else (False,):
        for choice in choices:
            kind = "number" if is_number(choice) else type_of(choice)
            converted, faults = _typed(value, {"type": kind}, converting)
            if not faults and converted == choice:
                return choice, []
    shown = ", ".join(map(preview, choices[:20])) + (", ..." if len(choices) > 20 else "")
    complaint = f"must be {'one of ' if len(choices) > 1 else ''}{shown}, not {preview(value)}"
    if close := nearest(as_text(value), (choice for choice in choices if isinstance(choice, str))):
        complaint += f"; did you mean {close!r}?"
    return value, [Fault((), complaint)]


def _bounded(value: Json, schema: dict[str, Json], _convert: bool) -> _Fitted:
    if is_number(value):
        return value, [
            Fault((), f"must be {words} {schema[keyword]}, not {preview(value)}")
            for keyword, within, words in _BOUNDS
            if is_number(schema.get(keyword)) and not within(value, schema[keyword])
        ]
    if not isinstance(value, str | list | dict):
        return value, []
    suffix, unit = _LENGTHS[type_of(value)]
    return value, [
        Fault((), f"must have {words} {limit} {unit}, not {len(value)}")
        for keyword, within, words in _BOUNDS[:2]
        if isinstance(limit := schema.get(keyword[:3] + suffix), int)
        and not within(len(value), limit)
    ]


def _has_unknown(value: Json) -> bool:
    if isinstance(value, list | dict):
        return any(map(_has_unknown, value.values() if isinstance(value, dict) else value))
    return value is UNKNOWN


def _shown(value: Json) -> str:
    return TYPE_NAMES[type_of(value)] if isinstance(value, list | dict) else preview(value)


_CONVERSIONS: dict[str, Callable[[Json], Json]] = {
    "integer": as_integer,
    "number": as_number,
    "boolean": as_boolean,
    "array": as_structure,
    "object": as_structure,
    "string": lambda value: UNKNOWN if _has_unknown(value) else as_text(value),
}
