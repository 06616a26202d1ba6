"""Reading dates and times from text. Monty's own readers accept other texts than CPython's do."""

import re
from collections import namedtuple
from datetime import date, datetime, time, timedelta, timezone
from functools import cache
from typing import Any

from kvist.scripts.library import _errors, _text

MONTHS = [date(2001, month, 1).strftime("%B") for month in range(1, 13)]
DAYS = [date(2001, 1, day).strftime("%A") for day in range(1, 8)]

struct_time = namedtuple(
    "struct_time", "tm_year tm_mon tm_mday tm_hour tm_min tm_sec tm_wday tm_yday tm_isdst"
)
_text.reprs[struct_time] = lambda moment: f"time.{moment!r}"

_ISO_DAY = r"([0-9]{4})(-?)(?:([0-9]{2})\2([0-9]{2})|W([0-9]{2})(?:\2([0-9]))?)"
_ISO_CLOCK = r"(?s)([0-9]{2})(?:(:?)([0-9]{2})(?:\2([0-9]{2}))?)?(?:([.,:]?)([0-9]+))??"

# The directives of `strptime`: numbers in a range, names in a list, and the rest.
_RANGES = {"d": (1, 31), "m": (1, 12), "j": (1, 366), "H": (0, 23), "I": (1, 12), "M": (0, 59)}
_RANGES |= {"S": (0, 61), "U": (0, 53), "W": (0, 53), "V": (1, 53), "w": (0, 6), "u": (1, 7)}
_NAMES = {"B": [name.lower() for name in MONTHS], "A": [name.lower() for name in DAYS]}
_NAMES |= {key.lower(): [name[:3] for name in names] for key, names in _NAMES.items()}
_OFFSET = r"(?-i:Z)|[-+]\d{2}:?[0-5]\d(?::?[0-5]\d)?"
_SHAPES = {"Y": r"\d{4}", "G": r"\d{4}", "y": r"\d{2}", "f": "[0-9]{1,6}", "z": _OFFSET}
_SHAPES |= {"p": "am|pm"} | {key: "|".join(names) for key, names in _NAMES.items()}
_SHORT_FOR = {"%c": "%a %b %d %H:%M:%S %Y", "%x": "%m/%d/%y", "%X": "%H:%M:%S"}
_PLACES = {"Y": 0, "m": 1, "d": 2, "H": 3, "M": 4, "S": 5}


def time_tuple(moment: Any, is_summer: int) -> Any:
    *fields, weekday, day = map(int, moment.strftime("%Y %m %d %H %M %S %u %j").split())
    return struct_time._make([*fields, weekday - 1, day, is_summer])


def day_of_week(year: int, week: int, day: int) -> date:
    fourth = date(year, 1, 4)  # which is always in the first week
    if not 1 <= week <= int(date(year, 12, 28).strftime("%V")):
        raise ValueError(f"Invalid week: {week}")
    if not 1 <= day <= 7:
        raise ValueError(f"Invalid day: {day} (range is [1, 7])")
    return date.fromordinal(fourth.toordinal() - fourth.isoweekday() + 7 * (week - 1) + day)


def iso_date(text: str) -> date:
    return _iso_day(_read(_ISO_DAY, text, text))


def iso_time(text: str) -> time:
    return time(*_iso_clock(_read("(?s)T?(.*)", text, text)[0], text))


def iso_datetime(text: str) -> datetime:
    # A digit may part the day from the time, except after a week's day.
    *day, clock = _read(f"(?s){_ISO_DAY}(?:(?(6)[^0-9]|.)(.*))?", text, text)
    fields = [] if clock is None else _iso_clock(clock, text)
    return datetime.combine(_iso_day(day), time(*fields))


def _read(pattern: str, part: str, text: str) -> Any:
    if not (found := re.fullmatch(pattern, part)):
        raise ValueError(f"Invalid isoformat string: {text!r}")
    return found.groups()


def _iso_day(groups: Any) -> date:
    year, _, month, day, week, weekday = groups
    if week:
        return day_of_week(int(year), int(week), int(weekday or 1))
    return date(int(year), int(month), int(day))


def _iso_clock(part: str, text: str) -> list[Any]:
    """CPython lets a stray character pass before the offset, as in `12:30 +01:00`."""
    clock, sign, offset = _read(r"(?s)([^-+Z]*)(?:Z|([-+])(.*))?", part, text)
    stray = r"(?:(?<=[.,:][0-9]{6}).*|(?(6)|[\x00-\x7f]?))" if clock != part else ""
    fields = _iso_numbers(_read(_ISO_CLOCK + stray, clock, text), text)
    if clock == part:
        return fields
    numbers = _iso_numbers(_read(_ISO_CLOCK, offset if sign else "00", text), text)
    ahead = timedelta(0, numbers[0] * 3600 + numbers[1] * 60 + numbers[2], numbers[3])
    return [*fields, timezone(-ahead if sign == "-" else ahead)]


