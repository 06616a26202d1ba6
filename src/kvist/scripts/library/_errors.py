"""Exceptions as ordinary classes.

Monty's exceptions cannot be subclassed, and hold one string. So a script only ever sees the classes
made here. What is really raised is a carrier: Monty's nearest exception, with the same message.
"""

import re
from typing import Any

# Each comes after its base.
_NATIVE: list[Any] = [
    *(BaseException, SystemExit, KeyboardInterrupt, Exception, ArithmeticError, OverflowError),
    *(ZeroDivisionError, LookupError, IndexError, KeyError, RuntimeError, RecursionError),
    *(AttributeError, NameError, UnboundLocalError, ValueError, UnicodeDecodeError),
    *(UnicodeEncodeError, ImportError, ModuleNotFoundError, OSError, FileNotFoundError),
    *(FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError, TimeoutError),
    *(AssertionError, MemoryError, StopIteration, SyntaxError, TypeError),
]
_BASES = {
    "NotImplementedError": "RuntimeError",  # Monty's own marks a gap, which no script may catch
    "UnicodeError": "ValueError",
    "UnicodeDecodeError": "UnicodeError",
    "UnicodeEncodeError": "UnicodeError",
    "FloatingPointError": "ArithmeticError",
    "ConnectionError": "OSError",
    "BrokenPipeError": "ConnectionError",
    "ConnectionAbortedError": "ConnectionError",
    "ConnectionRefusedError": "ConnectionError",
    "ConnectionResetError": "ConnectionError",
    "GeneratorExit": "BaseException",
}
_KEPT = 100
_SYSTEM_FAULT = r"""\[Errno (\d+)\] ([^:]*)(?:: (['"])(.*?)\3)?"""

Carrier = BaseException
_older_wording: list[tuple[str, str, str]] = []
_natives = {native.__name__: native for native in _NATIVE}
_classes: dict[str, Any] = {}
_in_flight: dict[Any, Any] = {}


class Error:
    args: Any = ()
    message: Any = None  # where the text is known, and the arguments are not
    carrier: Any = BaseException
    errno: Any = None
    strerror: Any = None
    filename: Any = None
    __cause__: Any = None

    def __init__(self, *args: Any) -> None:
        self.args = args

    def __str__(self) -> str:
        if self.message is not None:
            return str(self.message)
        if len(self.args) != 1:
            return str(self.args) if self.args else ""
        return repr(self.args[0]) if self.carrier is KeyError else str(self.args[0])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join([repr(part) for part in self.args])})"


def named(name: str, base: str = "Exception") -> Any:
    if name in ("IOError", "EnvironmentError"):
        name = "OSError"
    if name not in _classes:
        members = {"carrier": _natives[name]} if name in _natives else {}
        base = _BASES.get(name) or (_base_of(_natives[name]) if members else base)
        _classes[name] = type(name, (named(base) if base else Error,), members)
    return _classes[name]


def _base_of(native: Any) -> str:
    bases = [one.__name__ for one in _NATIVE if one is not native and issubclass(native, one)]
    return bases[-1] if bases else ""


def create(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    """An exception has its `args` even if its `__init__` does not pass them on."""
    error = kind(*args, **kwargs)
    if isinstance(error, Error) and not error.args:
        error.args = args
    return error


def from_host(name: str, base: str, message: str) -> Any:
    """The exception for a call that failed."""
    quoted = name == "KeyError" and message[:1] + message[-1:] == "''"
    error = named(name, base)(*([message[1:-1] if quoted else message] if message else []))
    error.message = message
    if message.startswith("[Errno") and (found := re.match(_SYSTEM_FAULT, message)):
        error.errno, error.strerror, error.filename = int(found[1]), found[2], found[4]
    return error


def to_native(error: Any, *cause: Any) -> Any:
    """The carrier for `raise error`."""
    error = error() if isinstance(error, type) else error
    if not isinstance(error, Error):
        return error
    if cause:
        error.__cause__ = cause[0]
    if len(_in_flight) > _KEPT:
        _in_flight.pop(next(iter(_in_flight)))
    message = str(error)
    # Not by identity, which is lost on the way through Monty's own functions.
    _in_flight[error.carrier.__name__, message] = error
    return error.carrier(message)


def from_native(carrier: Any) -> Any:
    key = type(carrier).__name__, carrier.args[0] if carrier.args else ""
    if key in _in_flight:
        return _in_flight[key]
    args = [_reworded(key[1])] if key[0] == "ValueError" and carrier.args else carrier.args
    error = named(key[0], _base_of(type(carrier)))(*args)
    error.carrier = type(carrier)  # which may be a module's own, such as `decimal.Overflow`
    return error


def reword(sign: str, pattern: str, older: str) -> None:
    """Monty words a `ValueError` as Python 3.14 does. `older` has a `{}` for each group.

    Only a message that holds `sign` is matched, since that takes time.
    """
    _older_wording.append((sign, pattern, older))


def _reworded(message: str) -> str:
    for sign, pattern, older in _older_wording:
        if sign in message and (found := re.fullmatch(pattern, message)):
            return older.format(*found.groups())
    return message


def matches(carrier: Any, wanted: Any) -> bool:
    if isinstance(carrier, (NotImplementedError, re.error)):  # the latter: its engine gave up
        return False
    if isinstance(wanted, tuple):
        return any(matches(carrier, one) for one in wanted)
    return isinstance(from_native(carrier) if issubclass(wanted, Error) else carrier, wanted)


class WithBlock:
    """One run of a `with` statement."""

    def __init__(self, manager: Any) -> None:
        self.manager, self.value, self.is_open = manager, manager.__enter__(), True

    def swallows(self, carrier: Any) -> bool:
        if not matches(carrier, Error):
            return False
        self.is_open, error = False, from_native(carrier)
        return bool(self.manager.__exit__(type(error), error, None))

    def leave(self) -> None:
        if self.is_open:
            self.manager.__exit__(None, None, None)


def ending(name: str, message: str) -> str | None:
    """What an exception that nothing caught says. None if it is an exit that went well."""
    error = _in_flight.get((name, message))
    if error is None:
        shown = repr(message) if name == "KeyError" else _reworded(message)
        return f"{name}: {shown}" if message else name
    if name != "SystemExit":
        return f"{type(error).__name__}: {message}" if message else type(error).__name__
    code = error.args[0] if error.args else None
    if isinstance(code, int):
        return f"the script exited with status {code}" if code else None
    return None if code is None else message
