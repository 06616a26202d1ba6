"""`Tool`, the `@tool` decorator, and `as_tool`, which makes a `Tool` of any callable.

To run a call, the engine asks `Tool._bind` to check the arguments, and calls what that returns.
"""

import dataclasses
import functools
import inspect
import math
import re
import types
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypedDict, TypeVar, Unpack, cast, overload

import msgspec

from kvist.core.messages import ToolSpec
from kvist.errors import BadValueError, KvistError, unknown
from kvist.files import takes_files
from kvist.language.program import Program
from kvist.language.schema import fit_arguments, try_arguments
from kvist.tools.approval import Rule, check_rule, consult
from kvist.tools.decimals import decode_exactly, settle_numbers
from kvist.tools.defaults import restore_defaults, values_given, with_defaults
from kvist.tools.docstrings import docstring_of
from kvist.tools.hints import Hints, hints_of, layers, local_names, name_of
from kvist.tools.refusals import check_callable, check_types
from kvist.tools.signature import Signature, result_schema, signature_of
from kvist.values import Json, to_json

_Function = TypeVar("_Function", bound=Callable[..., Any])

OPTIONS_MARK = "__kvist_tool__"  # `@tool` leaves it, even with no options

# Each session registers its app's tools again. The value is whether it passed as a bound method.
_checked: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Tool:
    """A tool that is described by a JSON Schema. For a typed function, `@tool` is simpler.

    Kvist checks each call's arguments against the schema, and first converts them where it can, so
    `"3"` becomes 3 for an integer. A call that does not fit goes back to the model as an error.

    It checks `type`, `properties`, `required`, `additionalProperties`, `items`, `prefixItems`,
    `enum`, `const`, `pattern`, `allOf`, `anyOf`, `oneOf`, local `$ref`s, and bounds on numbers and
    lengths. It leaves the rest to the function: `format`, `multipleOf`, `uniqueItems`, `contains`,
    `not`, `if`, `propertyNames`, `patternProperties`, `dependentRequired`, `dependentSchemas`,
    `dependencies`, `additionalItems`, `unevaluatedItems`, `unevaluatedProperties`, `$dynamicRef`, a
    `pattern` that does not compile, and a remote `$ref`, which is never fetched.

    Args:
        name: What models and programs call it. It has no spaces.
        description: What it does, for the model to read.
        parameters: The JSON Schema of an object, with one property for each argument.
        function: What runs, sync or async. It gets the arguments as keywords, and a `Context` or
            `SharedState` for each parameter that is annotated so.
        approve: Whether a person must allow each call first, or a function of the arguments that
            tells, such as `lambda amount: amount > 100`.
        untrusted: Whether outsiders wrote its results, as with mail and web pages.
        guard: The parameters that untrusted text must not steer. Once such text has been read, a
            call asks first unless their values came from the person or from a trusted tool.
        read_only: Whether it changes nothing. A preview runs only such tools, and holds back all
            others. It implies `idempotent`.
        idempotent: Whether it is safe to run twice. Only then does a call run again by itself after
            a crash or a time-out. Otherwise a person is asked.
        timeout: The seconds that a call may take, or `None` for no limit.
        retries: How often to try again after an exception or a time-out. It needs
            `idempotent=True`.
        hidden: Whether to offer it to no one, so that it runs only when another tool returns a
            `ToolUse` of it.

    Raises:
        KvistError: An option is invalid, or `parameters` is not the schema of an object.

    Example:
        ```python
        from kvist import Environment, Tool

        schema = {"properties": {"n": {"type": "integer", "minimum": 0}}, "required": ["n"]}
        double = Tool("double", "Double a number.", schema, lambda n: 2 * n)

        session = Environment(tools=[double]).session()
        assert session.turn("tool double n=21 -> result\\nsay {result}").output == "42"
        ```
    """

    name: str
    description: str
    parameters: dict[str, Json]
    function: Callable[..., Any]
    _: KW_ONLY
    approve: bool | Callable[..., object] = False
    idempotent: bool = False
    timeout: float | None = None
    retries: int = 0
    hidden: bool = False
    read_only: bool = False
    untrusted: bool = False
    guard: Sequence[str] = ()

    def __post_init__(self) -> None:
        options = self.approve, self.idempotent, self.timeout, self.retries, self.read_only
        _check_options(self.name, *options, self.untrusted, self.guard)
        if self.read_only:
            object.__setattr__(self, "idempotent", True)
        if not isinstance(self.description, str):
            raise KvistError(f"tool {self.name!r}: the description must be text")
        if not callable(self.function):
            raise KvistError(f"tool {self.name!r}: {self.function!r} is not callable")
        check_callable(_undecorated(self.function), self.name)
        object.__setattr__(self, "parameters", self._copy_of_schema())
        inner = options_of(self.function)  # wrapping never drops an approval or a guard
        if inner.get("approve") is True or not self.approve:
            object.__setattr__(self, "approve", inner.get("approve", False))
        object.__setattr__(self, "untrusted", self.untrusted or inner.get("untrusted", False))
        guard = (*_as_names(self.guard), *_as_names(inner.get("guard", ())))
        object.__setattr__(self, "guard", tuple(dict.fromkeys(guard)))
        if self.guard or callable(self.approve):
            schema = self.parameters
            takes_any = schema.get("additionalProperties", "properties" not in schema) is not False
            _check_names(self.name, self.approve, self.guard, None if takes_any else self._names)

    def _copy_of_schema(self) -> dict[str, Json]:
        return _checked_schema(self.name, self.parameters)

    @functools.cached_property
    def _aliases(self) -> dict[str, str]:
        """By a parameter's name in Python, its name in the schema."""
        fields = self._typed._signature.fields if self._typed else {}
        return {name: field.read_as for name, field in fields.items() if field.read_as}

    @functools.cached_property
    def _names(self) -> frozenset[str]:
        """What `approve` and `guard` may name."""
        offered = self.parameters.get("properties", {})
        in_python = (name for name, alias in self._aliases.items() if alias in offered)
        return frozenset({*offered, *in_python, *self._hints.fixed})

    @functools.cached_property
    def _guarded(self) -> frozenset[str]:
        return frozenset({*self.guard, *(self._aliases.get(name, name) for name in self.guard)})

    def _asks(self, arguments: dict[str, Json]) -> tuple[bool, str]:
        """Whether a call that passed `_check` needs approval, and why if that is not plain."""
        if not callable(self.approve):
            return self.approve, ""
        inner = options_of(self.function).get("approve")
        for rule in [self.approve, inner] if inner and inner != self.approve else [self.approve]:
            verdict = consult(rule, lambda: self._as_received(arguments), self._names)
            if verdict[0]:
                break
        return verdict

    def _as_received(self, arguments: dict[str, Json]) -> dict[str, Any]:
        """A copy of the arguments as the function gets them: converted, and with defaults."""
        fixed: dict[str, Any] = {}
        for layer in layers(self.function):
            if isinstance(layer, functools.partial):
                fixed = layer.keywords | fixed
        if not (typed := self._typed):
            return fixed | self._fit(self._with_defaults(arguments), strict=True)
        fitted = typed._fit(arguments, strict=False)
        in_python = {alias: name for name, alias in self._aliases.items()}
        values = fitted | values_given(typed._signature, fitted)
        return fixed | {in_python.get(key, key): value for key, value in values.items()}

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
    def _takes_files(self) -> bool:
        return takes_files(self.parameters)

    @functools.cached_property
    def _callee(self) -> Callable[..., Any]:
        return _unwrap_async(self.function)

    @functools.cached_property
    def _is_async(self) -> bool:
        return inspect.iscoroutinefunction(self._callee)

    @functools.cached_property
    def _is_clock(self) -> bool:
        *_, source = layers(self.function)
        place = (getattr(source, name, "") for name in ("__module__", "__name__"))
        return tuple(place) == ("kvist.tools.builtin", "now")

    @functools.cached_property
    def _injected(self) -> dict[str, type]:
        """The parameters that the engine fills in, each with `Context` or `SharedState`."""
        return self._hints.injected

    def _bind(
        self, arguments: dict[str, Json], injected: Mapping[str, object]
    ) -> Callable[[], Any]:
        """The call, ready to run on its own copy of the arguments, or a `BadValueError`."""
        return functools.partial(self._callee, **self._fit(arguments, strict=True), **injected)

    def _bind_shown(
        self, arguments: dict[str, Json], injected: Mapping[str, object]
    ) -> Callable[[], Any]:
        """As `_bind`, for arguments whose defaults were written out for an approver."""
        return self._bind(arguments, injected)

    def _fit(self, arguments: dict[str, Json], strict: bool) -> dict[str, Json]:
        copy = to_json(arguments, "the arguments")
        if not isinstance(copy, dict):
            raise BadValueError("the arguments must be a JSON object")
        for name in copy.keys() & {*self._injected, *self._hints.fixed}:
            raise BadValueError(f"argument {name!r} is not the caller's to give")
        return fit_arguments(_drop_nulls(copy, self.parameters), self.parameters, strict)

    @property
    def _typed(self) -> "_FunctionTool | None":
        """The tool that this is or wraps, if its schema comes from a function's type hints."""
        return None

    @property
    def _may_start_tasks(self) -> bool:
        """Whether its code can give any task to any agent, as that of Hugin's tools can."""
        return False

    def _with_decimals(self, sent: Json) -> Json:
        """A model's arguments. Text is read here if it may have a number for a `Decimal`."""
        if isinstance(sent, str) and self._typed and (marks := self._typed._signature.decimals):
            with suppress(msgspec.DecodeError, BadValueError, RecursionError, UnicodeError):
                if isinstance(arguments := decode_exactly(sent), dict):
                    return to_json(settle_numbers(arguments, marks))
        return sent

    def _with_defaults(self, arguments: dict[str, Json]) -> dict[str, Json]:
        """Arguments that passed `_check`, with the default of each one that is left out.

        A call with these does what one with `arguments` would have done. Each use runs the
        `default_factory`s anew, so the call must be made with the result that was shown.
        """
        if typed := self._typed:
            is_whole = len(arguments) == len(typed.parameters["properties"])
            if is_whole and typed._signature.needs_no_validation(arguments):
                return arguments
            return with_defaults(typed._signature, typed._fit(arguments, strict=False))
        given = _drop_nulls(arguments, self.parameters)
        own = {p.name: p.default for p in self._hints.parameters if p.default is not p.empty}
        for name, schema in self.parameters.get("properties", {}).items():
            # Kvist does not apply a schema's default, so the function's own is the real one.
            stated = schema.get("default", ...) if isinstance(schema, dict) else ...
            if name not in given and (default := own.get(name, stated)) is not ...:
                with suppress(BadValueError):
                    trial = given | {name: to_json(default)}
                    got = self._fit(trial, strict=True).get(name)
                    if type(got) is type(default) and got == default:
                        given = trial
        return given

    def _check(self, arguments: dict[str, Json]) -> None:
        self._bind(arguments, dict.fromkeys(self._injected))


