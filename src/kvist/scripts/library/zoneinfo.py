"""`zoneinfo`.

Monty's datetimes take only a fixed `timezone`. So a time in a zone holds the fixed offset that the
zone has at that time, and `_zones` leads back from that object to the zone. Whatever makes a new
time from an old one looks the offset up again.
"""

import json
import pathlib
from bisect import bisect_right
from datetime import date, datetime, time, timedelta, timezone
from typing import Any

from kvist.scripts.library import _dates, _errors, _host, _objects, _text
from kvist.scripts.library import datetime as _datetime  # first, since this file overrides it
from kvist.scripts.library._objects import MISSING, extends, extends_attributes, extends_class

ZoneInfoNotFoundError = _errors.named("ZoneInfoNotFoundError", "KeyError")

_EPOCH = datetime(1970, 1, 1)
_by_key: dict[str, Any] = {}
# By the id of a `timezone`, or of a `time`, which has no offset: the zone, the fold, the daylight
# saving, and the object itself, so that its id is never another's.
_zones: dict[int, Any] = {}


def available_timezones() -> set[str]:
    return set(json.loads(pathlib.Path("/zoneinfo").read_text()))


class ZoneInfo:
    def __init__(self, key: str) -> None:
        if {"", ".", ".."} & set(key.split("/")):
            raise ValueError(f"ZoneInfo keys must be normalized relative paths, got: {key}")
        self.key = key
        self._fixed: dict[Any, Any] = {}
        self._periods = json.loads(pathlib.Path(f"/zoneinfo/{key}").read_text())
        if not self._periods:
            raise _errors.to_native(ZoneInfoNotFoundError(f"No time zone found with key {key}"))
        self._starts = [period[0] for period in self._periods]

    def __str__(self) -> str:
        return self.key

    def __repr__(self) -> str:
        return f"zoneinfo.ZoneInfo(key={self.key!r})"

    def __deepcopy__(self, memo: Any) -> "ZoneInfo":
        return self

    def utcoffset(self, dt: Any, /) -> Any:
        return dt and _Moment.replace(dt, tzinfo=self).utcoffset()

    def dst(self, dt: Any, /) -> Any:
        return dt and _Moment.dst(_Moment.replace(dt, tzinfo=self))

    def tzname(self, dt: Any, /) -> Any:
        return dt and _Moment.replace(dt, tzinfo=self).tzname()

    def _offset_at(self, wall: datetime, fold: int) -> timezone:
        """Of the two offsets around a change of the clocks, `fold` 0 chooses the earlier one."""
        seconds, periods = _seconds(wall), self._periods
        place = max(bisect_right(self._starts, seconds - 86_400) - 1, 0)
        for following in periods[place + 1 : place + 2]:
            place += seconds >= following[0] + (max, min)[fold](periods[place][1], following[1])
        if (place, fold) not in self._fixed:
            _, offset, saving, name = periods[place]
            fixed = self._fixed[place, fold] = timezone(timedelta(seconds=offset), name)
            _zones[id(fixed)] = self, fold, timedelta(seconds=saving), fixed
        return self._fixed[place, fold]  # type: ignore[no-any-return]

    def _from_utc(self, utc: datetime) -> Any:
        place = max(bisect_right(self._starts, _seconds(utc)) - 1, 0)
        offset = timedelta(seconds=self._periods[place][1])
        first = _placed(utc + offset, self)
        return first if first.utcoffset() == offset else _placed(first, self, 1)


@extends_class(ZoneInfo)
class _ZoneClass:
    def construct(self: Any, key: str) -> Any:
        if key not in _by_key:
            _by_key[key] = self(key)
        return _by_key[key]


def _seconds(moment: datetime) -> float:
    """The table ends in 2099. A later year has the rules of one with the same calendar."""

    def calendar_of(year: int) -> Any:
        return date(year, 1, 1).weekday(), date(year, 3, 1).weekday()

    if (year := moment.year) > 2099:
        year = max([one for one in range(2072, 2100) if calendar_of(one) == calendar_of(year)])
    return (moment.replace(year=year, microsecond=0, tzinfo=None) - _EPOCH).total_seconds()


