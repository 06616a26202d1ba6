"""A JSON Schema for a Python callable, from its type hints and its docstring.

Pydantic writes the schema and turns JSON arguments into the annotated types. It is slow to import,
so that happens when the first schema is needed, and not when `@tool` is applied.
"""

import contextlib
import functools
import inspect
import typing
import weakref
from collections.abc import Callable, Iterable, Iterator
from inspect import Parameter, ismethod
from typing import TYPE_CHECKING, Annotated, Any, NotRequired

import msgspec

from kvist.errors import BadValueError, KvistError, describe
from kvist.language.conversions import preview
from kvist.language.schema import properties, summary
from kvist.tools.decimals import decimal_schema
from kvist.tools.docstrings import docstring_of, parsed, without_notes
from kvist.tools.fields import Field, annotations_of, field_of
from kvist.tools.hints import Hints, alternatives, hints_of, imported, local_names
from kvist.values import Json, has_secret, to_json

if TYPE_CHECKING:
    from pydantic import TypeAdapter
    from pydantic_core import ErrorDetails


_SCALARS = str, int, float, bool
_HOLD_A_SCHEMA = {"items", "additionalProperties", "propertyNames", "contentSchema", "not"}
_HOLD_A_LIST = {"anyOf", "oneOf", "allOf", "prefixItems"}
_HOLD_A_MAP = {"properties", "patternProperties"}

# Keyed by identity: closures share their code, and callable objects may be equal or unhashable.
_cache: dict[tuple[int, bool], "Signature"] = {}


