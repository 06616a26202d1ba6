"""Spaces out Python's full garbage collections while many drivers run.

A full collection walks every object in the process, and the loop stands still meanwhile. Python
starts one whenever a quarter as many objects have grown old as the last one left. With thousands of
drivers, even a waiting task grows old, so these walks find next to nothing and take a third of the
time. So the third of `gc`'s thresholds follows the number of drivers. Young objects are collected
as often as ever, and a threshold that the app has set is left alone.
"""

import gc
import os
import threading

_PYTHONS_THRESHOLD = 10
_DRIVERS_A_STEP = 10


class _Collector:
    def __init__(self) -> None:
        self._drivers: set[int] = set()
        self._threshold = _PYTHONS_THRESHOLD
        self._lock = threading.RLock()  # a collection may end an abandoned driver inside it

    def add(self, driver: object) -> None:
        self._drivers.add(id(driver))
        self._adjust()

    def discard(self, driver: object) -> None:
        self._drivers.discard(id(driver))
        self._adjust()

    def _adjust(self) -> None:
        with self._lock:
            wanted = max(len(self._drivers) // _DRIVERS_A_STEP, _PYTHONS_THRESHOLD)
            young, middle, old = gc.get_threshold()
            if wanted != old and old == self._threshold:
                gc.set_threshold(young, middle, wanted)
                self._threshold = wanted

    def _after_fork(self) -> None:
        self._drivers, self._lock = set(), threading.RLock()
        self._adjust()


collector = _Collector()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=collector._after_fork)
