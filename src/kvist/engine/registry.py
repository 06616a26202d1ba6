"""Agents, tools and the like, by name. A clash is an error."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

from kvist.engine.agent import Agent
from kvist.errors import KvistError, unknown
from kvist.tools.definition import options_of

T = TypeVar("T")
Named: TypeAlias = Iterable[T] | Mapping[str, T] | None


def by_name(what: str, given: Named[Any], resolve: Callable[[Any], T]) -> dict[str, T]:
    if isinstance(given, Mapping):
        return {name: resolve(item) for name, item in given.items()}
    if isinstance(given, str) or not isinstance(given, Iterable | None):
        raise KvistError(f"{what}s= takes a list or a dict, not {given!r}")
    registry: dict[str, T] = {}
    for item in map(resolve, given or ()):
        name = name_of(item)
        if not name:
            raise KvistError(f"the {what} {item!r} has no name; give it one with a dict")
        if registry.setdefault(name, item) != item:
            raise KvistError(f"two {what}s are named {name!r}; give one another name=")
    return registry


def name_of(item: object) -> str:
    if named := options_of(item).get("name") if callable(item) else None:
        return str(named)
    for attribute in ("name", "__name__"):
        if isinstance(name := getattr(item, attribute, None), str):
            return name
    return ""


def agents_by_name(given: Named[Agent]) -> dict[str, Agent]:
    return instances_by_name(Agent, given)


def tools_by_name(given: Named[Any]) -> dict[str, Any]:
    return by_name("tool", given, _tool)


def instances_by_name(kind: type[T], given: Named[T]) -> dict[str, T]:
    def checked(item: object) -> T:
        if not isinstance(item, kind):
            raise KvistError(f"{item!r} is no {kind.__name__}; make one with {kind.__name__}(...)")
        return item

    return by_name(kind.__name__.lower(), given, checked)


def builtin_tools() -> Mapping[str, Callable[..., Any]]:
    from kvist.tools.builtin import BUILTIN_TOOLS  # only an app that names one pays for them

    return BUILTIN_TOOLS


def _tool(item: object) -> object:
    if not isinstance(item, str):
        return item
    if item not in (builtin := builtin_tools()):
        raise KvistError(unknown("built-in tool", item, builtin))
    return builtin[item]
