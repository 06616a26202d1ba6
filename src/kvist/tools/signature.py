"""Reading a Python callable: its name, docstring and type hints, and from those a JSON Schema.

Pydantic writes the schema and turns JSON arguments into the annotated types. It is slow to import,
so that happens when the first schema is needed, and not when `@tool` is applied.
"""

import contextlib
import functools
import inspect
import sys
import types
import typing
import weakref
from collections.abc import Callable, Iterator, Mapping
from inspect import Parameter, ismethod
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, NotRequired

import msgspec

from kvist.errors import BadValueError, KvistError, describe
from kvist.language.conversions import preview
from kvist.language.schema import summary
from kvist.tools.context import Context
from kvist.tools.shared_state import SharedState
from kvist.values import Json, to_json

if TYPE_CHECKING:
    from pydantic import TypeAdapter
    from pydantic_core import ErrorDetails


_INJECTABLE = {"Context": Context, "SharedState": SharedState}

_SCALARS = str, int, float, bool
_HOLD_A_SCHEMA = {"items", "additionalProperties", "propertyNames", "contentSchema", "not"}
_HOLD_A_LIST = {"anyOf", "oneOf", "allOf", "prefixItems"}
_HOLD_A_MAP = {"properties", "patternProperties"}

# Keyed by identity: closures share their code, and callable objects may be equal or unhashable.
_cache: dict[tuple[int, bool], "Signature"] = {}


class Hints(NamedTuple):
    """Annotations are resolved, and `Any` where they are missing or cannot be."""

    parameters: list[Parameter]
    returns: Any
    injected: dict[str, type]
    fixed: frozenset[str]  # the keywords that a `functools.partial` has settled


def layers(function: Any) -> Iterator[Any]:
    """A callable, then what it wraps, and so on through partials and decorators."""
    while function is not None:
        yield function
        if isinstance(function, functools.partial):
            function = function.func
        elif inspect.isroutine(function) or inspect.isclass(function):
            function = getattr(function, "__wrapped__", None)
        else:
            call = type(function).__call__
            function = getattr(function, "__wrapped__", call if inspect.isfunction(call) else None)


def name_of(function: Callable[..., Any]) -> str:
    while isinstance(function, functools.partial) and not hasattr(function, "__name__"):
        function = function.func
    name = getattr(function, "__name__", None)
    return name.strip("<>") if isinstance(name, str) else type(function).__name__


def docstring_of(function: Callable[..., Any]) -> str:
    written = (layer for layer in layers(function) if not isinstance(layer, functools.partial))
    return next((inspect.cleandoc(layer.__doc__) for layer in written if layer.__doc__), "")


def hints_of(function: Callable[..., Any]) -> Hints:
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # some functions written in C have none
        signature = inspect.Signature([Parameter("keywords", Parameter.VAR_KEYWORD)])
    chain = list(layers(function))
    module = sys.modules.get(getattr(chain[-1], "__module__", ""))
    names = getattr(chain[-1], "__globals__", getattr(module, "__dict__", {}))
    fixed = frozenset(
        key for layer in chain if isinstance(layer, functools.partial) for key in layer.keywords
    )
    parameters = [
        parameter.replace(annotation=_resolve(parameter.annotation, names))
        for parameter in signature.parameters.values()
        if parameter.name not in fixed
    ]
    injected = {p.name: kind for p in parameters if (kind := _injectable(p.annotation))}
    returns = function if inspect.isclass(function) else signature.return_annotation
    return Hints(parameters, _resolve(returns, names), injected, fixed)


