"""Placeholders in text.

Braces mean something only in pairs directly around a name. Two pairs write one literally, and a
pair left over makes a placeholder: with x = 1, `{x}` is `1`, `{{x}}` is `{x}` and `{{{x}}}` is
`{1}`. Every other brace is text, so `{"a": {x}}` is `{"a": 1}`.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

AS_PYTHON = "as_python"  # the part of any value that is its text as Python prints it

_BRACED = re.compile(r"(?<!\{)(\{++)([^\s{}]++)(\}++)")


@dataclass(frozen=True)
class Placeholder:
    """`{name.part.part}`, whose brace is at `offset` in its text."""

    name: str
    parts: tuple[str, ...] = ()
    offset: int = field(default=0, compare=False)

    def __str__(self) -> str:
        return "{" + ".".join((self.name, *self.parts)) + "}"


def is_word(text: str) -> bool:
    """Whether `text` is letters, digits, dots and hyphens, as the name of a tool may be."""
    return bool(text) and ("_" + text.replace("-", "_").replace(".", "_")).isidentifier()


def pieces(text: str) -> Iterator[str | Placeholder]:
    """The literal strings and the placeholders that `text` is made of, in order."""
    position = 0
    for found in _BRACED.finditer(text):
        opening, path, closing = found.groups()
        if not _is_path(path):
            continue
        pairs = min(len(opening), len(closing))
        used = (pairs + 1) // 2
        yield text[position : found.start(2) - used]
        name, *parts = path.split(".")
        yield Placeholder(name, tuple(parts), found.start(2) - 1) if pairs % 2 else path
        position = found.end(2) + used
    yield text[position:]


def placeholders(text: str) -> list[Placeholder]:
    return [piece for piece in pieces(text) if isinstance(piece, Placeholder)]


def sole_placeholder(value: object) -> Placeholder | None:
    """The placeholder that `value` is exactly, if it is one."""
    if isinstance(value, str) and value[:1] + value[-1:] == "{}" and _is_path(value[1:-1]):
        return placeholders(value)[0]
    return None


def escape(text: str) -> str:
    """The text syntax that writes `text` literally."""

    def doubled(found: re.Match[str]) -> str:
        pairs = min(len(found[1]), len(found[3])) if _is_path(found[2]) else 0
        return "{" * pairs + found[0] + "}" * pairs

    return _BRACED.sub(doubled, text)


def compose(parts: Iterable[str | Placeholder]) -> str:
    """The text syntax for literal strings and placeholders in a row: the inverse of `pieces`.

    Joining escaped strings is not enough, since `{`, `{x}` and `}` would make the literal `{{x}}`.
    """
    literals, holes = [""], []
    for is_literal, run in groupby(parts, lambda part: isinstance(part, str)):
        if is_literal:
            literals[-1] = escape("".join(map(str, run)))
            continue
        for hole in run:
            holes.append(hole)
            literals.append("")
    written = literals[:1]
    for before, hole, after in zip(literals, holes, literals[1:], strict=False):
        pairs = min(len(before) - len(before.rstrip("{")), len(after) - len(after.lstrip("}")))
        written += ["{" * pairs, str(hole), "}" * pairs, after]
    return "".join(written)


def _is_path(text: str) -> bool:
    name, *parts = text.split(".")
    return name.isidentifier() and all(map(is_word, parts))
