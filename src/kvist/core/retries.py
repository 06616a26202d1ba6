"""When a model call is tried again after an outage."""

_MAX_ATTEMPTS = 4
_FIRST_BACK_OFF = 0.5
_LONGEST_BACK_OFF = 120


def back_off(failures: int, retry_after: float | None) -> float | None:
    """The seconds to wait after so many failures in a row, or None to give up."""
    delay: float = retry_after or _FIRST_BACK_OFF * 2 ** (failures - 1)
    return delay if failures < _MAX_ATTEMPTS and delay <= _LONGEST_BACK_OFF else None
