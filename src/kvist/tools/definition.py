"""What a tool is, and how any callable becomes one."""

import dataclasses
import functools
import inspect
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from types import MappingProxyType
from typing import Any, TypedDict, TypeVar, Unpack, cast, overload

from kvist.core.messages import ToolSpec
from kvist.errors import BadValueError, KvistError, unknown
from kvist.language.schema import fit_arguments, try_arguments
from kvist.tools.hints import Hints, docstring_of, hints_of, layers, name_of
from kvist.tools.signature import Signature, result_schema, signature_of
from kvist.values import Json, to_json

_Function = TypeVar("_Function", bound=Callable[..., Any])

OPTIONS_MARK = "__kvist_tool__"  # `@tool` leaves it, even with no options


@dataclass(frozen=True, eq=False)
class Tool:
    """A tool from a JSON Schema. `function` gets the arguments as keywords.

    With `approve`, a person allows each call first. Only an `idempotent` tool runs again by itself:
    after a crash, or up to `retries` times after a failure. `timeout` is in seconds. A `hidden`
    one is not offered to anyone, and runs only when another tool passes the call on to it.
    """

    name: str
    description: str
    parameters: dict[str, Json]
    function: Callable[..., Any]
    _: KW_ONLY
    approve: bool = False
    idempotent: bool = False
    timeout: float | None = None
    retries: int = 0
    hidden: bool = False

    def __post_init__(self) -> None:
        _check_options(self.name, self.approve, self.idempotent, self.timeout, self.retries)
        if not isinstance(self.description, str):
            raise KvistError(f"tool {self.name!r}: the description must be text")
        if not callable(self.function):
            raise KvistError(f"tool {self.name!r}: {self.function!r} is not callable")
        if options_of(self.function).get("approve"):  # wrapping never drops an approval
            object.__setattr__(self, "approve", True)
        object.__setattr__(self, "parameters", _checked_schema(self.name, self.parameters))

    @functools.cached_property
    def _spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self.parameters)

    @functools.cached_property
    def _hints(self) -> Hints:
        return hints_of(self.function)

    @functools.cached_property
    def _returns(self) -> dict[str, Json] | None:
        return result_schema(self._hints.returns)

    @functools.cached_property
    def _callee(self) -> Callable[..., Any]:
        return _telling_async(self.function)

    @functools.cached_property
    def _is_async(self) -> bool:
        return inspect.iscoroutinefunction(self._callee)

    @functools.cached_property
    def _injected(self) -> dict[str, type]:
        """The parameters that the engine fills in, each with `Context` or `SharedState`."""
        return self._hints.injected

    def _bind(
        self, arguments: dict[str, Json], injected: Mapping[str, object] = MappingProxyType({})
    ) -> Callable[[], Any]:
        """The call, ready to run on its own copy of the arguments, or a `BadValueError`."""
        copy = to_json(arguments, "the arguments")
        if not isinstance(copy, dict):
            raise BadValueError("the arguments must be a JSON object")
        for name in copy.keys() & {*self._injected, *self._hints.fixed}:
            raise BadValueError(f"argument {name!r} is not the caller's to give")
        fitted = fit_arguments(_without_blanks(copy, self.parameters), self.parameters)
        positional, keywords = self._arrange(fitted, injected)
        return functools.partial(self._callee, *positional, **keywords)

    def _check(self, arguments: dict[str, Json]) -> None:
        self._bind(arguments, dict.fromkeys(self._injected))

    def _arrange(
        self, arguments: dict[str, Json], injected: Mapping[str, object]
    ) -> tuple[list[Any], dict[str, Any]]:
        return [], {**arguments, **injected}


@dataclass(frozen=True, eq=False, kw_only=True)
class _FunctionTool(Tool):
    """A tool whose schema comes from its function, which gets the types that it asks for."""

    _signature: Signature = field(repr=False)

    @functools.cached_property
    def _hints(self) -> Hints:
        return self._signature.hints

    @functools.cached_property
    def _returns(self) -> dict[str, Json] | None:
        return self._signature.returns

    def _bind(
        self, arguments: dict[str, Json], injected: Mapping[str, object] = MappingProxyType({})
    ) -> Callable[[], Any]:
        if self._signature.takes_as_they_are(arguments):
            return functools.partial(self._callee, **arguments, **injected)
        return super()._bind(arguments, injected)

    def _arrange(
        self, arguments: dict[str, Json], injected: Mapping[str, object]
    ) -> tuple[list[Any], dict[str, Any]]:
        return self._signature.arrange(arguments, injected)


class _Options(TypedDict, total=False):
    name: str
    approve: bool
    idempotent: bool
    timeout: float | None
    retries: int


