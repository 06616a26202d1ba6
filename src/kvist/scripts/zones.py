"""The rules of a time zone as plain data, for `library.zoneinfo`.

The sandbox gets a zone's whole table at once, since it cannot ask for more from inside a callback.
"""

import json
import zoneinfo
from bisect import bisect_left
from datetime import datetime
from functools import cache

_FIRST, _LAST = -4_102_444_800, 4_102_444_800  # the years 1840 and 2100, as timestamps
_STEP = 4 * 86_400  # no zone has changed its clocks twice within this time

_keys = cache(zoneinfo.available_timezones)


def zone_json(key: str) -> str:
    """The periods of a zone, or null if there is no such zone. For an empty key, all the keys."""
    if key in _keys():
        return _periods(key)
    return json.dumps(None if key else sorted(_keys()))


@cache
def _periods(key: str) -> str:
    """Each is its start, offset, daylight saving and name. `zoneinfo` does not list them."""
    zone = zoneinfo.ZoneInfo(key)

    def rule(seconds: int) -> tuple[object, ...]:
        moment = datetime.fromtimestamp(seconds, zone)
        return moment.utcoffset(), moment.dst(), moment.tzname()

    periods = [(_FIRST, *rule(_FIRST))]
    for end in range(_FIRST, _LAST, _STEP):
        if (new := rule(end)) != periods[-1][1:]:
            seconds = range(end - _STEP, end + 1)
            start = seconds[bisect_left(seconds, True, key=lambda at: rule(at) == new)]
            periods.append((start, *new))
    return json.dumps(periods, default=lambda duration: duration.total_seconds())