def _iso_numbers(groups: Any, text: str) -> list[Any]:
    hour, colon, minute, second, mark, fraction = groups
    if (
        fraction
        and mark not in (".", ",")
        and not (second and (mark + fraction)[1:] and mark == colon)
    ):
        raise ValueError(f"Invalid isoformat string: {text!r}")
    return [int(one or 0) for one in (hour, minute, second, (fraction or "").ljust(6, "0")[:6])]


def parsed(text: str, form: str) -> tuple[list[Any], timezone | None, dict[str, str]]:
    """`strptime`: the fields from year to microsecond, the zone, and each directive's text."""
    if not (isinstance(text, str) and isinstance(form, str)):
        raise TypeError(f"strptime() argument 1 must be str, not {type(text).__name__}")
    if not (found := _pattern(form).match(text)):
        raise ValueError(f"time data {text!r} does not match format {form!r}")
    if rest := text[found.end() :]:
        raise ValueError(f"unconverted data remains: {rest}")
    given, fields = found.groupdict(), [1900, 1, 1, 0, 0, 0, 0]
    for key, part in given.items():
        if key in _PLACES:
            fields[_PLACES[key]] = int(part)
        elif key == "y":
            fields[0] = 1969 + (int(part) - 69) % 100
        elif key in "Bb":
            fields[1] = _NAMES[key].index(part.lower()) + 1
        elif key == "I":
            fields[3] = int(part) % 12 + 12 * (given.get("p", "").lower() == "pm")
        elif key == "f":
            fields[6] = int(part.ljust(6, "0"))
    if day := _counted_day(given, fields[0]):
        fields[:3] = day.year, day.month, day.day
    return fields, _zone(given["z"], given.get("Z")) if "z" in given else None, given


def named_weekday(given: dict[str, str]) -> int | None:
    for key in [key for key in given if key in "Aawu"][-1:]:
        return _NAMES[key].index(given[key].lower()) if key in "Aa" else (int(given[key]) - 1) % 7
    return None


def _counted_day(given: dict[str, str], year: int) -> date | None:
    """The day, if it is given by its number in the year or by its week."""
    weekday = named_weekday(given)
    has_year, weeks = "Y" in given or "y" in given, [key for key in given if key in "UW"]
    if "G" in given and not has_year:
        is_sound = "V" in given and weekday is not None and "j" not in given
    else:
        is_sound = "V" not in given or bool(weeks)
    if not is_sound:
        raise ValueError("the ISO directives '%G' and '%V' go together, and with a weekday")
    if "j" in given:
        return date.fromordinal(date(year, 1, 1).toordinal() + int(given["j"]) - 1)
    if weekday is None or not (weeks or "V" in given):
        return None
    if weeks:
        start, week, shift = date(year, 1, 1), int(given[weeks[-1]]), int(weeks[-1] == "U")
        before = (start.weekday() + shift) % 7  # days of its week that are in the old year
        week -= week > 0 and before == 0
    else:
        start, week, shift = date(int(given["G"]), 1, 4), int(given["V"]) - 1, 0
        before = start.weekday()
    return date.fromordinal(start.toordinal() - before + 7 * week + (weekday + shift) % 7)


def _zone(offset: str, name: str | None) -> timezone:
    if offset.count(":") == 1 and len(offset) > 6:
        raise ValueError(f"Inconsistent use of : in {offset}")
    hours, minutes, seconds = map(int, [*re.findall(r"\d\d", offset), "0", "0", "0"][:3])
    ahead = timedelta(hours=hours, minutes=minutes, seconds=seconds)
    ahead = -ahead if offset[0] == "-" else ahead
    return timezone(ahead, name) if name else timezone(ahead)


@cache
def _pattern(form: str) -> Any:
    spelled = "".join([_SHORT_FOR.get(part, part) for part in re.findall("(?s)%?.", form)])
    parts = []
    for part in re.findall(r"(?s)\s+|%?.", spelled):
        if part == "%":
            raise ValueError(f"stray % in format {form!r}")
        if part[0] != "%" or part == "%%":
            parts.append(r"\s+" if part.isspace() else re.escape(part[0]))
        elif not (shape := _shape(part[1])):
            raise ValueError(f"{part[1]!r} is a bad directive in format {form!r}")
        elif (group := f"(?P<{part[1]}>{shape})") in parts:
            raise _errors.to_native(_errors.named("error")(f"{part} is in the format twice"))
        else:
            parts.append(group)
    return re.compile("".join(parts), re.IGNORECASE)


def _shape(key: str) -> str | None:
    """A number may go without its leading zeros, but takes as many digits as it can."""
    if key == "Z":
        local = [datetime(2025, month, 1).astimezone().tzname() or "" for month in (1, 7)]
        return "|".join(map(re.escape, sorted({"UTC", "GMT", *local}, key=len, reverse=True)))
    if key not in _RANGES:
        return _SHAPES.get(key)
    low, high = _RANGES[key]
    widths = range(len(str(high)), 0, -1)
    forms = [f"{n:0{width}}" for width in widths for n in range(low, min(high + 1, 10**width))]
    return "|".join(forms) + {"d": "| [1-9]", "V": "|0"}.get(key, "")
