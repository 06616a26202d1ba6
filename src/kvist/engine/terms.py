"""The times that a driver keeps to, in seconds."""

from typing import NamedTuple


class Terms(NamedTuple):
    """A timer that is further off than `hold` is left to a later resume. `grace` is how long
    running tools get when the driver is stopped. Only a `worker` drives a fleet's session."""

    lease: float = 30.0
    hold: float = 5.0
    grace: float = 0.5
    worker: bool = False
