"""Keeps text such as `<|im_end|>` from ending a message or opening another.

llama.cpp finds control tokens anywhere in a rendered prompt, also in what a person or a file said.
An invisible character inside such text makes it plain text again.
"""

import dataclasses
import re
from collections.abc import Callable
from typing import Any

import msgspec

from kvist.core.messages import Record, Reply, Request
from kvist.values import storable_text

_WORD_JOINER = "\u2060"


class ControlTokens:
    def __init__(self, tokens: list[str]) -> None:
        starts = (f"{re.escape(t[0])}(?={re.escape(t[1:])})" for t in tokens if len(t) > 1)
        self._first_character = re.compile("|".join(starts) or "(?!)")

    def escape(self, text: str) -> str:
        """Lone surrogates go too: an undecodable file name brings them, and llama.cpp refuses."""
        return self._first_character.sub(rf"\g<0>{_WORD_JOINER}", storable_text(text))

    def unescape(self, text: str) -> str:
        """A reply, or any piece of one, without the marks that the model may have copied."""
        return text.replace(_WORD_JOINER, "")

    def escape_request(self, request: Request) -> Request:
        """The request as the model sees it. The pieces that reach its `on_text` are unescaped."""

        def on_text(piece: str) -> None:
            if request.on_text and (text := self.unescape(piece)):
                request.on_text(text)

        return dataclasses.replace(
            request,
            instructions=self.escape(request.instructions),
            messages=_each_text(list(request.messages), self.escape),
            tools=_each_text(list(request.tools), self.escape),
            output=_each_text(request.output, self.escape),
            on_text=on_text,
        )

    def unescape_reply(self, reply: Reply) -> Reply:
        unescaped: Reply = _each_text(reply, self.unescape)
        return unescaped


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    match value:
        case str():
            return change(value)
        case list() | tuple():
            return type(value)(_each_text(item, change) for item in value)
        case dict():
            return {change(key): _each_text(item, change) for key, item in value.items()}
        case Record():
            return type(value)(*_each_text(msgspec.structs.astuple(value), change))
    return value
