"""`dataclasses`. Monty's own knows nothing of the classes that the rewriter makes."""

import copy
from typing import Any

from kvist.scripts.library import _errors
from kvist.scripts.library._objects import Object, Property, get, operate
from kvist.scripts.library._text import repr_

MISSING = Object()
FrozenInstanceError = _errors.named("FrozenInstanceError", "AttributeError")

_ORDERINGS = {"__lt__": "Lt", "__le__": "LtE", "__gt__": "Gt", "__ge__": "GtE"}
_being_shown: set[int] = set()


def _no_type(self: Any) -> None:
    raise NotImplementedError("a field has no .type here; keep the types in a dict")


class Field:
    name = ""
    type = Property(_no_type)

    def __init__(
        self,
        *,
        default: Any = MISSING,
        default_factory: Any = MISSING,
        init: bool = True,
        repr: bool = True,
        hash: bool | None = None,
        compare: bool = True,
        metadata: Any = None,
        kw_only: Any = MISSING,
    ) -> None:
        if default is not MISSING and default_factory is not MISSING:
            raise ValueError("cannot specify both default and default_factory")
        self.default, self.default_factory, self.metadata = default, default_factory, metadata or {}
        self.init, self.repr, self.hash = init, repr, hash
        self.compare, self.kw_only = compare, kw_only


field = Field


class _Unset(Property):
    """In place of a field that has no default, since Monty cannot delete an attribute."""

    def get(self, owner: Any, name: str) -> Any:
        raise AttributeError(f"{type(owner).__name__!r} object has no attribute {name!r}")


def dataclass(
    cls: Any = None,
    /,
    *,
    init: bool = True,
    repr: bool = True,
    eq: bool = True,
    order: bool = False,
    unsafe_hash: bool = False,
    frozen: bool = False,
    kw_only: bool = False,
    slots: bool = False,
) -> Any:
    def decorate(cls: Any) -> Any:
        if is_dataclass(cls) and cls.__frozen__ != frozen:
            raise TypeError("a dataclass and its base must both be frozen, or neither")
        if order and not eq:
            raise ValueError("eq must be true if order is true")
        cls.__dataclass_fields__, cls.__frozen__ = _fields_of(cls, kw_only), frozen
        own = fields(cls)
        shown, compared = [f.name for f in own if f.repr], [f.name for f in own if f.compare]
        hashed = [f.name for f in own if (f.compare if f.hash is None else f.hash)]
        added: Any = {"__match_args__": tuple([f.name for f in own if f.init and not f.kw_only])}
        if init:
            added["__init__"] = _initializer(own, hasattr(cls, "__post_init__"))
        if repr:
            added["__repr__"] = lambda self: _shown(self, shown)
        if unsafe_hash or (eq and frozen):
            added["__hash__"] = lambda self: hash(_values(self, hashed))
        if eq:
            added["__eq__"] = _comparison("", compared)
        if order:
            added |= {name: _comparison(how, compared) for name, how in _ORDERINGS.items()}
        for name, member in added.items():
            if getattr(cls, name, None) in (None, getattr(cls.__mro__[1], name, None)):
                setattr(cls, name, member)
        if getattr(cls, "__repr__", None) is added.get("__repr__", MISSING):
            cls.__shown_fields__ = shown  # for pprint
        if init and hasattr(cls, "__assigned__"):
            cls.__assigned__ = tuple(
                [f.name for f in own if f.init or f.default_factory is not MISSING]
            )
        return cls

    return decorate if cls is None else decorate(cls)


def _fields_of(cls: Any, kw_only: bool) -> dict[str, Field]:
    found = dict(getattr(cls, "__dataclass_fields__", {}))
    for name, annotation in cls.__annotations__.items():
        if annotation.strip("'").partition("[")[0].endswith("ClassVar"):
            continue
        one = getattr(cls, name, MISSING)
        if not isinstance(one, Field):
            one = Field(default=MISSING if isinstance(one, _Unset) else one)
        if isinstance(one.default, (list, dict, set)):
            wrong = f"mutable default {type(one.default)} for field {name}"
            raise ValueError(f"{wrong} is not allowed: use default_factory")
        one.name, one.kw_only = name, kw_only if one.kw_only is MISSING else one.kw_only
        setattr(cls, name, _Unset(None) if one.default is MISSING else one.default)
        found[name] = one
    return found


def _initializer(own: Any, has_post_init: bool) -> Any:
    """It is made from text, so that Monty matches the arguments and words the errors."""
    plain: list[str] = []
    named: list[str] = []
    body = ["pass"]
    for place, one in enumerate(own):
        name, it, has_factory = one.name, f"_fields[{place}]", one.default_factory is not MISSING
        is_optional = has_factory or one.default is not MISSING
        if one.init and not (one.kw_only or is_optional) and "=" in "".join(plain):
            raise TypeError(f"non-default argument {name!r} follows default argument")
        if one.init:
            (named if one.kw_only else plain).append(name + f"={it}.default" * is_optional)
        if has_factory:
            given = f" if {name} is {it}.default else {name}" * one.init
            body.append(f"_self.{name} = {it}.default_factory(){given}")
        elif one.init:
            body.append(f"_self.{name} = {name}")
    body += ["_self.__post_init__()"] * has_post_init
    parameters = ", ".join(["_self", *plain, *["*"][: len(named)], *named])
    names = {"_fields": own}
    exec(f"def __init__({parameters}): {'; '.join(body)}", names)
    return names["__init__"]


def _values(record: Any, names: list[str]) -> tuple[Any, ...]:
    return tuple([get(record, name) for name in names])


def _shown(record: Any, names: list[str]) -> str:
    if id(record) in _being_shown:
        return "..."
    _being_shown.add(id(record))
    try:
        parts = [f"{name}={repr_(get(record, name))}" for name in names]
    finally:
        _being_shown.remove(id(record))
    return f"{type(record).__name__}({', '.join(parts)})"


def _comparison(how: str, names: list[str]) -> Any:
    def compare(self: Any, other: Any) -> Any:
        if type(other) is not type(self):
            return NotImplemented
        mine, theirs = _values(self, names), _values(other, names)
        return operate(how, mine, theirs) if how else mine == theirs

    return compare


def is_dataclass(obj: Any) -> bool:
    return hasattr(obj, "__dataclass_fields__")


def fields(class_or_instance: Any) -> tuple[Field, ...]:
    if not is_dataclass(class_or_instance):
        raise TypeError("must be called with a dataclass type or instance")
    return tuple(class_or_instance.__dataclass_fields__.values())


def asdict(obj: Any, *, dict_factory: Any = dict) -> Any:
    return _record(obj, dict_factory)


def astuple(obj: Any) -> Any:
    return _record(obj, lambda pairs: tuple([value for _, value in pairs]))


def _record(obj: Any, make: Any) -> Any:
    return make([(one.name, _unpacked(get(obj, one.name), make)) for one in fields(type(obj))])


def _unpacked(value: Any, make: Any) -> Any:
    if is_dataclass(type(value)):
        return _record(value, make)
    if type(value) is dict:
        return {key: _unpacked(part, make) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        parts = [_unpacked(part, make) for part in value]
        return type(value)(*parts) if hasattr(value, "_fields") else type(value)(parts)
    return copy.deepcopy(value)


def replace(obj: Any, /, **changes: Any) -> Any:
    if fixed := [one.name for one in fields(obj) if one.name in changes and not one.init]:
        raise ValueError(f"field {fixed[0]} has init=False, so replace() cannot set it")
    return type(obj)(**{one.name: get(obj, one.name) for one in fields(obj) if one.init} | changes)
