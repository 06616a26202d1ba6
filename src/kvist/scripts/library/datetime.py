"""`datetime`: Kvist's clock, durations from floats, and the methods that Monty's dates lack."""

import math
from collections import namedtuple
from datetime import date, datetime, timedelta, timezone
from datetime import time as time_of_day
from typing import Any

from kvist.scripts.library import _dates, _errors, _host, _text
from kvist.scripts.library._objects import Abstract, extends, extends_class

MINYEAR, MAXYEAR = 1, 9999
UTC = timezone.utc  # noqa: UP017
tzinfo = Abstract(lambda value: type(value).__name__ in ("timezone", "ZoneInfo"))

_Week = namedtuple("IsoCalendarDate", "year week weekday")  # type: ignore[name-match]
_text.reprs[_Week] = lambda week: f"datetime.{week!r}"
_DAY = 86_400_000_000  # in microseconds

if (_host.link.python or []) < [3, 14]:
    _errors.reword("must be in range", "day .*", "day is out of range for month")
    _errors.reword("year must be in", ".*, not (.*)", "year {} is out of range")
    _errors.reword("must be in", r"([a-z]+ must be in [0-9.]+), not -?[0-9]+", "{}")


@extends_class(date)
class _DateClass:
    def today(self: Any) -> Any:
        return date.fromtimestamp(_host.request("clock"))

    def fromisoformat(self: Any, text: str, /) -> Any:
        return _dates.iso_date(text)

    def fromisocalendar(self: Any, year: int, week: int, day: int) -> Any:
        return _dates.day_of_week(year, week, day)


@extends_class(datetime)
class _DatetimeClass:
    def now(self: Any, tz: Any = None) -> Any:
        return datetime.fromtimestamp(_host.request("clock"), tz)

    def today(self: Any) -> Any:
        return _DatetimeClass.now(self)

    def utcnow(self: Any) -> Any:
        return _DatetimeClass.now(self, UTC).replace(tzinfo=None)

    def utcfromtimestamp(self: Any, seconds: float, /) -> Any:
        return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)

    def combine(self: Any, *args: Any, **kwargs: Any) -> Any:
        """Monty's cannot be called on a datetime."""
        return datetime.combine(*args, **kwargs)

    def strptime(self: Any, text: str, form: str, /) -> Any:
        fields, zone, _ = _dates.parsed(text, form)
        return datetime(*fields).replace(tzinfo=zone)

    def fromisoformat(self: Any, text: str, /) -> Any:
        return _dates.iso_datetime(text)

    def fromisocalendar(self: Any, year: int, week: int, day: int) -> Any:
        return datetime.combine(_dates.day_of_week(year, week, day), time_of_day())


@extends_class(time_of_day)
class _TimeClass:
    def fromisoformat(self: Any, text: str, /) -> Any:
        return _dates.iso_time(text)


@extends(date, datetime)
class _Day:
    def isocalendar(self: Any) -> Any:
        return _Week(*map(int, self.strftime("%G %V %u").split()))

    def ctime(self: Any) -> Any:
        return self.strftime("%a %b %e %H:%M:%S %Y")

    def timetuple(self: Any) -> Any:
        return _dates.time_tuple(self, -1)


@extends(datetime)
class _Moment:
    def utctimetuple(self: Any) -> Any:
        return _dates.time_tuple(self.astimezone(UTC) if self.tzinfo else self, 0)


@extends_class(timedelta)
class _DurationClass:
    def construct(
        self: Any,
        days: Any = 0,
        seconds: Any = 0,
        microseconds: Any = 0,
        milliseconds: Any = 0,
        minutes: Any = 0,
        hours: Any = 0,
        weeks: Any = 0,
    ) -> timedelta:
        """Parts of microseconds are summed from the smallest unit up, and rounded once."""
        total, rest = 0, 0.0
        for amount, unit in (
            *((microseconds, 1), (milliseconds, 1000), (seconds, 10**6), (minutes, 60 * 10**6)),
            *((hours, _DAY // 24), (days, _DAY), (weeks, 7 * _DAY)),
        ):
            if isinstance(amount, int):
                total += amount * unit
            elif isinstance(amount, float):
                total += int(amount) * unit
                part, whole = math.modf(math.modf(amount)[0] * unit)
                total, rest = total + int(whole), rest + part
            else:
                raise TypeError(f"unsupported type for a timedelta: {type(amount).__name__}")
        top, bottom = rest.as_integer_ratio()
        return _rounded(total * bottom + top, bottom)


@extends(timedelta)
class _Duration:
    """Monty's own multiply and divide by whole numbers."""

    def __mul__(self: Any, factor: Any) -> Any:
        return (
            _scaled(self, *factor.as_integer_ratio()) if type(factor) is float else NotImplemented
        )

    def __rmul__(self: Any, factor: Any) -> Any:
        return _Duration.__mul__(self, factor)

    def __truediv__(self: Any, by: Any) -> Any:
        return _scaled(self, *by.as_integer_ratio()[::-1]) if type(by) is float else NotImplemented


def _scaled(duration: timedelta, top: int, bottom: int) -> timedelta:
    whole = duration.days * _DAY + duration.seconds * 10**6 + duration.microseconds
    return _rounded(whole * top, bottom)


def _rounded(top: int, bottom: int) -> timedelta:
    """`top / bottom` microseconds. A half goes to the even one."""
    above, is_inexact = divmod(2 * top + bottom, 2 * bottom)
    days, rest = divmod(above if is_inexact else above - above % 2, _DAY)
    return timedelta(days, rest // 10**6, rest % 10**6)