def _about(value: Any) -> Any:
    return _zones.get(id(value.tzinfo or value), (value.tzinfo, 0, None))


def _placed(value: Any, zone: Any, fold: int = 0) -> Any:
    """A datetime or a time with the same reading of the clock, in any kind of zone or in none."""
    if not isinstance(zone, ZoneInfo):
        if fold and zone is None:
            raise NotImplementedError("fold=1 needs a zone; pass tzinfo= in the same call")
        return value.replace(tzinfo=zone)
    if type(value) is datetime:
        return value.replace(tzinfo=zone._offset_at(value, fold))
    value = value.replace(tzinfo=None)
    _zones[id(value)] = zone, fold, None, value
    return value


@extends_class(datetime, time)
class _Class:
    def construct(self: Any, *args: Any, tzinfo: Any = None, fold: int = 0, **fields: Any) -> Any:
        count = 7 if self is datetime else 4
        return _placed(self(*args[:count], **fields), [*args[count:], tzinfo][0], fold)


@extends_class(datetime)
class _MomentClass:
    def now(self: Any, tz: Any = None) -> Any:
        return _MomentClass.fromtimestamp(self, _host.request("clock"), tz)

    def fromtimestamp(self: Any, timestamp: float, tz: Any = None) -> Any:
        if not isinstance(tz, ZoneInfo):
            return datetime.fromtimestamp(timestamp, tz)
        return tz._from_utc(datetime.fromtimestamp(timestamp, _datetime.UTC))

    def combine(self: Any, date: Any, time: Any, tzinfo: Any = MISSING) -> Any:
        zone, fold = _about(time)[:2]
        return _placed(datetime.combine(date, time), zone if tzinfo is MISSING else tzinfo, fold)


@extends(datetime, time)
class _Moment:
    def replace(self: Any, *, tzinfo: Any = MISSING, fold: Any = None, **fields: Any) -> Any:
        zone = _about(self)[0] if tzinfo is MISSING else tzinfo
        kept = _about(self)[1] if zone else 0
        return _placed(self.replace(**fields), zone, kept if fold is None else fold)

    def dst(self: Any) -> Any:
        return _about(self)[2]


@extends(datetime)
class _Datetime:
    def astimezone(self: Any, tz: Any = None) -> Any:
        if not isinstance(tz, ZoneInfo):
            return self.astimezone(tz)
        return self if _about(self)[0] is tz else tz._from_utc(self.astimezone(_datetime.UTC))

    def timetz(self: Any) -> Any:
        return _placed(self.time(), *_about(self)[:2])

    def timetuple(self: Any) -> Any:
        saving = _about(self)[2]
        return _dates.time_tuple(self, -1 if saving is None else int(bool(saving)))


@extends_attributes(datetime, time)
class _Attributes:
    def tzinfo(self: Any) -> Any:
        return _about(self)[0]

    def fold(self: Any) -> Any:
        return _about(self)[1]


def _zone_of(value: Any) -> Any:
    return _zones.get(id(value.tzinfo), [None])[0] if type(value) is datetime else None


def _add(left: Any, right: Any) -> Any:
    """Within one zone, Python counts by the clock on the wall."""
    total = left + right
    return _placed(total, zone) if (zone := _zone_of(left) or _zone_of(right)) else total


def _subtract(left: Any, right: Any) -> Any:
    if (zone := _zone_of(left)) and zone is _zone_of(right):
        return left.replace(tzinfo=None) - right.replace(tzinfo=None)
    return _placed(left - right, zone) if zone and type(right) is timedelta else left - right


def _shown(value: Any) -> str:
    zone, fold = _about(value)[:2]
    if not isinstance(zone, ZoneInfo):
        return repr(value)
    return f"{repr(value.replace(tzinfo=None))[:-1]}{', fold=1' * fold}, tzinfo={zone!r})"


_objects.OPERATORS["Add"] = "__add__", "__radd__", _add
_objects.OPERATORS["Sub"] = "__sub__", "__rsub__", _subtract
_text.reprs[datetime] = _text.reprs[time] = _shown
