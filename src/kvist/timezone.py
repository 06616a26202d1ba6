"""This machine's time zone."""

import os
import time


def local_zone() -> str:
    """Its name, such as `Europe/Oslo`. Where that cannot be told, its seconds east of UTC."""
    import zoneinfo

    given = os.environ.get("TZ", "").lstrip(":") or os.path.realpath("/etc/localtime")
    try:
        return zoneinfo.ZoneInfo(given.rpartition("zoneinfo/")[2]).key
    except (zoneinfo.ZoneInfoNotFoundError, OSError, ValueError):
        return str(time.localtime().tm_gmtoff)
