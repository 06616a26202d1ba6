"""The ways in which a command ends."""

from enum import IntEnum

from kvist.errors import KvistError


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    WAITING = 3
    # As a shell reports them: 128 and the signal's number.
    INTERRUPTED = 130
    CLOSED_PIPE = 141
    TERMINATED = 143


class BrokenRunError(KvistError):
    """A fault after the run began, so it is a failure and not bad input."""


class Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds just as Ctrl-C does."""
