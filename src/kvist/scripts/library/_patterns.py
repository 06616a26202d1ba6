"""Translating a regular expression so that Monty's engine matches what CPython's would.

The two agree on most texts. They part at `$` before a last newline, at a few characters in `\\w`
and `\\s`, and at the flag `ASCII`, which Monty ignores.
"""

import re
from functools import lru_cache
from typing import Any

FLAGS = {"i": 2, "m": 8, "s": 16, "u": 32, "x": 64, "a": 256}

_TOKEN = re.compile(
    r"(?s)\\(?:0[0-7]{0,2}|[0-7]{3}|[0-9]{1,2}|.)|\[\^?\]?(?:\\.|[^\]\\])*\]"  # an escape, a set
    r"|\(\?(?:#[^)]*\)|P=\w+\)|\(\w+\)|P<\w+>|<?[=!]|>|[-a-z]*[:)])|."  # a group's start, the rest
)
_NO_WIDTH = re.compile(r"[$^]|\\[AZbB]|\\[1-9][0-9]?|\(\?P=.*")  # or none that is known
_CONDITION = re.compile(r"\(\?(?:<?[=!]|\(.*)")
_SET = re.compile(r"(?s)\[.*|\\[wWdDsS]")
_LOOP = re.compile(r"[*+]|\{(?![01]?,?1\})[0-9,]+\}")
_EMPTY_LOOP = "a repeated group must match some text; change a * inside it to +, or write (?:...)"
_UNUSUAL = re.compile(r"[^\x00-\x1b -\x7f]")
_CLASSES: dict[str, Any] = {
    "w": lambda letter: letter.isalnum() or letter == "_",
    "d": lambda letter: letter.isdecimal(),
    "s": lambda letter: letter.isspace(),
}


class Translation:
    """`pattern` is valid. `closed` has its groups' numbers, in the order in which they end."""

    def __init__(self, pattern: str, flags: int) -> None:
        self.tokens: list[tuple[str, int]] = []  # each with the flags that hold there
        self.names: dict[str, int] = {}
        self.closed: list[int] = []
        self.flags = self._read(pattern, flags)
        texts = [token for token, _ in self.tokens]
        self.plain = "".join(texts)
        self.looks_around = any(_CONDITION.fullmatch(token) for token in texts)
        self._has_classes = bool(re.search(r"\\[wWdDsSbB]", self.plain))
        self._has_end = any(token == "$" and not on & FLAGS["m"] for token, on in self.tokens)
        self._has_ascii = any(on & FLAGS["a"] for _, on in self.tokens)
        self._last: tuple[str | None, str] = None, ""
        self.may_be_empty = _may_be_empty(self.tokens, self.flags)

    def _read(self, rest: str, flags: int) -> int:
        opened: list[tuple[int, int, int, int]] = []
        groups = 0
        while found := _TOKEN.match(rest):
            token, rest = found.group(), rest[found.end() :]
            if token == "#" and flags & FLAGS["x"]:
                rest = "\n" + rest.partition("\n")[2]
                continue
            if token == ")":
                number, flags, start, earlier = opened.pop()
                is_loop = groups > earlier and _LOOP.match(rest)
                if is_loop and _may_be_empty([*self.tokens[start:], (token, flags)], flags):
                    raise NotImplementedError(_EMPTY_LOOP)
                self.closed += [number] if number else []
            elif token[0] == "(" and (token[-1] != ")" or token[2] == "("):
                captures = token == "(" or token.startswith("(?P<")
                opened.append((groups + 1 if captures else 0, flags, len(self.tokens), groups))
                groups += captures
                self.names |= {token[4:-1]: groups} if captures and token != "(" else {}
            if switch := re.fullmatch(r"\(\?([a-z]*)-?([a-z]*)[:)]", token):
                on, off = (sum([FLAGS[letter] for letter in set(part)]) for part in switch.groups())
                flags = flags & ~off & ~(FLAGS["a"] if on & FLAGS["u"] else 0) | on
            if not (switch and token[-1] == ")"):
                self.tokens.append((token, flags))
        return flags

    def for_text(self, text: str) -> str:
        """The translation that is right for this text. The plain one is the fastest."""
        if text is not self._last[0]:  # a scanner comes back with one long text, many times
            self._last = text, self._chosen(text)
        return self._last[1]

    def _chosen(self, text: str) -> str:
        letters = None
        if self._has_classes and _UNUSUAL.search(text):
            unusual = set(_UNUSUAL.findall(text))
            if self._has_ascii or any(_is_misjudged(letter) for letter in unusual):
                letters = "".join(sorted(unusual))
        ends_line = self._has_end and text.endswith("\n")
        if letters is None and not ends_line and (text or r"\B" not in self.plain):
            return self.plain
        return _translated(self, letters, text == "")


def _may_be_empty(tokens: list[tuple[str, int]], flags: int) -> bool:
    """With every condition let go, a pattern matches the empty text if it can match nothing."""
    return bool(re.match("".join([_relaxed(token) for token, _ in tokens]), "", flags))


def _relaxed(token: str) -> str:
    if _NO_WIDTH.fullmatch(token):
        return "(?:|x)"
    if _SET.fullmatch(token):  # which would only take time to compile
        return "x"
    return "(?:|x|" if _CONDITION.fullmatch(token) else token


@lru_cache(maxsize=4096)
def _is_misjudged(letter: str) -> bool:
    return any(bool(re.match(f"\\{key}", letter)) != has(letter) for key, has in _CLASSES.items())


@lru_cache(maxsize=256)
def _translated(translation: Translation, letters: str | None, is_empty: bool) -> str:
    """`letters` are the text's unusual ones, if `\\w` and the like must list their members."""
    parts = []
    for token, flags in translation.tokens:
        is_ascii = bool(flags & FLAGS["a"])
        if token == "$" and not flags & FLAGS["m"]:
            token = r"(?:\Z|(?=\n\Z))"
        elif token == r"\B" and is_empty:
            token = r"\b"  # neither matches there
        elif letters is None:
            pass
        elif token in (r"\b", r"\B"):
            word = "[" + _members(r"\w", letters, is_ascii) + "]"
            inside, outside = ("!", "=") if token == r"\b" else ("=", "!")
            token = f"(?:(?<={word})(?{inside}{word})|(?<!{word})(?{outside}{word}))"
        elif _SET.fullmatch(token):
            pieces = re.findall(r"(?s)\\?.", token if token[0] == "[" else f"[{token}]")
            token = "".join([_members(piece, letters, is_ascii) for piece in pieces])
        parts.append(token)
    return "".join(parts)


@lru_cache(maxsize=256)
def _members(piece: str, letters: str, is_ascii: bool) -> str:
    if not (has := _CLASSES.get(piece[1:].lower())):
        return piece
    usual = [chr(code) for code in range(128) if not 0x1C <= code <= 0x1F]
    chosen = [one for one in usual if has(one) == piece.islower()]
    chosen += [one for one in letters if (has(one) and not is_ascii) == piece.islower()]
    return "".join([f"\\U{ord(one):08x}" for one in chosen])
