"""What the compiler tells the embedded model beyond an ordinary request."""

from dataclasses import dataclass

from kvist.core.conversation import Request


@dataclass(frozen=True)
class RepeatableRequest(Request):
    """To any other oracle, this is a plain request.

    The instructions and the first `fixed_messages` hold nothing of the user's, so the model's
    reading of them may be kept on disk. The same `seed` gives the same sample. The reply
    keeps to `grammar`, which is in GBNF.
    """

    fixed_messages: int = 0
    seed: int = 0
    grammar: str = ""
