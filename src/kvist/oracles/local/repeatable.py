"""What the compiler tells the embedded model beyond an ordinary request."""

from dataclasses import dataclass

from kvist.core.messages import Request


@dataclass(frozen=True)
class RepeatableRequest(Request):
    """A request with hints for the embedded model. Other oracles treat it as a plain request.

    Attributes:
        fixed_messages: How many messages at the start, like the instructions, hold nothing of the
            user's. The model's state after them may be cached on disk.
        seed: The same seed gives the same sample.
        as_trained: The request to answer in its place, if the model has the compiler's adapter.
    """

    fixed_messages: int = 0
    seed: int = 0
    as_trained: "RepeatableRequest | None" = None