class Signature:
    """How to describe a function and call it with JSON. It holds no reference to the function."""

    def __init__(self, hints: Hints, docstring: str, tool: str) -> None:
        self.hints = hints
        kinds = {parameter.kind: parameter for parameter in hints.parameters}
        keywords = kinds.get(Parameter.VAR_KEYWORD)
        # Beside **kwargs, *args only means "whatever comes", so it is not offered.
        self._rest = None if keywords else kinds.get(Parameter.VAR_POSITIONAL)
        by_position: list[object] = [Parameter.POSITIONAL_ONLY]
        by_position += [Parameter.POSITIONAL_OR_KEYWORD] if self._rest else []
        self._positional = [p for p in hints.parameters if p.kind in by_position]
        self.offered = offered = [
            parameter
            for parameter in hints.parameters
            if parameter.name not in {*hints.injected, *hints.fixed}
            and (parameter is self._rest or not parameter.kind.name.startswith("VAR"))
        ]
        try:
            self.adapter = _adapter_of(offered, keywords)
            self.schema = self._schema()
        except Exception as error:  # a type's own schema hooks may raise anything
            raise no_json_form(tool, [*offered, keywords] if keywords else offered) from error
        self.description = self._describe(docstring)
        self.schema = to_json(self.schema, f"the parameters of tool {tool!r}")
        self._required = frozenset(self.schema.get("required", ()))
        self._scalars = {p.name: p.annotation for p in offered if p.annotation in _SCALARS}
        # Python's own defaults. Pydantic applies those in a `Field`.
        self.defaults = {
            p.name: p.default
            for p in offered
            if p.default is not p.empty and type(p.default).__name__ != "FieldInfo"
        }
        is_plain = all(p.name in self.defaults or p.name in self._required for p in offered)
        has_fields = any(type(p.default).__name__ == "FieldInfo" for p in offered)
        self._is_simple = is_plain and not (self._positional or self._rest or has_fields)

    def _schema(self) -> dict[str, Json]:
        return compact(self.adapter.json_schema(schema_generator=_describing_generator()))

    def _describe(self, docstring: str) -> str:
        """Put the docstring's notes and the defaults in the schema, and give the rest of it."""
        _, notes = parsed(docstring)
        noted = {*self.hints.injected, *self.hints.fixed}
        for parameter in self.offered:
            key = self.fields[parameter.name].read_as
            if (schema := self.schema["properties"].get(key)) is not None:
                _document(schema, parameter, notes.get(parameter.name))
                noted.add(parameter.name)
        return without_notes(docstring, notes, noted)

    @functools.cached_property
    def fields(self) -> dict[str, Field]:
        return {p.name: field_of(p.name, p.annotation, p.default) for p in self.offered}

    @functools.cached_property
    def decimals(self) -> Json:
        return decimal_schema(self.adapter)

    def needs_no_validation(self, arguments: dict[str, Json]) -> bool:
        """The fast path: whether each argument is a scalar of exactly its annotated type."""
        if not (self._is_simple and type(arguments) is dict and arguments.keys() >= self._required):
            return False
        return list(map(type, arguments.values())) == list(map(self._scalars.get, arguments))

    def validated(self, arguments: dict[str, Json]) -> dict[str, Any]:
        """The arguments by parameter, in the types that were annotated."""
        from pydantic import ValidationError

        try:
            # As JSON text, so that strict models also take a date or an enum in its JSON form.
            return dict(self.adapter.validate_json(msgspec.json.encode(arguments)))
        except ValidationError as error:
            raise BadValueError(summary(error.errors(), _explain)) from None
        except Exception as error:  # from a validator of the tool's author
            raise BadValueError(f"the arguments do not fit: {describe(error)}") from error

    def arrange(self, values: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The positional and keyword arguments of a call."""
        positional = [values.pop(p.name, p.default) for p in self._positional]
        return positional + (values.pop(self._rest.name, []) if self._rest else []), values

    @functools.cached_property
    def returns(self) -> dict[str, Json] | None:
        return result_schema(self.hints.returns)


def signature_of(function: Callable[..., Any], tool: str) -> Signature:
    """The signature of `function`, cached for as long as the function lives."""
    owner = function.__func__ if ismethod(function) else function
    key = id(owner), owner is function
    if (signature := _cache.get(key)) is None:
        signature = Signature(_hints_with_imports(function, tool), docstring_of(function), tool)
        with contextlib.suppress(TypeError):  # it takes no weak reference
            weakref.finalize(owner, _cache.pop, key, None)
            _cache[key] = signature
    return signature


def result_schema(annotation: Any) -> dict[str, Json] | None:
    """The schema of a return type, if all of it is known and has a JSON form."""
    if Any in alternatives(annotation):
        return None
    try:
        schema = _adapter({"result": annotation}).json_schema(mode="serialization")
    except Exception:
        return None
    return compact({**schema["properties"]["result"], "$defs": schema.get("$defs", {})}) or None


def _adapter(fields: dict[str, Any], **options: Any) -> "TypeAdapter[Any]":
    """A TypedDict, because a Pydantic model cannot have fields called `_x` or `model_config`."""
    from pydantic import ConfigDict, TypeAdapter, with_config
    from typing_extensions import TypedDict

    # Bytes and spans of time are written as `kvist.values` writes them.
    config = ConfigDict(
        extra="allow" if options else "forbid",
        allow_inf_nan=False,
        val_json_bytes="base64",
        ser_json_bytes="base64",
        ser_json_timedelta="float",
    )
    shape = TypedDict("Arguments", fields, **options)  # type: ignore[misc]
    return TypeAdapter(with_config(config)(shape))


def _adapter_of(parameters: list[Parameter], keywords: Parameter | None) -> "TypeAdapter[Any]":
    fields = {parameter.name: _field(parameter) for parameter in parameters}
    return _adapter(fields, **({"extra_items": keywords.annotation} if keywords else {}))


def has_json_form(parameter: Parameter) -> bool:
    try:
        _adapter_of([parameter], None).json_schema()
    except Exception:  # a type's own schema hooks may raise anything
        return False
    return True


def _field(parameter: Parameter) -> Any:
    from pydantic.fields import FieldInfo

    annotation: Any = parameter.annotation
    if parameter.kind is Parameter.VAR_POSITIONAL:
        return NotRequired[list[annotation]]
    if isinstance(parameter.default, FieldInfo):
        return Annotated[annotation, parameter.default]
    return annotation if parameter.default is Parameter.empty else NotRequired[annotation]


def no_json_form(tool: str, parameters: list[Parameter]) -> KvistError:
    for parameter in parameters:
        if not has_json_form(parameter):
            kind = parameter.annotation
            return KvistError(
                f"tool {tool!r}: parameter {parameter.name!r} has the type "
                f"{kind.__name__ if isinstance(kind, type) else kind}, which has no JSON form; "
                "change the type, or give it a value with functools.partial"
            )
    return KvistError(f"tool {tool!r}: its parameters have no JSON form")


def unknown_type(tool: str, parameter: str, name: str) -> KvistError:
    return KvistError(
        f"tool {tool!r}: the type {name!r} of parameter {parameter!r} cannot be found; define or "
        "import it at the top of the module, or put @tool on the function if the type is local"
    )


def _hints_with_imports(function: Callable[..., Any], tool: str) -> Hints:
    """The hints, also of types that the module imports only for type checkers."""
    names = dict(local_names(function))
    first = hints = hints_of(function, names)
    while hints.unknown:
        parameter, name = next(iter(hints.unknown.items()))
        if name in names or (found := imported(function, name)) is None:
            raise unknown_type(tool, parameter, name)
        names[name] = found
        hints = hints_of(function, names)
    # Such a type is often a client's, which the author means to stay at its default.
    own = {
        p.name
        for p in hints.parameters
        if p.name in first.unknown and p.default is not p.empty and not has_json_form(p)
    }
    return hints._replace(fixed=hints.fixed | own)


def _explain(fault: "ErrorDetails") -> str:
    where = ".".join(map(str, fault["loc"]))
    return f"argument {where!r}: {fault['msg']} (got {preview(str(fault['input']))})"


def _document(schema: dict[str, Json], parameter: Parameter, note: str | None) -> None:
    _add_description(schema, [*_descriptions(parameter.annotation), note])
    if parameter.default is not None:
        with contextlib.suppress(BadValueError):  # no default, or one that is not JSON
            if not has_secret(default := to_json(parameter.default)):
                schema.setdefault("default", default)


def _descriptions(annotation: Any) -> Iterator[str]:
    """The texts and `Doc`s in each `Annotated`, which Pydantic passes over."""
    for mark in getattr(annotation, "__metadata__", ()):
        if isinstance(text := getattr(mark, "documentation", mark), str):
            yield inspect.cleandoc(text)
    for part in typing.get_args(annotation):
        yield from _descriptions(part)


def _add_description(schema: dict[str, Json], texts: Iterable[str | None]) -> None:
    for text in texts:
        if text and text not in (known := schema.get("description", "")):
            schema["description"] = f"{known} {text}".lstrip()


@functools.cache
def _describing_generator() -> Any:
    """Pydantic's writer of schemas, which also gives each field of a class its `_descriptions`."""
    from pydantic.json_schema import GenerateJsonSchema

    def described(schema: dict[str, Json], kind: Any) -> dict[str, Json]:
        hints = annotations_of(kind) if kind else {}
        for name, info in getattr(kind, "__pydantic_fields__", {}).items():
            hints[name] = info.rebuild_annotation()
            hints[str(info.validation_alias)] = hints[name]
        for name, part in properties(schema).items():
            _add_description(part, _descriptions(hints.get(name)))
        return schema

    class Describing(GenerateJsonSchema):
        def model_schema(self, schema: Any) -> dict[str, Json]:
            return described(super().model_schema(schema), schema["cls"])

        def dataclass_schema(self, schema: Any) -> dict[str, Json]:
            return described(super().dataclass_schema(schema), schema["cls"])

        def typed_dict_schema(self, schema: Any) -> dict[str, Json]:
            return described(super().typed_dict_schema(schema), schema.get("cls"))

    return Describing


def compact(root: dict[str, Json]) -> dict[str, Json]:
    """Drop the titles, and write each definition where it is used, unless it contains itself."""
    definitions = root.get("$defs", {})
    recursive: list[str] = []

    def rewrite(schema: Json, inside: tuple[str, ...]) -> Json:
        if not isinstance(schema, dict):
            return schema
        if schema.get("format") == "duration":  # a tool returns one as seconds
            schema = {**schema, "type": ["number", "string"]}
        rewritten: dict[str, Json] = {}
        for keyword, value in schema.items():
            if keyword == "$ref" and (name := value.rpartition("/")[2]) in definitions:
                if name not in inside:
                    rewritten = rewrite(definitions[name], (*inside, name)) | rewritten
                    continue
                if name not in recursive:
                    recursive.append(name)
            if keyword in _HOLD_A_SCHEMA:
                value = rewrite(value, inside)
            elif keyword in _HOLD_A_LIST:
                value = [rewrite(item, inside) for item in value]
            elif keyword in _HOLD_A_MAP:
                value = {key: rewrite(item, inside) for key, item in value.items()}
            if keyword not in ("title", "$defs", "discriminator"):
                rewritten[keyword] = value
        return rewritten

    whole: dict[str, Json] = rewrite(root, ())
    for name in recursive:  # grows as it is walked
        whole.setdefault("$defs", {})[name] = rewrite(definitions[name], tuple(recursive))
    return whole
