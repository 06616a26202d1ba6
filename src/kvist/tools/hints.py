"""What a callable says about itself: its name, docstring, parameters and their types."""

import functools
import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterator
from inspect import Parameter
from typing import Annotated, Any, NamedTuple

from kvist.tools.context import Context
from kvist.tools.shared_state import SharedState

_INJECTABLE = {"Context": Context, "SharedState": SharedState}


class Hints(NamedTuple):
    """Annotations are resolved, and `Any` where they are missing or cannot be."""

    parameters: list[Parameter]
    returns: Any
    injected: dict[str, type]
    fixed: frozenset[str]  # the keywords that a `functools.partial` has settled


def layers(function: Any) -> Iterator[Any]:
    """A callable, then each that it stands for, down to the one that somebody wrote."""
    while function is not None:
        yield function
        if isinstance(function, functools.partial):
            function = function.func
        elif inspect.isroutine(function) or inspect.isclass(function):
            function = getattr(function, "__wrapped__", None)
        elif isinstance(call := type(function).__call__, types.FunctionType):
            function = getattr(function, "__wrapped__", call)
        else:
            function = getattr(function, "__wrapped__", None)


def name_of(function: Callable[..., Any]) -> str:
    outer = _without_partials(function)
    name = getattr(outer, "__name__", None)
    return name.strip("<>") if isinstance(name, str) else type(outer).__name__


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


def _without_partials(function: Any) -> Any:
    while isinstance(function, functools.partial) and not hasattr(function, "__name__"):
        function = function.func
    return function


def _injectable(annotation: Any) -> type | None:
    members = alternatives(annotation)
    return next((kind for kind in _INJECTABLE.values() if kind in members), None)


def _resolve(annotation: Any, names: dict[str, Any]) -> Any:
    """A name that exists only for the type checker, or inside a function, costs just its part."""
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