@dataclass(frozen=True, eq=False, kw_only=True)
class _FunctionTool(Tool):
    """A tool whose schema comes from its function, which gets the types that it asks for."""

    _signature: Signature = field(repr=False)

    def _copy_of_schema(self) -> dict[str, Json]:
        """Each run makes all its tools anew, and a check takes far longer than a copy."""
        if self.parameters is not self._signature.schema:
            return super()._copy_of_schema()
        return {"type": "object", **msgspec.to_builtins(self._signature.schema)}

    @property
    def _typed(self) -> "_FunctionTool":
        return self

    @functools.cached_property
    def _hints(self) -> Hints:
        return self._signature.hints

    @functools.cached_property
    def _returns(self) -> dict[str, Json] | None:
        return self._signature.returns

    def _bind(
        self, arguments: dict[str, Json], injected: Mapping[str, object]
    ) -> Callable[[], Any]:
        return self._bound(arguments, injected, bool(self.approve or self.guard))

    def _bind_shown(
        self, arguments: dict[str, Json], injected: Mapping[str, object]
    ) -> Callable[[], Any]:
        return self._bound(arguments, injected, True)

    def _bound(
        self, arguments: dict[str, Json], injected: Mapping[str, object], was_shown: bool
    ) -> Callable[[], Any]:
        if self._signature.needs_no_validation(arguments):
            return functools.partial(self._callee, **arguments, **injected)
        values = self._signature.validated(fitted := self._fit(arguments, strict=False))
        if was_shown:
            restore_defaults(self._signature, fitted, values)
        args, keywords = self._signature.arrange({**values, **injected})
        return functools.partial(self._callee, *args, **keywords)


