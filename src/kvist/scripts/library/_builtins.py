"""The built-in functions that a script gets in place of Monty's, or that Monty lacks."""

from typing import Any

from kvist.scripts.library import _errors, _files, _host, _iterators, _objects, _text
from kvist.scripts.library._objects import MISSING


def print_(
    *values: Any, sep: Any = None, end: Any = None, file: Any = None, flush: bool = False
) -> None:
    line = _host.link.line  # a `__str__` may call something that moves it
    text = (" " if sep is None else sep).join([_text.text_of(value) for value in values])
    _host.link.line = line
    (_host.write if file is None else file.write)(text + ("\n" if end is None else end))


def input_(prompt: Any = "", /) -> Any:
    return _asked("ask", prompt)


def confirm_(question: Any = "Go on?", /) -> bool:
    return bool(_asked("confirm", question) == "yes")


def _asked(kind: str, prompt: Any) -> Any:
    """Text that was printed without its line's end is the start of the question."""
    start, _host.link.text = _host.link.text, ""
    return _host.request(kind, "", (start + _text.text_of(prompt)).strip() or "Your answer?")


def exit_(code: Any = None) -> None:
    raise _errors.to_native(_errors.named("SystemExit")(*([] if code is None else [code])))


def getattr_(owner: Any, name: str, default: Any = MISSING, /) -> Any:
    try:
        return _objects.get(owner, name, or_key=False)
    except AttributeError:
        if default is MISSING:
            raise
        return default


def hasattr_(owner: Any, name: str, /) -> bool:
    return getattr_(owner, name, hasattr_) is not hasattr_


def setattr_(owner: Any, name: str, value: Any, /) -> None:
    _objects.Attributes(owner)[name] = value


def callable_(value: Any, /) -> bool:
    kinds = "function", "method", "builtin_function_or_method", "type", "partial", "Function"
    is_cached = hasattr(value, "__wrapped__")
    return type(value).__name__ in kinds or is_cached or hasattr(value, "__call__")  # noqa: B004


def isinstance_(value: Any, kinds: Any, /) -> bool:
    """A module's own exceptions are Monty's classes, and a caught one is not."""
    if isinstance(kinds, tuple):
        return any(isinstance_(value, kind) for kind in kinds)
    if isinstance(kinds, _objects.Abstract):
        return bool(kinds.holds(value))
    if isinstance(value, _errors.Error) and issubclass(kinds, BaseException):
        return issubclass(value.carrier, kinds)
    return isinstance(value, kinds) or isinstance(getattr(value, "__value__", value), kinds)


def pow_(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None or exp >= 0:
        return base**exp if mod is None else pow(base, exp, mod)
    inverse, following, rest, divisor = 1, 0, base % abs(mod), abs(mod)
    while divisor:
        inverse, following = following, inverse - rest // divisor * following
        rest, divisor = divisor, rest % divisor
    if rest != 1:
        raise ValueError("base is not invertible for the given modulus")
    return pow(inverse, -exp, mod)


NAMES = {
    "all": _iterators.all_,
    "any": _iterators.any_,
    "ascii": _text.ascii_,
    "callable": callable_,
    "classmethod": _objects.ClassMethod,
    "confirm": confirm_,
    "enumerate": _iterators.enumerate_,
    "exit": exit_,
    "filter": _iterators.filter_,
    "format": _text.format_,
    "getattr": getattr_,
    "hasattr": hasattr_,
    "input": input_,
    "isinstance": isinstance_,
    "iter": _iterators.iter_,
    "len": _objects.length,
    "map": _iterators.map_,
    "max": _iterators.max_,
    "min": _iterators.min_,
    "open": _files.open_,
    "parallel": _host.parallel,
    "pow": pow_,
    "print": print_,
    "property": _objects.Property,
    "quit": exit_,
    "repr": _text.repr_,
    "reversed": _iterators.reversed_,
    "setattr": setattr_,
    "sorted": _iterators.sorted_,
    "staticmethod": _objects.StaticMethod,
    "sum": _iterators.sum_,
    "vars": _objects.vars_,
    "zip": _iterators.zip_,
}
for _name, _function in NAMES.items():
    _objects.rename(_function, _name)
