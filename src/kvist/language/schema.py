"""Checking a value against a JSON Schema, and converting it where the schema needs another type.

This is written by hand because people and models send text: `"3"` must become 3 before it can be
checked, and finding where to convert takes the same walk through unions and references as checking.
A validator library would replace only the bounds and `pattern`, and would add to the base install
(`jsonschema` five packages, and 80 ms to import). Keywords that are not known here allow anything.
"""

import contextlib
import functools
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias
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
_UNCHECKED = {
    *("format", "multipleOf", "uniqueItems", "contains", "not", "if", "propertyNames"),
    *("patternProperties", "dependentRequired", "dependentSchemas", "dependencies"),
    *("additionalItems", "unevaluatedItems", "unevaluatedProperties", "$dynamicRef"),
}
_MAX_FAULTS_SHOWN = 10

# "convert" changes a value's type where the schema needs that, and "exact" does not. "certain" is
# as "exact", but it also fails on a keyword that is not checked here.
_Mode: TypeAlias = Literal["convert", "exact", "certain"]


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


def fit_arguments(
    arguments: Mapping[str, Json], parameters: Json, strict: bool = True
) -> dict[str, Json]:
    """The arguments as the schema needs them, or a `BadValueError` that names each one at fault.

    A name must be among the `properties`, unless the schema allows others. Without `strict`,
    `pattern` is skipped and `oneOf` may match twice. That is for a schema that Pydantic wrote and
    will apply itself: it knows what the schema leaves out, such as regex flags and discriminators.
    """
    fitted, faults = try_arguments(to_json(arguments, "the call"), parameters, strict)
    if faults:
        raise BadValueError(summary(faults, str))
    return dict(fitted)


def summary(faults: Sequence[Any], describe: Callable[[Any], str]) -> str:
    """The first few faults in one message."""
    more = [f"and {rest} more"] if (rest := len(faults[_MAX_FAULTS_SHOWN:])) else []
    return "; ".join([*map(describe, faults[:_MAX_FAULTS_SHOWN]), *more])


def try_arguments(arguments: Mapping[str, Json], parameters: Json, strict: bool = False) -> _Fitted:
    """The converted arguments and their faults, with nothing raised.

    It is not strict by default, since a check before the run cannot tell who wrote a schema.
    """
    parts = list(branches(parameters, parameters))
    known = tuple(name for part in parts for name in properties(part))
    is_open = parameters == {"type": "object"} or any(
        part.get("additionalProperties", False) is not False or "patternProperties" in part
        for part in parts
    )
    strays = [] if is_open else [name for name in arguments if name not in known]
    rest = {name: value for name, value in arguments.items() if name not in strays}
    fitted, faults = _Validator(parameters, strict).run(rest)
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


class _Validator:
    def __init__(self, root: Json, strict: bool) -> None:
        self._root, self._strict = root, strict
        self._steps = [_typed, self._unions, _enum, self._parts, _bounded]
        self._steps += [_pattern, self._only_one] if strict else []
        # Without this, a recursive union takes exponential time. The value is kept for its id.
        self._cache: dict[tuple[int, int, _Mode], tuple[Json, _Fitted]] = {}

    def run(self, value: Json) -> _Fitted:
        try:
            fitted, faults = self._fit(value, self._root, "exact")
            if faults:
                fitted, faults = self._fit(value, self._root, "convert")
                if self._strict and not faults:  # a keyword may have seen the value unconverted
                    fitted, faults = self._fit(fitted, self._root, "exact")
        except RecursionError:
            return value, [Fault((), "cannot be checked: its schema refers to itself without end")]
        return fitted, faults

    def _fit(self, value: Json, schema: Json, mode: _Mode) -> _Fitted:
        if schema is False or (mode == "certain" and _is_unchecked(schema, self._root)):
            return value, [Fault((), "is not allowed")]
        if value is UNKNOWN or not isinstance(schema, dict):
            return value, []
        for part in (referent(schema, self._root), *listed(schema, "allOf")):
            value, faults = self._fit(value, part, mode)
            if faults:
                return value, faults
        for step in self._steps:
            fitted, faults = step(value, schema, mode)
            value = value if mode == "certain" else fitted  # a copy would miss the cache
            if faults:
                break
        return value, faults

    def _option(self, value: Json, option: Json, mode: _Mode) -> _Fitted:
        if (key := (id(value), id(option), mode)) not in self._cache:
            self._cache[key] = value, self._fit(value, option, mode)
        return self._cache[key][1]

    def _unions(self, value: Json, schema: dict[str, Json], mode: _Mode) -> _Fitted:
        faults: list[Fault] = []
        for keyword in "anyOf", "oneOf":
            if keyword in schema and not faults and (options := listed(schema, keyword)):
                value, faults = self._any_of(value, options, mode)
        return value, faults

    def _any_of(self, value: Json, options: list[Json], mode: _Mode) -> _Fitted:
        """The first option that fits with no conversion, or else with some."""
        for each_mode in _passes(mode):
            misses = []
            for option in options:
                fitted, faults = self._option(value, option, each_mode)
                if not faults:
                    return fitted, []
                misses.append(faults)
        if inner := [faults for faults in misses if faults[0].path]:
            return value, min(inner, key=len)
        complaints = dict.fromkeys(faults[0].complaint for faults in misses)
        telling = [one for one in complaints if not one.startswith("must be null,")] or complaints
        return value, [Fault((), "; or it ".join(list(telling)[:3]))]

    def _only_one(self, value: Json, schema: dict[str, Json], _mode: _Mode) -> _Fitted:
        """The other half of `oneOf`: no second option may match the converted value.

        Only certain matches count. Options that differ in an unchecked keyword, such as `format`,
        would otherwise all match, and no value could pass.
        """
        options = listed(schema, "oneOf")
        matches = sum(not self._option(value, option, "certain")[1] for option in options)
        if matches > 1:
            return value, [Fault((), f"must fit exactly one of its options, but fits {matches}")]
        return value, []

    def _parts(self, value: Json, schema: dict[str, Json], mode: _Mode) -> _Fitted:
        faults: list[Fault] = []

        def fit_part(key: object, item: Json, part: Json) -> Json:
            fitted, inner = self._fit(item, part, mode)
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


