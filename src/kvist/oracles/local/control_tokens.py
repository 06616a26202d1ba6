"""Keeps text such as `<|im_end|>` from ending a message or opening another.

llama.cpp finds control tokens anywhere in a rendered prompt, also in what a person or a file said.
An invisible character inside such text makes it plain text again.
"""

import re

_WORD_JOINER = "\u2060"


class ControlTokens:
    def __init__(self, tokens: list[str]) -> None:
        starts = (f"{re.escape(t[0])}(?={re.escape(t[1:])})" for t in tokens if len(t) > 1)
        self._first_character = re.compile("|".join(starts) or "(?!)")

    def escape(self, text: str) -> str:
        return self._first_character.sub(rf"\g<0>{_WORD_JOINER}", text)

    def unescape(self, text: str) -> str:
        """A reply, or any piece of one, without the marks that the model may have copied."""
        return text.replace(_WORD_JOINER, "")
