"""`enum`.

Monty has no metaclasses, and no subclasses of `str` or `int`. So the name of an enum stands for an
`_EnumType`, and a member that is a text or a number hands its operations on to its value.
"""

from typing import Any

from kvist.scripts.library import _host, operator
from kvist.scripts.library._objects import Abstract, ClassMethod, extends_class
from kvist.scripts.library._text import format_, repr_


class auto:
    pass


class Enum:
    name: Any
    value: Any
    __enum__: Any  # its `_EnumType`

    def __repr__(self) -> str:
        return f"<{type(self).__name__}.{self.name}: {repr_(self.value)}>"

    def __str__(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    def __deepcopy__(self, memo: Any = None) -> "Enum":
        return self

    __copy__ = __deepcopy__


class MixedEnum(Enum):
    """`class Name(str, Enum)` or `class Name(int, Enum)`. `__value__` is for `library` to read."""

    __value__: Any

    def __hash__(self) -> int:
        return hash(self.value)


class IntEnum(MixedEnum):
    def __str__(self) -> str:
        return str(self.value)

    def __format__(self, spec: str) -> str:
        return format_(self.value, spec)


class StrEnum(MixedEnum):
    __str__ = IntEnum.__str__


def unwrapped(value: Any) -> Any:
    """An argument for one of Monty's own functions, which take only real texts and numbers."""
    if type(value) is tuple:
        return tuple([unwrapped(part) for part in value])
    return getattr(value, "__value__", value)


def is_in(part: Any, whole: Any) -> bool:
    return (unwrapped(part) if type(whole) is str else part) in whole


def _plain(value: Any) -> Any:
    """With the values in place of the members that are texts or numbers, also as keys."""
    if isinstance(value, dict):
        return {_plain(key): _plain(part) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(part) for part in value]
    return getattr(value, "__value__", value)


def _forward(name: str, operation: Any) -> None:
    def method(self: Any, *others: Any) -> Any:
        return operation(self.value, *unwrapped(others))

    setattr(MixedEnum, f"__{name}__", method)


for _name, _sign in zip("add sub mul truediv floordiv mod pow".split(), "+ - * / // % **".split()):  # noqa: B905, SIM905
    _forward(_name, eval(f"lambda a, b: a {_sign} b"))
    _forward(f"r{_name}", eval(f"lambda a, b: b {_sign} a"))
for _name in "lt", "le", "gt", "ge", "eq", "neg", "abs", "getitem", "contains":
    _forward(_name, getattr(operator, _name))
for _name, _operation in {
    "index": int,
    "int": int,
    "float": float,
    "bool": bool,
    "len": len,
}.items():
    _forward(_name, _operation)
_host.link.simplified = _plain


class _EnumType(Abstract):
    """`kind` is the class of the members, and has the methods."""

    def __init__(self, kind: Any, values: dict[str, Any]) -> None:
        self.__name__, self.__wrapped__, self.__members__ = kind.__name__, kind, {}
        self.holds, kind.__enum__ = lambda value: type(value) is kind, self
        self._members: list[Any] = []
        for name, value in values.items():
            if isinstance(value, auto):
                numbers = [one.value for one in self._members if isinstance(one.value, int)]
                value = name.lower() if issubclass(kind, StrEnum) else max(numbers or [0]) + 1
                value = str(value) if kind.__mixin__ is str else value
            if not (same := [one for one in self._members if one.value == value]):
                self._members.append(_member(kind, name, value))
            elif hasattr(kind, "__unique__"):
                raise ValueError(f"duplicate values found in {self!r}: {name} -> {same[0].name}")
            self.__members__[name] = (same or self._members)[-1]
            setattr(kind, name, self.__members__[name])
            setattr(self, name, self.__members__[name])

    def __call__(self, value: Any) -> Any:
        for member in self._members:
            if member is value or member.value == value:
                return member
        missing = getattr(self.__wrapped__, "_missing_", None)
        if isinstance(missing, ClassMethod) and (found := missing.fget(self, value)) is not None:
            return found
        raise ValueError(f"{repr_(value)} is not a valid {self.__name__}")

    def __getitem__(self, name: str) -> Any:
        return self.__members__[name]

    def __iter__(self) -> Any:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __contains__(self, value: Any) -> bool:
        if _host.link.python >= [3, 12]:
            return self.holds(value) or value in [member.value for member in self._members]
        if not isinstance(value, Enum):
            kinds = f"{type(value).__name__!r} and 'EnumType'"
            raise TypeError(f"unsupported operand type(s) for 'in': {kinds}")
        return bool(self.holds(value))

    def __repr__(self) -> str:
        return f"<enum {self.__name__!r}>"


def _member(kind: Any, name: str, value: Any) -> Any:
    member = object.__new__(kind)
    member.name = member._name_ = name
    member.value = member._value_ = value
    if isinstance(member, MixedEnum):
        member.__value__ = value
    if type(getattr(kind, "__init__", None)).__name__ == "function":
        member.__init__(*(value if type(value) is tuple else [value]))
    return member


def with_members(names: list[str], mixin: Any) -> Any:
    """The rewriter makes this the outermost decorator of an enum."""

    def decorate(kind: Any) -> Any:
        kind.__mixin__ = mixin
        return _EnumType(kind, {name: getattr(kind, name) for name in names})

    return decorate


def unique(kind: Any) -> Any:
    kind.__unique__ = True
    return kind


@extends_class(type)
class _TypeClass:
    def construct(self: Any, value: Any, /, *others: Any) -> Any:
        return value.__enum__ if isinstance(value, Enum) else type(value, *others)
