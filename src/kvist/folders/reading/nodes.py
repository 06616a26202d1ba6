"""Parse YAML 1.2 into a tree of nodes that keep their line and their original text.

The line goes into fault messages. The original text lets a schema decide the type: `1.10` stays
"1.10" where text is expected.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from kvist.errors import KvistError, missing_extra
from kvist.folders.reading.faults import Place
from kvist.text import read_text
from kvist.values import storable_text

MAX_BYTES = 1_000_000
MAX_DEPTH = 40
MAX_VALUES = 20_000  # this limit and the next count each alias as fully expanded
MAX_CHARACTERS = 5_000_000

_TAG = "tag:yaml.org,2002:"
_PLAIN_KINDS = "str", "int", "float", "bool", "null", "seq", "map"
_TAGS = {None, "!", *(_TAG + kind for kind in _PLAIN_KINDS)}
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")


@dataclass(frozen=True)
class Node:
    """A YAML value: a scalar, a list of nodes or a dict of nodes. `place` is that of its key."""

    value: Any
    place: Place
    written: str = ""
    first_line: int = 1  # of the text itself
    keeps_lines: bool = False

    def __iter__(self) -> Iterator["Node"]:
        return iter(self.value or ())

    def __getitem__(self, key: str) -> "Node":
        """Return a key's value. A missing key gives an unset node at its parent's place."""
        return self.entries.get(key) or Node(None, self.place)

    @property
    def entries(self) -> dict[str, "Node"]:
        return self.value if isinstance(self.value, dict) else {}

    @property
    def is_set(self) -> bool:
        return self.value is not None

    @property
    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain for key, node in self.value.items()}
        return [node.plain for node in self] if isinstance(self.value, list) else self.value

    def either(self, *spellings: str) -> "Node":
        """Return the value of a key that has several spellings. Using two is a fault."""
        given = [key for key in spellings if self[key].is_set]
        for key in given[1:]:
            message = f"{key!r} is another spelling of {given[0]!r}, which is used: remove one"
            self[key].place.warn(message)
        return self[given[0] if given else spellings[0]]

    def place_of(self, line: int) -> Place:
        """Return the place of a line of this text. For folded text, that is always its start."""
        return self.place.at(self.first_line + (line - 1) * self.keeps_lines)


def node_of(value: Any, place: Place) -> Node:
    """Make a node from Python data, such as the arguments of `Tool.register`."""
    if isinstance(value, dict):
        return Node({str(key): node_of(item, place) for key, item in value.items()}, place)
    if isinstance(value, list | tuple):
        return Node([node_of(item, place) for item in value], place)
    return Node(value, place, str(value))


def read_yaml(place: Place) -> Node | None:
    """Parse `place.file`. Return None, with a fault recorded, if it cannot be read."""
    try:
        text = read_text(place.file, MAX_BYTES)
    except KvistError as error:
        place.fault(str(error).replace(str(place.file), "the file", 1))
        return None
    # YAML takes neither an editor's tabs nor a web page's no-break spaces for spaces.
    spaced = re.sub(r"(?m)^[ \t]+", lambda found: found[0].expandtabs(2), text.replace("\xa0", " "))
    for attempt in dict.fromkeys([text, spaced]):
        before = len(place.faults)
        try:
            return _Builder(attempt, place).document()
        except _Unreadable as error:
            del place.faults[before:]
            line, message = error.args
    if (tab := re.search(r"(?m)^ *\t", text)) and re.search(r"(?m)^ ", text):
        at = text.count("\n", 0, tab.start()) + 1
        message += f"; line {at} is indented with a tab, and others with spaces"
    place.at(line).fault(message)
    return None


class _Unreadable(Exception):
    """Its arguments are a line and a message."""


class _Builder:
    """Builds nodes from the parser's events, so that a size limit stops the parse early."""

    def __init__(self, text: str, place: Place) -> None:
        try:
            from ruamel.yaml import YAML
        except ImportError:
            raise missing_extra("folders", "an agent folder") from None
        self._text, self._place = text, place
        self._events = YAML(typ="safe", pure=True).parse(text)
        self._anchors: dict[str, Node | None] = {}  # None while it is being read
        self._values = self._characters = 0

    def document(self) -> Node:
        found = Node(None, self._place)
        while (event := self._next()) is not None:
            if _kind(event) == "DocumentStart" and (node := self._node(self._next(), 0)).is_set:
                if found.is_set:
                    raise _Unreadable(node.place.line, "a second document: give it its own file")
                found = node
        return found

    def _next(self) -> Any:
        from ruamel.yaml.error import MarkedYAMLError
        from ruamel.yaml.reader import ReaderError

        try:
            return next(self._events, None)
        except MarkedYAMLError as error:
            line = (error.problem_mark or error.context_mark).line + 1
            message = f"bad YAML: {error.problem}"
            if error.context and error.context_mark:
                message += f" ({error.context}, from line {error.context_mark.line + 1})"
            raise _Unreadable(line, message) from None
        except ReaderError as error:
            line = self._text.count("\n", 0, error.position) + 1
            raise _Unreadable(line, f"bad YAML: the character U+{error.character:04X}") from None
        except (AssertionError, ValueError, OverflowError) as error:  # a version, or an escape
            raise _Unreadable(1, f"bad YAML: {error}") from None

    def _node(self, event: Any, depth: int) -> Node:
        place, kind = self._place.at(event.start_mark.line + 1), _kind(event)
        if kind == "Alias":
            if (node := self._anchors.get(event.anchor)) is None:
                why = "is inside itself" if event.anchor in self._anchors else "has no anchor"
                raise _Unreadable(place.line, f"the alias *{event.anchor} {why}")
            self._count_again(node, depth, place)
            return node
        self._count(event.value if kind == "Scalar" else "", depth, place)
        if event.tag not in _TAGS:
            raise _Unreadable(place.line, f"the tag {event.tag} is not read: write a plain value")
        if event.anchor:
            self._anchors[event.anchor] = None
        if kind == "Scalar":
            node = _scalar(event, place)
        else:
            items = []
            while not _kind(inner := self._next()).endswith("End"):
                items.append(self._node(inner, depth + 1))
            node = Node(items if kind == "SequenceStart" else _mapping(items), place)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _count_again(self, node: Node, depth: int, place: Place) -> None:
        self._count(node.written + "".join(node.entries), depth, place)
        for inner in node.value if isinstance(node.value, list) else node.entries.values():
            self._count_again(inner, depth + 1, place)

    def _count(self, text: str, depth: int, place: Place) -> None:
        self._values += 1
        self._characters += len(text)
        if depth > MAX_DEPTH:
            raise _Unreadable(place.line, f"nested too deeply: the limit is {MAX_DEPTH} levels")
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values and {MAX_CHARACTERS:,} characters"
            raise _Unreadable(place.line, f"too big: the limit is {limit}, with aliases expanded")