@overload
def tool(function: _Function, /, **options: Unpack[_Options]) -> _Function: ...
@overload
def tool(**options: Unpack[_Options]) -> Callable[[_Function], _Function]: ...
def tool(function: Any = None, /, **options: Unpack[_Options]) -> Any:
    """Give a function a `name`, or the `approve`, `idempotent`, `timeout` and `retries` of `Tool`.

    The result is a new function that does the same. Options that it had already stay, unless they
    are given again.
    """
    for key in options.keys() - _Options.__annotations__.keys():
        raise KvistError(unknown("tool option", key, _Options.__annotations__))
    if function is None:
        return functools.partial(tool, **options)
    if isinstance(function, staticmethod | classmethod):
        return type(function)(tool(function.__func__, **options))
    if not callable(function):
        raise KvistError(f"tool() takes a function, and its options by keyword, not {function!r}")
    merged: dict[str, Any] = {**options_of(function), **options}
    _check_options(**{"name": name_of(function), **merged})
    twin = _twin(function)
    setattr(twin, OPTIONS_MARK, merged)
    return twin


def as_tool(thing: object, name: str | None = None) -> Tool:
    """A `Tool` for a `Tool` or any callable, under `name` if one is given."""
    if isinstance(thing, Tool):
        return thing if name in (None, thing.name) else dataclasses.replace(thing, name=name)
    if not callable(thing):
        called = "a tool" if name is None else f"tool {name!r}"
        raise KvistError(f"{called} must be a function or a Tool, not {thing!r}")
    options = {"name": name_of(thing), **options_of(thing)}
    if name is not None:
        options["name"] = name
    signature = signature_of(thing, options["name"])
    return _FunctionTool(
        description=signature.description,
        parameters=signature.schema,
        function=thing,
        _signature=signature,
        **options,
    )


def options_of(function: Callable[..., Any]) -> dict[str, Any]:
    """Looks through partials and other decorators, so that wrapping never drops an approval."""
    marked = (layer for layer in layers(function) if hasattr(layer, OPTIONS_MARK))
    return cast(dict[str, Any], getattr(next(marked, None), OPTIONS_MARK, {}))


def _without_blanks(arguments: dict[str, Json], parameters: Json) -> dict[str, Json]:
    """Models write null for "leave it out", also where null is not allowed."""
    nulls = {name: None for name, value in arguments.items() if value is None}
    if not nulls:
        return arguments
    _, faults = try_arguments(nulls, parameters)
    blank = nulls.keys() & {fault.path[0] for fault in faults if fault.path}
    return {name: value for name, value in arguments.items() if name not in blank}


def _telling_async(function: Callable[..., Any]) -> Callable[..., Any]:
    """`inspect` does not see that an object is async when its `__call__` is."""
    if type(function) is functools.partial:
        return functools.partial(_telling_async(function.func), *function.args, **function.keywords)
    if inspect.iscoroutinefunction(type(function).__call__):
        return cast(Callable[..., Any], function.__call__)  # type: ignore[operator]
    return function


def _twin(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await function(*args, **kwargs)

    twin = acall if inspect.iscoroutinefunction(_telling_async(function)) else call
    functools.update_wrapper(twin, function, updated=["__dict__"] * inspect.isfunction(function))
    twin.__name__, twin.__doc__ = name_of(function), docstring_of(function) or None
    return twin


def _check_options(
    name: str,
    approve: bool = False,
    idempotent: bool = False,
    timeout: float | None = None,
    retries: int = 0,
) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"\S+", name) or not name.isprintable():
        raise KvistError(f"a tool's name must be one word, without spaces, not {name!r}")
    if not isinstance(approve, bool):
        fault = f"approve must be True or False, not {approve!r}"
    elif not isinstance(idempotent, bool):
        fault = f"idempotent must be True or False, not {idempotent!r}"
    elif timeout is not None and (type(timeout) not in (int, float) or not 0 < timeout < math.inf):
        fault = f"timeout must be a number of seconds above 0, not {timeout!r}"
    elif type(retries) is not int or retries < 0:
        fault = f"retries must be a whole number from 0 up, not {retries!r}"
    elif retries and not idempotent:
        fault = "retries needs idempotent=True, since a retry may do the work twice"
    else:
        return
    raise KvistError(f"tool {name!r}: {fault}")


def _checked_schema(name: str, parameters: object) -> dict[str, Json]:
    try:
        schema = to_json(parameters, f"the parameters of tool {name!r}")
    except BadValueError as error:
        raise KvistError(str(error)) from None
    if (
        not isinstance(schema, dict)
        or schema.get("type", "object") != "object"
        or not isinstance(schema.get("properties", {}), dict)
        or not isinstance(schema.get("required", []), list)
    ):
        raise KvistError(
            f"tool {name!r}: parameters must be the JSON Schema of an object, such as "
            '{"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}'
        )
    return {"type": "object", **schema}
