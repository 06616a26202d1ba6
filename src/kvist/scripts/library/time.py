"""`time`: Kvist's clock, which is the only one."""

import time as _native
from datetime import date
from typing import Any

from kvist.scripts.library import _dates, _host
from kvist.scripts.library._objects import extends_attributes, extends_class

struct_time = _dates.struct_time

# Monty's own tuples show two more fields than CPython's. Each is kept here, by the id of ours.
_with_zones: dict[int, Any] = {}


def time() -> float:
    return float(_host.request("clock"))


def time_ns() -> int:
    return round(time() * 10**6) * 1000


monotonic = perf_counter = time
monotonic_ns = perf_counter_ns = time_ns


def sleep(seconds: float, /) -> None:
    if not isinstance(seconds, (int, float)):
        raise TypeError(f"{type(seconds).__name__!r} object cannot be interpreted as an integer")
    if not seconds >= 0:
        raise ValueError("sleep length must be non-negative")
    _host.request("sleep", "", seconds)


def gmtime(seconds: float | None = None, /) -> Any:
    return _shortened(_native.gmtime(time() if seconds is None else seconds))


def localtime(seconds: float | None = None, /) -> Any:
    return _shortened(_native.localtime(time() if seconds is None else seconds))


def ctime(seconds: float | None = None, /) -> str:
    return asctime(localtime(seconds))


def asctime(moment: Any = None, /) -> str:
    return _native.asctime(tuple(localtime() if moment is None else moment))


def strftime(form: str, moment: Any = None, /) -> str:
    moment = localtime() if moment is None else moment
    return _native.strftime(form, _with_zones.get(id(moment), [moment])[-1])


def strptime(text: str, form: str = "%c", /) -> Any:
    (year, month, day, *clock, _), _, given = _dates.parsed(text, form)
    if "Z" in given or "z" in given:
        raise NotImplementedError("time.strptime() cannot read a zone; use datetime.strptime()")
    is_leap_day = (month, day) == (2, 29) and "Y" not in given and "y" not in given
    start = date(1904 if is_leap_day else year, month, day)
    weekday = _dates.named_weekday(given)
    weekday = start.weekday() if weekday is None else weekday
    number = int(given.get("j") or start.strftime("%j"))
    return struct_time._make([year, month, day, *clock, weekday, number, -1])


def _shortened(whole: Any) -> Any:
    short = struct_time._make(whole[:9])
    _with_zones[id(short)] = short, whole
    return short


@extends_class(struct_time)
class _MomentClass:
    def construct(self: Any, fields: Any, /) -> Any:
        return self._make(fields)


@extends_attributes(struct_time)
class _Moment:
    def tm_zone(self: Any) -> Any:
        return _with_zones[id(self)][1].tm_zone if id(self) in _with_zones else None

    def tm_gmtoff(self: Any) -> Any:
        return _with_zones[id(self)][1].tm_gmtoff if id(self) in _with_zones else None
