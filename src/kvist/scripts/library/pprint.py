"""`pprint`. A value that does not fit on its line gets a line for each of its parts."""

import re
from collections import Counter, defaultdict, deque
from typing import Any

from kvist.scripts.library import _builtins
from kvist.scripts.library._iterators import each, sorted_
from kvist.scripts.library._objects import get, vars_
from kvist.scripts.library._text import repr_, special_dicts


class PrettyPrinter:
    def __init__(
        self, indent: int = 1, width: int = 80, *, stream: Any = None, sort_dicts: bool = True
    ) -> None:
        self._indent, self._width, self._stream, self._sorts = indent, width, stream, sort_dicts

    def pprint(self, object: Any) -> None:
        _builtins.print_(self.pformat(object), file=self._stream)

    def pformat(self, object: Any) -> str:
        return self._fitted(object, 0, 0)

    def _line(self, value: Any) -> str:
        if type(value) is dict and id(value) not in special_dicts:
            pairs = [f"{self._line(key)}: {self._line(part)}" for key, part in self._pairs(value)]
            return "{" + ", ".join(pairs) + "}"
        if type(value) in (list, tuple):
            start, end = _brackets(value)
            return f"{start}{', '.join([self._line(part) for part in value])}{end}"
        return repr_(value)

    def _pairs(self, value: Any) -> Any:
        keys = _sorted(value) if self._sorts else value
        return [(key, value[key]) for key in keys]

    def _fitted(self, value: Any, column: int, after: int, must_split: bool = False) -> str:
        """`value` starts at `column`, and `after` characters follow it on its last line."""
        line, kind = self._line(value), type(value)
        is_empty = isinstance(value, (str, list, tuple, dict, set, frozenset, deque)) and not value
        if is_empty or (column + len(line) + after <= self._width and not must_split):
            return line
        pad = " " * (self._indent - 1)
        if id(value) in special_dicts:
            return f"OrderedDict({self._fitted(list(value.items()), column + 12, after + 1)})"
        if kind is defaultdict:
            rest = " " * (column + 12) + self._fitted(dict(value), column + 12, after + 1, True)
            return f"defaultdict({value.default_factory!r},\n{rest})"
        if kind in (dict, Counter):
            start, end = ("{", "}") if kind is dict else ("Counter({", "})")
            pairs = self._pairs(value) if kind is dict else value.most_common()
            parts = [(f"{self._line(key)}: ", part) for key, part in pairs]
        elif kind in (list, tuple, set, frozenset) or (kind is deque and value.maxlen is None):
            start, end = _brackets(value)
            parts = [("", part) for part in (_sorted(value) if "{" in start else value)]
        elif kind.__name__ == "SimpleNamespace" or hasattr(kind, "__shown_fields__"):
            start, end, pad = line.partition("(")[0] + "(", ")", ""
            names = getattr(kind, "__shown_fields__", None) or vars_(value)
            parts = [(f"{name}=", get(value, name)) for name in names]
        else:
            return self._wrapped(value, column, after) if kind is str else line
        column, lines = column + len(start + pad), []
        for number, (label, part) in enumerate(parts, 1):
            closing = 0 if label.endswith("=") else len(end)  # as CPython counts
            following = after + closing if number == len(parts) else 1
            lines.append(label + self._fitted(part, column + len(label), following))
        return start + pad + (",\n" + " " * column).join(lines) + end

    def _wrapped(self, text: str, column: int, after: int) -> str:
        """A long text is cut after its lines and between its words. Alone, it gets parentheses."""
        edge = int(column == 0)
        lines = [re.findall(r"\s+|\S+\s*", line) for line in text.splitlines(True)]
        pieces = []
        for number, words in enumerate(lines, 1):
            pieces.append("")
            for place, word in enumerate(words, 1):
                is_last = number == len(lines) and place == len(words)
                room = self._width - column - edge - (after + edge) * is_last
                if pieces[-1] and len(repr(pieces[-1] + word)) > room:
                    pieces.append("")
                pieces[-1] += word
        joined = ("\n" + " " * (column + edge)).join([repr(piece) for piece in pieces])
        return f"({joined})" if edge and len(pieces) > 1 else joined


def _brackets(items: Any) -> Any:
    if type(items) is tuple:
        return "(", ",)" if len(items) == 1 else ")"
    named = {"frozenset": ("frozenset({", "})"), "deque": ("deque([", "])")}
    return named.get(type(items).__name__, "[]" if type(items) is list else "{}")


def _sorted(keys: Any) -> Any:
    """Keys that cannot be compared go by their types, of which the numbers are one."""
    try:
        return sorted_(keys)
    except TypeError:
        kinds: Any = {}
        for key in each(keys):
            kinds.setdefault(
                "int" if isinstance(key, (int, float)) else type(key).__name__, []
            ).append(key)
        return [
            key
            for name in sorted(kinds)
            for key in (kinds[name] if len(kinds) == 1 else _sorted(kinds[name]))
        ]


def pformat(object: Any, indent: int = 1, width: int = 80, *, sort_dicts: bool = True) -> str:
    return PrettyPrinter(indent, width, sort_dicts=sort_dicts).pformat(object)


def pprint(object: Any, stream: Any = None, *args: Any, **options: Any) -> None:
    PrettyPrinter(*args, stream=stream, **options).pprint(object)


def pp(object: Any, *args: Any, sort_dicts: bool = False, **options: Any) -> None:
    pprint(object, *args, sort_dicts=sort_dicts, **options)
