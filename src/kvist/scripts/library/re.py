"""`re`: patterns and matches of our own, around Monty's engine."""

import re as _native
from functools import lru_cache
from typing import Any

from kvist.scripts.library import _errors
from kvist.scripts.library._objects import Property
from kvist.scripts.library._patterns import FLAGS, Translation

X = VERBOSE = FLAGS["x"]
U = UNICODE = FLAGS["u"]
error = PatternError = _errors.named("error")

_END = 2**63 - 1
_BEHIND = 100  # characters before `pos` that a look-behind can see
_FLAG_NAMES = {"i": "IGNORECASE", "m": "MULTILINE", "s": "DOTALL", "x": "VERBOSE", "a": "ASCII"}
_TEMPLATE = _native.compile(r"(?s)\\(?:g<([^>]*)>|(0[0-7]{0,2}|[0-7]{3})|([0-9]{1,2})|(.?))|[^\\]+")
_ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "\\": "\\"}
_compiled = lru_cache(maxsize=512)(_native.compile)  # Monty's own cache leaves out big patterns


class Match:
    """Monty's match `found` is in the part of the text that starts at `shift`."""

    def __init__(self, pattern: Any, found: Any, text: str, bounds: Any, shift: int = 0) -> None:
        self.re, self.string = pattern, text
        self._found, self._bounds, self._shift = found, bounds, shift

    def group(self, *groups: Any) -> Any:
        return self._found.group(*groups)

    def __getitem__(self, group: Any) -> Any:
        return self._found.group(group)

    def groups(self, default: Any = None) -> Any:
        return tuple([default if part is None else part for part in self._found.groups()])

    def groupdict(self, default: Any = None) -> Any:
        return self._found.groupdict(default)

    def span(self, group: Any = 0, /) -> tuple[int, int]:
        start, end = self._found.span(self.re.groupindex.get(group, group))
        return (start, end) if start < 0 else (start + self._shift, end + self._shift)

    def start(self, group: Any = 0, /) -> int:
        return self.span(group)[0]

    def end(self, group: Any = 0, /) -> int:
        return self.span(group)[1]

    def expand(self, template: str) -> str:
        parts = _template(template, self.re)
        return "".join([self[part] or "" if type(part) is int else part for part in parts])

    def _last_index(self) -> int | None:
        """The group that closed last ends furthest on, unless the pattern looks around."""
        translation = self.re._translation
        matched = [number for number in translation.closed[::-1] if self[number] is not None]
        return max(matched, key=lambda n: translation.looks_around or self.end(n), default=None)

    def _last_group(self) -> str | None:
        return {n: name for name, n in self.re.groupindex.items()}.get(self._last_index())

    lastindex = Property(_last_index)
    lastgroup = Property(_last_group)
    pos = Property(lambda self: self._bounds[0])
    endpos = Property(lambda self: min(self._bounds[1], len(self.string)))
    regs = Property(lambda self: tuple([self.span(n) for n in range(self.re.groups + 1)]))

    def __repr__(self) -> str:
        return f"<re.Match object; span={self.span()}, match={repr(self[0])[:50]}>"


class Pattern:
    def __init__(self, plain: Any, flags: int) -> None:
        self._plain, self.pattern = plain, plain.pattern
        self._translation = translation = Translation(plain.pattern, flags)
        self.groups, self.groupindex = len(translation.closed), translation.names
        self.flags = translation.flags | (0 if translation.flags & FLAGS["a"] else UNICODE)

    def search(self, string: str, pos: int = 0, endpos: int = _END) -> Match | None:
        if pos or endpos != _END:
            return self._between(string, pos, endpos, "search")
        found = self._engine(string).search(string)
        return found and Match(self, found, string, (0, _END))

    def match(self, string: str, pos: int = 0, endpos: int = _END) -> Match | None:
        if pos or endpos != _END:
            return self._between(string, pos, endpos, "match")
        found = self._engine(string).match(string)
        return found and Match(self, found, string, (0, _END))

    def fullmatch(self, string: str, pos: int = 0, endpos: int = _END) -> Match | None:
        if pos or endpos != _END:
            return self._between(string, pos, endpos, "fullmatch")
        found = self._engine(string).fullmatch(string)
        return found and Match(self, found, string, (0, _END))

    def finditer(self, string: str, pos: int = 0, endpos: int = _END) -> Any:
        if not (pos or endpos != _END or self._translation.may_be_empty):
            everyone = self._engine(string).finditer(string)
            return iter([Match(self, found, string, (0, _END)) for found in everyone])
        # Monty has other rules for where a match may follow an empty one, or be empty itself.
        bounds, text, translated = self._window(string, pos, endpos)
        matches, start, end = [], -1, bounds[0]
        while end <= len(text):
            shift, back = self._context(end)
            rule = rf"(?<!\A{back})" if start == end else ""
            if not (found := self._wrapped(f"(?<={back})", translated, rule).search(text[shift:])):
                break
            matches.append(Match(self, found, string, bounds, shift))
            start, end = matches[-1].span()
        return iter(matches)

    def findall(self, string: str, pos: int = 0, endpos: int = _END) -> Any:
        if not (pos or endpos != _END or self._translation.may_be_empty):
            return self._engine(string).findall(string)
        rows = [found.groups("") or (found[0],) for found in self.finditer(string, pos, endpos)]
        return rows if self.groups > 1 else [row[0] for row in rows]

    def split(self, string: str, maxsplit: int = 0) -> Any:
        if not (maxsplit or self._translation.may_be_empty):
            return self._engine(string).split(string)
        return self._cut(string, maxsplit, lambda found: found.groups())[0]

    def sub(self, repl: Any, string: str, count: int = 0) -> Any:
        if type(repl) is str and not (count or "\\" in repl or self._translation.may_be_empty):
            return self._engine(string).sub(repl, string)
        return self.subn(repl, string, count)[0]

    def subn(self, repl: Any, string: str, count: int = 0) -> tuple[str, int]:
        if type(repl) is str:
            _template(repl, self)  # a bad one is an error even where nothing matches
        parts, made = self._cut(
            string, count, lambda found: [found.expand(repl) if type(repl) is str else repl(found)]
        )
        return "".join([part for part in parts if part is not None]), made

    def _cut(self, string: str, most: int, between: Any) -> tuple[list[Any], int]:
        """The text around the matches, with what `between` gives for each, and their number."""
        parts, end = [], 0
        matches = list(self.finditer(string))[: max(most, 0) if most else None]
        for found in matches:
            parts += [string[end : found.start()], *between(found)]
            end = found.end()
        return [*parts, string[end:]], len(matches)

    def _engine(self, string: str) -> Any:
        if type(string) is not str:
            return self._plain  # which raises the error
        translated = self._translation.for_text(string)
        return (
            self._plain
            if translated is self._translation.plain
            else self._wrapped("", translated, "")
        )

    def _wrapped(self, before: str, translated: str, after: str) -> Any:
        return _compiled(f"{before}(?:{translated}){after}", self._translation.flags)

    def _window(self, string: str, pos: int, endpos: int) -> Any:
        if type(string) is not str:
            self._plain.match(string)  # which raises the error
        bounds = min(max(pos, 0), len(string)), max(endpos, 0)
        text = string[: bounds[1]] if endpos < len(string) else string
        return bounds, text, self._translation.for_text(text)

    def _context(self, pos: int) -> tuple[int, str]:
        """Monty has no `pos`. So the text is cut a little before it, and that much is skipped."""
        seen = min(pos, _BEHIND if self._translation.looks_around else 1)
        return pos - seen, f"(?s:.{{{seen}}})"

    def _between(self, string: str, pos: int, endpos: int, how: str) -> Match | None:
        bounds, text, translated = self._window(string, pos, endpos)
        shift, back = self._context(bounds[0])
        part, after = text[shift:], r"\Z" if how == "fullmatch" else ""
        if how != "search" and not self._wrapped(back, translated, after).match(part):
            return None
        found = self._wrapped(f"(?<={back})", translated, after).search(part)
        return (
            Match(self, found, string, bounds, shift) if found and bounds[0] <= len(text) else None
        )

    def __repr__(self) -> str:
        on = "|".join(
            [f"re.{name}" for key, name in _FLAG_NAMES.items() if self.flags & FLAGS[key]]
        )
        return f"re.compile({repr(self.pattern)[:200]}{on and ', '}{on})"