def _kind(event: object) -> str:
    return type(event).__name__.removesuffix("Event")


def _scalar(event: Any, place: Place) -> Node:
    # An escaped emoji, as JSON writes it, arrives as two halves.
    text = event.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    text = storable_text(text)
    is_text = event.tag in ("!", _TAG + "str") or (event.style and not event.tag)
    first_line = place.line + (event.style in ("|", ">"))
    return Node(text if is_text else resolved(text), place, text, first_line, event.style == "|")


def resolved(text: str) -> Any:
    """Return what unquoted text means in YAML 1.2. Dates, infinity and NaN stay text."""
    if len(text) > 100:
        return text
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if re.fullmatch(r"[-+]?[0-9]+", text):
        return int(text)
    if re.fullmatch(r"0x[0-9a-fA-F]+|0o[0-7]+", text):
        return int(text, 0)
    return float(text) if _FLOAT.fullmatch(text) else text


def _mapping(items: list[Node]) -> dict[str, Node]:
    own: dict[str, Node] = {}
    merged: dict[str, Node] = {}
    for key, value in zip(items[::2], items[1::2], strict=True):
        if isinstance(key.value, list | dict):
            message = "bad YAML: a key must be text; put quotes around a value that starts with {{"
            raise _Unreadable(key.place.line, message)
        if key.written == "<<":
            for source in value if isinstance(value.value, list) else [value]:
                if not isinstance(source.value, dict):
                    raise _Unreadable(key.place.line, "bad YAML: << merges mappings only")
                merged = source.entries | merged
            continue
        if first := own.get(key.written):
            message = f"the key {key.written!r} is already on line {first.place.line}"
            key.place.warn(f"{message}; the later one is used")
        own[key.written] = replace(value, place=key.place)
    return merged | own