def _typed(value: Json, schema: dict[str, Json], mode: _Mode) -> _Fitted:
    wanted, actual = types(schema), type_of(value)
    if not wanted or actual in wanted or (actual == "integer" and "number" in wanted):
        return value, []
    if actual == "number" and "integer" in wanted and value.is_integer():
        return int(value), []
    if mode == "convert" and value is not None:
        for name, conversion in _CONVERSIONS.items():
            converted = conversion(value) if name in wanted else None
            if converted is not None and (name == "number" or type_of(converted) == name):
                return converted, []
    expected = " or ".join(TYPE_NAMES[name] for name in wanted)
    return value, [Fault((), f"must be {expected}, not {_shown(value)}")]


def _enum(value: Json, schema: dict[str, Json], mode: _Mode) -> _Fitted:
    choices = [schema["const"]] if "const" in schema else listed(schema, "enum")
    if not choices or _has_unknown(value):
        return value, []
    for each_mode in _passes(mode):
        for choice in choices:
            kind = "number" if is_number(choice) else type_of(choice)
            converted, faults = _typed(value, {"type": kind}, each_mode)
            if not faults and converted == choice:
                return choice, []
    shown = ", ".join(map(preview, choices[:20])) + (", ..." if len(choices) > 20 else "")
    complaint = f"must be {'one of ' if len(choices) > 1 else ''}{shown}, not {preview(value)}"
    if close := nearest(as_text(value), (choice for choice in choices if isinstance(choice, str))):
        complaint += f"; did you mean {close!r}?"
    return value, [Fault((), complaint)]


def _bounded(value: Json, schema: dict[str, Json], _mode: _Mode) -> _Fitted:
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


def _pattern(value: Json, schema: dict[str, Json], _mode: _Mode) -> _Fitted:
    pattern = schema.get("pattern")
    matches = isinstance(value, str) and isinstance(pattern, str) and _matcher(pattern)
    if matches and not matches(value):
        return value, [Fault((), f"must match the pattern {pattern}, not {preview(value)}")]
    return value, []


@functools.lru_cache(maxsize=256)
def _matcher(pattern: str) -> Callable[[str], object] | None:
    """A search for `pattern`, or None if it does not compile.

    Pydantic's engine comes first: it knows `\\p{L}`, and takes linear time whatever a model sends.
    It has no look-around or back-references, so Python's is the fallback.
    """
    from pydantic_core import SchemaError, SchemaValidator

    with contextlib.suppress(SchemaError):
        return SchemaValidator({"type": "str", "pattern": pattern}).isinstance_python
    with contextlib.suppress(re.error, OverflowError):
        # Python's `$` would also match before a final line break.
        return re.compile(re.sub(r"(?<!\\)\$$", r"\\Z", pattern)).search
    return None


def _is_unchecked(schema: Json, root: Json) -> bool:
    """Whether `schema` itself has a rule that is skipped here."""
    if not isinstance(schema, dict):
        return False
    is_bad_pattern = "pattern" in schema and not _matcher(str(schema["pattern"]))
    is_remote = "$ref" in schema and referent(schema, root) is None
    return is_bad_pattern or is_remote or bool(_UNCHECKED & schema.keys())


def _passes(mode: _Mode) -> tuple[_Mode, ...]:
    """A choice that fits as it is wins over one that needs a conversion."""
    return ("exact", mode) if mode == "convert" else (mode,)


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