class _Options(TypedDict, total=False):
    name: str
    approve: bool | Callable[..., object]
    idempotent: bool
    timeout: float | None
    retries: int
    read_only: bool
    untrusted: bool
    guard: Sequence[str]


@overload
def tool(function: Tool, /, **options: Unpack[_Options]) -> Tool: ...
@overload
def tool(function: _Function, /, **options: Unpack[_Options]) -> _Function: ...
@overload
def tool(**options: Unpack[_Options]) -> Callable[[_Function], _Function]: ...
def tool(function: Any = None, /, **options: Unpack[_Options]) -> Any:
    """Give a function the options of a tool.

    Any typed function can be a tool without this: its schema comes from its type hints, and its
    description from its docstring. Use `@tool(...)` to set options. Those that the function already
    has stay, unless they are given again.

    Args:
        function: The function, sync or async, or a `Tool`. Leave it out to get a decorator.
        **options: Those below.

    Keyword Args:
        name (str): What models and programs call it. The default is the function's name.
        approve (bool | Callable): Whether a person must allow each call first, or a function of
            the arguments that tells, such as `lambda amount: amount > 100`.
        untrusted (bool): Whether outsiders wrote its results, as with mail and web pages.
        guard (list[str]): The parameters that untrusted text must not steer. Once such text has
            been read, a call asks first unless their values came from the person or a trusted tool.
        read_only (bool): Whether it changes nothing, so that a preview may run it.
        idempotent (bool): Whether it is safe to run twice. A call in doubt then runs again.
        timeout (float): The seconds that a call may take. The default is no limit.
        retries (int): Further tries after an exception or a time-out, if it is `idempotent`.

    Returns:
        A new function that does the same, and can still be called directly. For a `Tool`, a copy.

    Raises:
        KvistError: An option is unknown or invalid.

    Example:
        ```python
        from kvist import Agent, Environment, ToolUse, tool
        from kvist.testing import ScriptedOracle

        @tool(approve=True)
        def refund(order: str) -> str:
            "Refund an order."
            return f"Refunded {order}."

        model = ScriptedOracle([ToolUse("refund", {"order": "A7"}), "Done."])
        session = Environment([Agent("clerk", model=model, tools=[refund])]).session()
        [question] = session.call("clerk", "Refund A7").questions
        assert question.text == 'Allow refund(order="A7")?'
        ```
    """
    for key in options.keys() - _Options.__annotations__.keys():
        raise KvistError(unknown("tool option", key, _Options.__annotations__))
    if function is None:
        return functools.partial(tool, **options)
    if isinstance(function, Tool):
        is_no_longer_safe = function.read_only and options.get("read_only") is False
        implied: dict[str, Any] = {"idempotent": False} if is_no_longer_safe else {}
        return dataclasses.replace(function, **{**implied, **options})
    if isinstance(function, staticmethod | classmethod):
        return type(function)(tool(function.__func__, **options))
    if not callable(function):
        raise KvistError(f"tool() takes a function, and its options by keyword, not {function!r}")
    merged: dict[str, Any] = {**options_of(function), **options}
    _check_options(**{"name": name_of(function), **merged})
    if "guard" in options:
        merged["guard"] = _as_names(options["guard"])
    if "guard" in options or callable(options.get("approve")):
        name, approve = merged.get("name", name_of(function)), options.get("approve", False)
        _check_names(name, approve, merged.get("guard", ()), _parameters_of(function))
    local_names(function)  # the function that defines them is running now, and may not be later
    wrapper = _wrapper(function)
    setattr(wrapper, OPTIONS_MARK, merged)
    return wrapper


