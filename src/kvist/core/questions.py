"""A pause is data with an id: what is asked, and which answers fit."""

import re
from dataclasses import dataclass
from typing import Literal

from kvist.errors import KvistError
from kvist.values import Json, as_json_text, from_json_text, storable_text

APPROVE_CHOICES = ("yes", "no")
DOUBT_CHOICES = ("retry", "result: <JSON>", "error: <text>")

_SHOWN_CHARACTERS = 2000
_WORD_AND_REST = re.compile(r"\s*(\w+)[.!]?\s*(?:[:,](.*))?", re.DOTALL)


@dataclass(frozen=True)
class Question:
    """Something that a person must answer. For a tool call it has `tool` and `arguments`."""

    id: str
    kind: Literal["ask", "approve", "doubt"]
    text: str
    choices: list[str]
    agent: str | None = None
    tool: str | None = None
    arguments: dict[str, Json] | None = None


def prompt_of(question: Question) -> str:
    return question.text + (f" [{' / '.join(question.choices)}]" if question.choices else "")


def read_answer(question: Question, text: str) -> str:
    """The answer as it is logged, or an error that says which answers fit."""
    if not isinstance(text, str):
        raise KvistError(f"an answer is text, not {type(text).__name__}")
    text = storable_text(text)
    if question.kind == "ask":
        if not question.choices or text in question.choices:
            return text
        for choice in question.choices:
            if choice.strip().casefold() == text.strip().casefold():
                return choice
    else:
        word, rest = split_verdict(text)
        match question.kind, word, rest:
            case "approve", "yes" | "y", "":
                return "yes"
            case "approve", "no" | "n", _:
                return f"no: {rest}" if rest else "no"
            case "doubt", "retry", "":
                return "retry"
            case "doubt", "error", _ if rest:
                return f"error: {rest}"
            case "doubt", "result", _ if rest:
                from_json_text(rest, "the result")
                return f"result: {rest}"
    fitting = ["yes", "no", "no: <reason>"] if question.kind == "approve" else question.choices
    raise KvistError(
        f"{text[:80]!r} does not answer question {question.id}; it takes {' | '.join(fitting)}"
    )


def split_verdict(text: str) -> tuple[str, str]:
    """`no: too much` as its word and the rest."""
    found = _WORD_AND_REST.fullmatch(text)
    return (found[1].lower(), (found[2] or "").strip()) if found else ("", text)


def show_call(tool: str, arguments: dict[str, Json]) -> str:
    """A call as a person reads it. Values are quoted, so none can pass for another argument."""

    def show(value: Json) -> str:
        text = as_json_text(value)
        hidden = len(text) - _SHOWN_CHARACTERS
        return text if hidden <= 0 else f"{text[:_SHOWN_CHARACTERS]}… ({hidden} more characters)"

    return f"{tool}({', '.join(f'{name}={show(value)}' for name, value in arguments.items())})"
