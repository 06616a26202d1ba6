"""`textwrap`."""

import re
from typing import Any

from kvist.scripts.library._objects import truth

_BLANKS = "\t\n\v\f\r "
# Where a word may be cut, in its shape: a letter is `a`, a digit `0`, and a closing mark `.`.
_HYPHEN = re.compile(r"(?<=aa)-(?=a-?a)|(?<=a-a)-(?=a-?a)")
_DASH = re.compile(r"(?<=[a0.])--+(?=[a0])")


def _shape(letter: str) -> str:
    if letter.isalnum() or letter == "_":
        return "0" if letter.isdecimal() else "a"
    return "." if letter in "!\"'&.,?" else "-" if letter == "-" else "?"


def _pieces(word: str) -> list[str]:
    if "-" not in word:
        return [word]
    shape = "".join(map(_shape, word))
    cuts = [found.end() for found in _HYPHEN.finditer(shape)]
    cuts = sorted([0, *cuts, *[at for found in _DASH.finditer(shape) for at in found.span()]])
    return [word[start : [*cuts, None][place + 1]] for place, start in enumerate(cuts)]


class TextWrapper:
    def __init__(
        self,
        width: int = 70,
        initial_indent: str = "",
        subsequent_indent: str = "",
        *,
        expand_tabs: bool = True,
        replace_whitespace: bool = True,
        break_long_words: bool = True,
        drop_whitespace: bool = True,
        break_on_hyphens: bool = True,
        tabsize: int = 8,
        max_lines: int | None = None,
        placeholder: str = " [...]",
    ) -> None:
        self.width, self.max_lines, self.placeholder = width, max_lines, placeholder
        self.initial_indent, self.subsequent_indent = initial_indent, subsequent_indent
        self.expand_tabs, self.tabsize = expand_tabs, tabsize
        self.replace_whitespace, self.drop_whitespace = replace_whitespace, drop_whitespace
        self.break_long_words, self.break_on_hyphens = break_long_words, break_on_hyphens

    def fill(self, text: str) -> str:
        return "\n".join(self.wrap(text))

    def wrap(self, text: str) -> list[str]:
        ahead, most = self._chunks(text)[::-1], self.max_lines
        if self.width <= 0:
            raise ValueError(f"invalid width {self.width!r} (must be > 0)")
        if most is not None and self.width < len(
            self._margin(most > 1) + self.placeholder.lstrip()
        ):
            raise ValueError("placeholder too large for max width")
        lines: list[str] = []
        while ahead:
            margin = self._margin(lines)
            if lines and self._is_dropped(ahead[-1]):
                ahead.pop()
            if not (taken := self._take(ahead, self.width - len(margin))):
                continue
            line = margin + "".join(taken)
            is_all = not ahead or (len(ahead) == 1 and self._is_dropped(ahead[0]))
            if not (most is None or len(lines) + 1 < most or (is_all and len(line) <= self.width)):
                return self._cut_short(lines, taken)
            lines.append(line)
        return lines

    def _chunks(self, text: str) -> list[str]:
        text = text.expandtabs(self.tabsize) if self.expand_tabs else text
        text = re.sub(f"[{_BLANKS}]", " ", text) if self.replace_whitespace else text
        runs = re.findall(f"[{_BLANKS}]+|[^{_BLANKS}]+", text)
        return [part for run in runs for part in _pieces(run)] if self.break_on_hyphens else runs

    def _margin(self, is_later: Any) -> str:
        return self.subsequent_indent if is_later else self.initial_indent

    def _is_dropped(self, chunk: str) -> bool:
        return self.drop_whitespace and not chunk.strip()

    def _take(self, ahead: list[str], room: int) -> list[str]:
        """One line's chunks, from the end of `ahead`."""
        taken, left = [], room
        while ahead and len(ahead[-1]) <= left:
            taken.append(ahead.pop())
            left -= len(taken[-1])
        if ahead and len(word := ahead[-1]) > room:
            if self.break_long_words:
                end = left if room > 0 else 1
                before = word[:end].rpartition("-")[0]
                if self.break_on_hyphens and len(word) > end and before.strip("-"):
                    end = len(before) + 1
                taken.append(word[:end])
                ahead[-1] = word[end:]
            elif not taken:
                taken.append(ahead.pop())
        return taken[:-1] if taken and self._is_dropped(taken[-1]) else taken

    def _cut_short(self, lines: list[str], taken: list[str]) -> list[str]:
        """The placeholder goes after the last word that leaves room for it."""
        margin = self._margin(lines)
        for count in range(len(taken), 0, -1):
            line = margin + "".join(taken[:count]) + self.placeholder
            if taken[count - 1].strip() and len(line) <= self.width:
                return [*lines, line]
        if lines and len(line := lines[-1].rstrip() + self.placeholder) <= self.width:
            return [*lines[:-1], line]
        return [*lines, margin + self.placeholder.lstrip()]


def wrap(text: str, width: int = 70, **options: Any) -> list[str]:
    return TextWrapper(width, **options).wrap(text)


def fill(text: str, width: int = 70, **options: Any) -> str:
    return TextWrapper(width, **options).fill(text)


def shorten(text: str, width: int, **options: Any) -> str:
    return fill(" ".join(text.split()), width, max_lines=1, **options)


def dedent(text: str) -> str:
    lines = [line if line.strip(" \t") else "" for line in text.split("\n")]
    margins = [line[: len(line) - len(line.lstrip(" \t"))] for line in lines if line] or [""]
    common, last = min(margins), max(margins)
    while not last.startswith(common):
        common = common[:-1]
    return "\n".join([line[len(common) :] for line in lines])


def indent(text: str, prefix: str, predicate: Any = None) -> str:
    wanted = predicate or (lambda line: line.strip())
    return "".join([prefix * truth(wanted(line)) + line for line in text.splitlines(True)])
