"""`calendar`: the facts about months and weeks, and a month as text."""

from datetime import date, datetime, timedelta
from typing import Any

from kvist.scripts.library import _dates, _errors, _host

MONDAY, TUESDAY, WEDNESDAY, THURSDAY, FRIDAY, SATURDAY, SUNDAY = range(7)
day_name, day_abbr = _dates.DAYS[:], [name[:3] for name in _dates.DAYS]
month_name, month_abbr = ["", *_dates.MONTHS], ["", *[name[:3] for name in _dates.MONTHS]]
mdays = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
IllegalMonthError = _errors.named("IllegalMonthError", "ValueError")
IllegalWeekdayError = _errors.named("IllegalWeekdayError", "ValueError")


def leapdays(y1: int, y2: int) -> int:
    fourth, hundredth, four_hundredth = [(y2 - 1) // n - (y1 - 1) // n for n in (4, 100, 400)]
    return fourth - hundredth + four_hundredth


def isleap(year: int) -> bool:
    return leapdays(year, year + 1) == 1


def weekday(year: int, month: int, day: int) -> int:
    return date(400 + year % 400, month, day).weekday()  # the calendar repeats after 400 years


def monthrange(year: int, month: int) -> tuple[int, int]:
    if not 1 <= month <= 12:
        raise _errors.to_native(IllegalMonthError(f"bad month number {month!r}; must be 1-12"))
    return weekday(year, month, 1), mdays[month] + (month == 2 and isleap(year))


def timegm(tuple: Any) -> Any:
    year, month, day, hour, minute, second = tuple[:6]
    days = (datetime(year, month, 1) - datetime(1970, 1, 1)).days + day - 1
    return days * 86400 + hour * 3600 + minute * 60 + second


def _in_weeks(days: Any) -> list[list[Any]]:
    days = list(days)
    return [days[start : start + 7] for start in range(0, len(days), 7)]


class Calendar:
    def __init__(self, firstweekday: int = 0) -> None:
        self.firstweekday = firstweekday % 7

    def getfirstweekday(self) -> int:
        return self.firstweekday

    def setfirstweekday(self, firstweekday: int) -> None:
        self.firstweekday = firstweekday % 7

    def iterweekdays(self) -> Any:
        return iter([(self.firstweekday + day) % 7 for day in range(7)])

    def itermonthdays(self, year: int, month: int) -> Any:
        first, length = monthrange(year, month)
        days = [0] * ((first - self.firstweekday) % 7) + list(range(1, length + 1))
        return iter(days + [0] * (-len(days) % 7))

    def itermonthdays2(self, year: int, month: int) -> Any:
        days = enumerate(self.itermonthdays(year, month), self.firstweekday)
        return iter([(day, place % 7) for place, day in days])

    def itermonthdates(self, year: int, month: int) -> Any:
        days = list(self.itermonthdays(year, month))
        return iter([date(year, month, 1) + timedelta(n - days.index(1)) for n in range(len(days))])

    def monthdayscalendar(self, year: int, month: int) -> Any:
        return _in_weeks(self.itermonthdays(year, month))

    def monthdays2calendar(self, year: int, month: int) -> Any:
        return _in_weeks(self.itermonthdays2(year, month))

    def monthdatescalendar(self, year: int, month: int) -> Any:
        return _in_weeks(self.itermonthdates(year, month))


class TextCalendar(Calendar):
    def formatweekheader(self, width: int) -> str:
        names = day_name if width >= 9 else day_abbr
        return " ".join([names[day][:width].center(width) for day in self.iterweekdays()])

    def formatmonth(self, theyear: int, themonth: int, w: int = 0, l: int = 0) -> str:  # noqa: E741
        w = max(w, 2)
        lines = [f"{month_name[themonth]} {theyear}".center(7 * w + 6), self.formatweekheader(w)]
        for week in self.monthdayscalendar(theyear, themonth):
            lines.append(" ".join([str(day or "").rjust(2).center(w) for day in week]))
        return "".join([line.rstrip() + "\n" * max(l, 1) for line in lines])

    def prmonth(self, *args: Any, **kwargs: Any) -> None:
        _host.write(self.formatmonth(*args, **kwargs))


_usual = TextCalendar()
month, prmonth, weekheader = _usual.formatmonth, _usual.prmonth, _usual.formatweekheader
monthcalendar, firstweekday = _usual.monthdayscalendar, _usual.getfirstweekday


def setfirstweekday(firstweekday: int) -> None:
    if firstweekday not in range(7):
        message = f"bad weekday number {firstweekday!r}; must be 0 (Monday) to 6 (Sunday)"
        raise _errors.to_native(IllegalWeekdayError(message))
    _usual.firstweekday = firstweekday