def _failure(message: str) -> Any:
    problem = error(message)
    problem.msg, _, place = message.partition(" at position ")
    problem.pos = int(place.split()[0]) if place else None
    return _errors.to_native(problem)


@lru_cache(maxsize=256)
def _template(template: str, pattern: Pattern) -> list[Any]:
    """Its texts, and the numbers of its groups."""
    parts: list[Any] = []
    for found in _TEMPLATE.finditer(template):
        name, octal, number, letter = found.groups()
        if name and name.isidentifier() and name not in pattern.groupindex:
            raise IndexError(f"unknown group name {name!r}")
        if name in pattern.groupindex or (name or number or "").isdecimal():
            parts.append(pattern.groupindex.get(name) or int(name or number))
            if parts[-1] > pattern.groups:
                place = found.start() + (3 if name else 1)
                raise _failure(f"invalid group reference {parts[-1]} at position {place}")
        elif octal and int(octal, 8) < 256:
            parts.append(chr(int(octal, 8)))
        elif letter in _ESCAPES or not _native.fullmatch(
            r"(?s)\\(?:[a-zA-Z0-9].*)?", found.group()
        ):
            parts.append(_ESCAPES.get(letter, found.group()))
        else:
            raise _failure(f"bad escape {found.group()} at position {found.start()}")
    return parts


@lru_cache(maxsize=512)
def compile(pattern: Any, flags: int = 0) -> Pattern:
    if isinstance(pattern, Pattern):
        if flags:
            raise ValueError("cannot process flags argument with a compiled pattern")
        return pattern
    if isinstance(pattern, bytes):
        raise NotImplementedError("a pattern must be text; decode the bytes first")
    try:
        plain = _native.compile(pattern, flags)
    except _native.error as problem:
        if str(problem)[0].isupper():  # it passed CPython's grammar, and the engine refused it
            raise NotImplementedError(f"write {pattern!r} in a simpler way: {problem}") from None
        raise _failure(str(problem)) from None
    return Pattern(plain, flags)


def search(pattern: Any, string: str, flags: int = 0) -> Match | None:
    return compile(pattern, flags).search(string)


def match(pattern: Any, string: str, flags: int = 0) -> Match | None:
    return compile(pattern, flags).match(string)


def fullmatch(pattern: Any, string: str, flags: int = 0) -> Match | None:
    return compile(pattern, flags).fullmatch(string)


def finditer(pattern: Any, string: str, flags: int = 0) -> Any:
    return compile(pattern, flags).finditer(string)


def findall(pattern: Any, string: str, flags: int = 0) -> Any:
    return compile(pattern, flags).findall(string)


def split(pattern: Any, string: str, maxsplit: int = 0, flags: int = 0) -> Any:
    return compile(pattern, flags).split(string, maxsplit)


def sub(pattern: Any, repl: Any, string: str, count: int = 0, flags: int = 0) -> Any:
    return compile(pattern, flags).sub(repl, string, count)


def subn(pattern: Any, repl: Any, string: str, count: int = 0, flags: int = 0) -> Any:
    return compile(pattern, flags).subn(repl, string, count)