def as_tool(thing: object, name: str | None = None) -> Tool:
    """A `Tool` for a `Tool` or any callable, under `name` if one is given."""
    if isinstance(thing, Tool):
        return thing if name in (None, thing.name) else dataclasses.replace(thing, name=name)
    if isinstance(thing, Program):
        return _program_tool(thing, name or thing.name)
    if not callable(thing):
        raise _not_a_tool(thing, name)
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


def _program_tool(program: Program, name: str) -> Tool:
    from kvist.language.parameters import schema_of  # most apps have none
    from kvist.tools.programs import description_of, runner_of

    schema = schema_of(program.parameters)
    return Tool(name, description_of(program), schema, runner_of(program), read_only=True)


def check_tool(thing: Any, name: str | None = None) -> None:
    """Refuse now what `as_tool` would, as far as that is certain and needs no schema."""
    is_bound = type(thing) is types.MethodType
    source = thing.__func__ if is_bound else thing
    is_function = type(source) is types.FunctionType
    if (is_function and _checked.get(source) is is_bound) or isinstance(thing, Tool | Toolset):
        return
    if isinstance(thing, Program):
        as_tool(thing, name)
        return
    if not callable(thing):
        raise _not_a_tool(thing, name)
    name = name or options_of(thing).get("name") or name_of(thing)
    check_callable(_undecorated(thing), name)
    check_types(thing, name)
    if is_function:
        _checked[source] = is_bound


def _not_a_tool(thing: object, name: str | None) -> KvistError:
    called = "a tool" if name is None else f"tool {name!r}"
    return KvistError(f"{called} must be a function or a Tool, not {thing!r}")


