"""A function's JSON Schema, from its type hints and its docstring."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Mapping
from inspect import Parameter, ismethod
from typing import TYPE_CHECKING, Annotated, Any, NotRequired

import msgspec

from kvist.errors import BadValueError, KvistError, describe
from kvist.language.conversions import preview
from kvist.tools.hints import alternatives, docstring_of, hints_of
from kvist.values import Json, to_json

if TYPE_CHECKING:
    from pydantic import TypeAdapter, ValidationError

_MAX_FAULTS_SHOWN = 10
_SCALARS = str, int, float, bool
_HOLD_A_SCHEMA = {"items", "additionalProperties", "propertyNames", "contentSchema", "not"}
_HOLD_A_LIST = {"anyOf", "oneOf", "allOf", "prefixItems"}
_HOLD_A_MAP = {"properties", "patternProperties"}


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
            self._adapter, self.schema = _describe(offered, keywords)
        except Exception as error:  # a type's own schema hooks may raise anything
            raise _blame(tool, [*offered, keywords] if keywords else offered) from error
        for parameter in offered:
            _document(self.schema["properties"].get(parameter.name, {}), parameter, notes)
        self._required = frozenset(self.schema.get("required", ()))
        self._scalars = {p.name: p.annotation for p in offered if p.annotation in _SCALARS}
        has_fields = any(type(p.default).__name__ == "FieldInfo" for p in offered)
        self._is_simple = not (self._positional or self._rest or has_fields)

    def takes_as_they_are(self, arguments: dict[str, Json]) -> bool:
        """Whether each is a scalar of exactly its type. Most are, which spares validating."""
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
            raise BadValueError(_explain(error)) from None
        except Exception as error:  # from a validator of the tool's author
            raise BadValueError(f"the arguments do not fit: {describe(error)}") from error
        values.update(injected)
        positional = [values.pop(p.name, p.default) for p in self._positional]
        return positional + (values.pop(self._rest.name, []) if self._rest else []), values

    @functools.cached_property
    def returns(self) -> dict[str, Json] | None:
        return result_schema(self.hints.returns)


# By identity: closures share their code, and callable objects may be equal or unhashable.
_known: dict[tuple[int, bool], Signature] = {}


def signature_of(function: Callable[..., Any], tool: str) -> Signature:
    """Worked out once, and forgotten with the function."""
    owner = function.__func__ if ismethod(function) else function
    key = id(owner), owner is function
    if (signature := _known.get(key)) is None:
        signature = Signature(function, tool)
        with contextlib.suppress(TypeError):  # it takes no weak reference
            weakref.finalize(owner, _known.pop, key, None)
            _known[key] = signature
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


def _describe(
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


def _blame(tool: str, parameters: list[Parameter]) -> KvistError:
    for parameter in parameters:
        try:
            _describe([parameter], None)
        except Exception:
            kind = parameter.annotation
            return KvistError(
                f"tool {tool!r}: parameter {parameter.name!r} has the type "
                f"{kind.__name__ if isinstance(kind, type) else kind}, which has no JSON form; "
                "change the type, or give it a value with functools.partial"
            )
    return KvistError(f"tool {tool!r}: its parameters have no JSON form")


def _explain(error: "ValidationError") -> str:
    faults = [
        f"argument {'.'.join(map(str, fault['loc']))!r}: {fault['msg']}"
        f" (got {preview(str(fault['input']))})"
        for fault in error.errors()[:_MAX_FAULTS_SHOWN]
    ]
    if (more := error.error_count() - len(faults)) > 0:
        faults.append(f"and {more} more")
    return "; ".join(faults)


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