def alternatives(annotation: Any) -> list[Any]:
    """The members of a union, or else the type alone, without `Annotated`."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return alternatives(parts[0])
    if origin in (typing.Union, types.UnionType):
        return [member for part in parts for member in alternatives(part)]
    return [annotation]


def _injectable(annotation: Any) -> type | None:
    members = alternatives(annotation)
    return next((kind for kind in _INJECTABLE.values() if kind in members), None)


def _resolve(annotation: Any, names: dict[str, Any]) -> Any:
    """Evaluate an annotation. A name that does not exist at run time becomes `Any`."""
    if annotation is Parameter.empty:
        return Any
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    guessed: dict[str, Any] = {}
    while True:
        try:
            return typing.get_type_hints(holder, names, guessed, include_extras=True)["it"]
        except NameError as error:
            if not error.name or error.name in guessed:
                return Any
            guessed[error.name] = _guess(error.name)
        except (AttributeError, SyntaxError, TypeError):
            return Any


def _guess(name: str) -> Any:
    if name == "kvist":
        return types.SimpleNamespace(**_INJECTABLE)
    return _INJECTABLE.get(name) or getattr(typing, name, Any)


class Signature:
    """How to describe a function and call it with JSON. It holds no reference to the function."""

    def __init__(self, function: Callable[..., Any], tool: str) -> None:
        self.hints = hints_of(function)
        self.description, notes = _read_docstring(docstring_of(function))
        kinds = {parameter.kind: parameter for parameter in self.hints.parameters}
        keywords = kinds.get(Parameter.VAR_KEYWORD)
        # Beside **kwargs, *args only means "whatever comes", so it is not offered.
        self._rest = None if keywords else kinds.get(Parameter.VAR_POSITIONAL)
        by_position: list[object] = [Parameter.POSITIONAL_ONLY]
        by_position += [Parameter.POSITIONAL_OR_KEYWORD] if self._rest else []
        self._positional = [p for p in self.hints.parameters if p.kind in by_position]
        offered = [
            parameter
            for parameter in self.hints.parameters
            if parameter.name not in self.hints.injected
            and (parameter is self._rest or not parameter.kind.name.startswith("VAR"))
        ]
        try:
            self._adapter, self.schema = _schema_of(offered, keywords)
        except Exception as error:  # a type's own schema hooks may raise anything
            raise _no_json_form(tool, [*offered, keywords] if keywords else offered) from error
        for parameter in offered:
            _document(self.schema["properties"].get(parameter.name, {}), parameter, notes)
        self._required = frozenset(self.schema.get("required", ()))
        self._scalars = {p.name: p.annotation for p in offered if p.annotation in _SCALARS}
        has_fields = any(type(p.default).__name__ == "FieldInfo" for p in offered)
        self._is_simple = not (self._positional or self._rest or has_fields)

    def needs_no_validation(self, arguments: dict[str, Json]) -> bool:
        """The fast path: whether each argument is a scalar of exactly its annotated type."""
        if not (self._is_simple and type(arguments) is dict and arguments.keys() >= self._required):
            return False
        return list(map(type, arguments.values())) == list(map(self._scalars.get, arguments))

    def arrange(
        self, arguments: dict[str, Json], injected: Mapping[str, object]
    ) -> tuple[list[Any], dict[str, Any]]:
        """The positional and keyword arguments of a call, in the types that were annotated."""
        from pydantic import ValidationError

        try:
            # As JSON text, so that strict models also take a date or an enum in its JSON form.
            values = self._adapter.validate_json(msgspec.json.encode(arguments))
        except ValidationError as error:
            raise BadValueError(summary(error.errors(), _explain)) from None
        except Exception as error:  # from a validator of the tool's author
            raise BadValueError(f"the arguments do not fit: {describe(error)}") from error
        values.update(injected)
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
        signature = Signature(function, tool)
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
    return _compact({**schema["properties"]["result"], "$defs": schema.get("$defs", {})}) or None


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


def _schema_of(
    parameters: list[Parameter], keywords: Parameter | None
) -> tuple["TypeAdapter[Any]", dict[str, Json]]:
    fields = {parameter.name: _field(parameter) for parameter in parameters}
    adapter = _adapter(fields, **({"extra_items": keywords.annotation} if keywords else {}))
    return adapter, _compact(adapter.json_schema())


def _field(parameter: Parameter) -> Any:
    from pydantic.fields import FieldInfo

    annotation: Any = parameter.annotation
    if parameter.kind is Parameter.VAR_POSITIONAL:
        return NotRequired[list[annotation]]
    if isinstance(parameter.default, FieldInfo):
        return Annotated[annotation, parameter.default]
    return annotation if parameter.default is Parameter.empty else NotRequired[annotation]


def _no_json_form(tool: str, parameters: list[Parameter]) -> KvistError:
    for parameter in parameters:
        try:
            _schema_of([parameter], None)
        except Exception:
            kind = parameter.annotation
            return KvistError(
                f"tool {tool!r}: parameter {parameter.name!r} has the type "
                f"{kind.__name__ if isinstance(kind, type) else kind}, which has no JSON form; "
                "change the type, or give it a value with functools.partial"
            )
    return KvistError(f"tool {tool!r}: its parameters have no JSON form")


def _explain(fault: "ErrorDetails") -> str:
    where = ".".join(map(str, fault["loc"]))
    return f"argument {where!r}: {fault['msg']} (got {preview(str(fault['input']))})"


def _read_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """What the function does, and what each parameter is for."""
    if "\n" not in docstring:
        return docstring.strip(), {}
    import docstring_parser

    parsed = docstring_parser.parse("\n" + docstring)
    notes = {
        name.strip(" *\\"): " ".join(parameter.description.split())
        for parameter in parsed.params
        if parameter.description
        for name in parameter.arg_name.split(",")
    }
    return (parsed.description or "").strip(), notes


def _document(schema: dict[str, Json], parameter: Parameter, notes: dict[str, str]) -> None:
    if parameter.name in notes:
        schema.setdefault("description", notes[parameter.name])
    if parameter.default is not None:
        with contextlib.suppress(BadValueError):  # no default, or one that is not JSON
            schema.setdefault("default", to_json(parameter.default))


def _compact(root: dict[str, Json]) -> dict[str, Json]:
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

    compact: dict[str, Json] = rewrite(root, ())
    for name in recursive:  # grows as it is walked
        compact.setdefault("$defs", {})[name] = rewrite(definitions[name], tuple(recursive))
    return compact
