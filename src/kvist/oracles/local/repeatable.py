"""What the compiler tells the embedded model beyond an ordinary request."""

from dataclasses import dataclass

from kvist.core.messages import Request


@dataclass(frozen=True)
class RepeatableRequest(Request):
    """To any other oracle, this is a plain request.

    The instructions and the first `fixed_messages` hold nothing of the user's, so the model's
    reading of them may be kept on disk. The same `seed` gives the same sample. A model
    that has the compiler's adapter answers `as_trained` in its place.
    """

    fixed_messages: int = 0
    seed: int = 0
    as_trained: "RepeatableRequest | None" = None
