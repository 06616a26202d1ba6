"""`zoneinfo` does what CPython's does, also where the clocks change."""

import pytest
from scripts.against_cpython import assert_agrees, assert_calls_agree, assert_values_agree

SETUP = """
import copy, itertools, operator
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones
oslo, york, day = ZoneInfo("Europe/Oslo"), ZoneInfo("America/New_York"), timedelta(days=1)
eve = datetime(2024, 3, 30, 9, tzinfo=oslo)
"""


@pytest.mark.parametrize(
    ("key", "days"),
    [
        ("Europe/Oslo", ["2024-03-31", "2024-10-27", "1800-01-01", "2400-03-26"]),
        ("America/New_York", ["2024-03-10", "2024-11-03", "1883-11-18"]),
        ("Australia/Lord_Howe", ["2024-04-06", "2024-10-05"]),
        ("Europe/Dublin", ["2024-10-27"]),
        ("Pacific/Apia", ["2011-12-30"]),
        ("UTC", ["2024-01-01"]),
    ],
)
def test_each_half_hour_of_a_day_when_the_clocks_change(key, days):
    setup = f"""{SETUP}
zone = ZoneInfo({key!r})
def facts(start, minutes):
    naive = datetime.fromisoformat(start) + timedelta(minutes=minutes)
    there = naive.replace(tzinfo=UTC).astimezone(zone)
    times = there, there.replace(second=1), there + day, naive.replace(tzinfo=zone)
    times += (naive.replace(tzinfo=zone, fold=1),)
    return [(t, f"{{t:%c %Z %z}}", t.dst(), t.fold, t.timestamp()) for t in times]
"""
    assert_calls_agree(setup, "facts", [[day, n] for day in days for n in range(0, 1440, 30)])


def test_every_way_to_make_a_time_in_a_zone():
    assert_values_agree(
        SETUP,
        [
            *("str(eve + day), str(day + eve), str(eve - 200 * day)", "(eve + day) - eve"),
            *("(eve + day).astimezone(york) - eve", "eve - datetime(2024, 1, 1)", "eve + 1"),
            *("str(eve.replace(month=7))", "eve.replace(tzinfo=None)", "eve.astimezone(UTC)"),
            *("datetime(2024, 7, 1, 0, 0, 0, 0, york)", "datetime.fromtimestamp(1e9, tz=york)"),
            "str(datetime.combine(date(2024, 7, 1), time(9), tzinfo=york))",
            "str(datetime.combine(date(2024, 7, 1), time(9, tzinfo=york)))",
            *("str(datetime.combine(date(2024, 7, 1), eve.timetz()))", "eve.timetz(), eve.time()"),
            *("eve.tzinfo is ZoneInfo('Europe/Oslo'), eve.tzinfo.key, f'{oslo}'", "{1: [eve]}"),
            *("oslo.utcoffset(datetime(2024, 7, 1)), oslo.tzname(eve), oslo.dst(None)",),
            *("isinstance(oslo, tzinfo)", "(eve + day).timetuple()", "datetime.now(york).tzinfo"),
            *("str(sum([day], eve)), str(operator.add(eve, day))", "copy.deepcopy([eve, oslo])"),
            *("eve == eve.astimezone(york)", "'Asia/Tokyo' in available_timezones()"),
            *("ZoneInfo('Mars/Base')", "ZoneInfo('../a')", "ZoneInfo('')", "ZoneInfo('/a')"),
            "[k for k, _ in itertools.groupby([eve], lambda t: t.astimezone(york).hour)]",
            "list(map(ZoneInfo, ['Asia/Tokyo'])), 'a'.replace('a', 'b'), time(1).replace(hour=2)",
        ],
    )


def test_adding_in_place():
    assert_agrees(f"""{SETUP}
same = times = [eve]
times += [eve]
times[0] += day
eve -= 200 * day
left = kept = {{1, 2}}
left -= {{1}}
print(same, times[0].isoformat(), echo(str(eve)), kept)
""")