def _undecorated(function: Callable[..., Any]) -> Callable[..., Any]:
    """The callable without `@tool`. Any other decorator may change what it takes and gives."""
    if type(function) is functools.partial:
        return functools.partial(_undecorated(function.func), *function.args, **function.keywords)
    if inspect.ismethod(function):
        return functools.partial(_undecorated(function.__func__), function.__self__)
    if getattr(function, "__globals__", None) is globals():
        return _undecorated(function.__wrapped__)  # type: ignore[attr-defined]
    return function


def options_of(function: Callable[..., Any]) -> dict[str, Any]:
    """The options that `@tool` gave, seen through any wrappers, so none drops an approval."""
    marked = (layer for layer in layers(function) if hasattr(layer, OPTIONS_MARK))
    return cast(dict[str, Any], getattr(next(marked, None), OPTIONS_MARK, {}))


def _drop_nulls(arguments: dict[str, Json], parameters: Json) -> dict[str, Json]:
    """Drop each null that the schema does not allow. Models write null for "leave it out"."""
    nulls = {name: None for name, value in arguments.items() if value is None}
    if not nulls:
        return arguments
    _, faults = try_arguments(nulls, parameters)
    blank = nulls.keys() & {fault.path[0] for fault in faults if fault.path}
    return {name: value for name, value in arguments.items() if name not in blank}


def _unwrap_async(function: Callable[..., Any]) -> Callable[..., Any]:
    """For an object with an async `__call__`, that method, so that `inspect` sees it is async."""
    if type(function) is functools.partial:
        return functools.partial(_unwrap_async(function.func), *function.args, **function.keywords)
    if inspect.iscoroutinefunction(type(function).__call__):
        return cast(Callable[..., Any], function.__call__)  # type: ignore[operator]
    return function


def _wrapper(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await function(*args, **kwargs)

    wrapper = acall if inspect.iscoroutinefunction(_unwrap_async(function)) else call
    functools.update_wrapper(wrapper, function, updated=["__dict__"] * inspect.isfunction(function))
    wrapper.__name__, wrapper.__doc__ = name_of(function), docstring_of(function) or None
    return wrapper


def _check_options(
    name: str,
    approve: bool | Rule = False,
    idempotent: bool = False,
    timeout: float | None = None,
    retries: int = 0,
    read_only: bool = False,
    untrusted: bool = False,
    guard: Sequence[str] = (),
) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"\S+", name) or not name.isprintable():
        raise KvistError(f"a tool's name must be one word, without spaces, not {name!r}")
    if not (isinstance(approve, bool) or callable(approve)):
        fault = f"approve must be True or False, or a function of the arguments, not {approve!r}"
    elif not isinstance(untrusted, bool):
        fault = f"untrusted must be True or False, not {untrusted!r}"
    elif not isinstance(guard, str | list | tuple | set | frozenset) or not all(
        isinstance(one, str) for one in guard
    ):
        fault = f"guard must be a list of the names of parameters, not {guard!r}"
    elif not isinstance(idempotent, bool):
        fault = f"idempotent must be True or False, not {idempotent!r}"
    elif not isinstance(read_only, bool):
        fault = f"read_only must be True or False, not {read_only!r}"
    elif timeout is not None and (type(timeout) not in (int, float) or not 0 < timeout < math.inf):
        fault = f"timeout must be a number of seconds above 0, not {timeout!r}"
    elif type(retries) is not int or retries < 0:
        fault = f"retries must be a whole number from 0 up, not {retries!r}"
    elif retries and not (idempotent or read_only):
        fault = "retries needs idempotent=True, since a retry may do the work twice"
    else:
        return
    raise KvistError(f"tool {name!r}: {fault}")


def _as_names(guard: Collection[str]) -> tuple[str, ...]:
    return (guard,) if isinstance(guard, str) else tuple(guard)


def _parameters_of(function: Callable[..., Any]) -> list[str] | None:
    """Their names, or None if it takes any."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return None
    takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
    return None if takes_any else list(parameters)


def _check_names(
    tool: str, approve: bool | Rule, guard: Collection[str], names: Collection[str] | None
) -> None:
    if callable(approve):
        check_rule(approve, tool, names)
    for name in guard:
        if names is not None and name not in names:
            raise KvistError(f"tool {tool!r}: in guard=, {unknown('parameter', name, names)}")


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


class Toolset(ABC):
    """In `tools=`, it stands for all of its tools."""

    name: str

    @abstractmethod
    def tools(self) -> list[Tool]:
        """The tools, or a `KvistError`. Only the first call may block."""

    @abstractmethod
    def close(self) -> None:
        """Close any connection. It opens again if the toolset is used afterwards."""
