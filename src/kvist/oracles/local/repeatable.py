"""What the compiler tells the embedded model beyond an ordinary request."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kvist.core.messages import Message, Request


class Trained(NamedTuple):
    """A prompt for the adapter. The reply goes on from `start`, and includes it."""

    instructions: str
    message: str
    start: str = ""
    temperature: float = 0


@dataclass(frozen=True)
class RepeatableRequest(Request):
    """A request with hints for the embedded model. Other oracles treat it as a plain request.

    Attributes:
        fixed: How the messages start for every request to an app. The last may be cut short. The
            model's state after them may be cached on disk.
        seed: The same seed gives the same sample.
        as_trained: What to answer in its place, if the model has the compiler's adapter.
    """

    fixed: Sequence[Message] = ()
    seed: int = 0
    as_trained: Trained | None = None
