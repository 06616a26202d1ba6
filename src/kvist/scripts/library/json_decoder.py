"""`json.decoder`: a slow reader, for hooks and to say what is wrong with a text."""

import json
import re
from typing import Any

from kvist.scripts.library import _errors

_Base: Any = _errors.named("ValueError")
# The start of a string goes as far as it is sound.
_TOKEN = re.compile(
    r"""(?sx)[ \t\n\r]*
    ( "(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"? | true|false|null|NaN|-?Infinity
    | -?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)? | [^ \t\n\r] )"""
)


class JSONDecodeError(_Base):  # type: ignore[misc]
    def __init__(self, msg: str, doc: str, pos: int) -> None:
        self.msg, self.doc, self.pos = msg, doc, pos
        self.lineno, self.colno = doc[:pos].count("\n") + 1, pos - doc[:pos].rfind("\n")
        self.args = (f"{msg}: line {self.lineno} column {self.colno} (char {pos})",)


class Reader:
    """`options` are the keywords of `json.loads`."""

    def __init__(self, text: str, options: dict[str, Any]) -> None:
        self._text, self._options, self._tokens = text, options, iter(_TOKEN.finditer(text))
        self._token, self._place = "", 0

    def document(self) -> Any:
        if self._text.startswith("\ufeff"):
            self._fail("Unexpected UTF-8 BOM (decode using utf-8-sig)")
        self._step()
        value = self._value()
        if self._token:
            self._fail("Extra data")
        return value

    def _step(self) -> None:
        found = next(self._tokens, None)
        self._token, self._place = (found[1], found.start(1)) if found else ("", len(self._text))

    def _fail(self, message: str, further: int = 0) -> Any:
        raise _errors.to_native(JSONDecodeError(message, self._text, self._place + further))

    def _pass(self, mark: str) -> None:
        if self._token != mark:
            self._fail(f"Expecting {mark!r} delimiter")
        self._step()

    def _value(self) -> Any:
        token, options = self._token, self._options
        if token == "[":
            return self._items(self._value, "]")
        if token == "{":
            pairs = self._items(self._pair, "}")
            if options.get("object_pairs_hook"):
                return options["object_pairs_hook"](pairs)
            return (options.get("object_hook") or dict)(dict(pairs))
        if token.startswith('"'):
            return self._string()
        if len(token) < 2 and not "0" <= token <= "9":
            self._fail("Expecting value")
        self._step()
        kind = "int" if token.lstrip("-").isdigit() else "float"
        kind = "constant" if token[-1] in "Ny" else "word" if token.isalpha() else kind
        return (options.get(f"parse_{kind}") or json.loads)(token)

    def _items(self, read: Any, end: str) -> list[Any]:
        self._step()
        items = [] if self._token == end else [read()]
        while self._token != end:
            self._pass(",")
            items.append(read())
        self._step()
        return items

    def _pair(self) -> tuple[str, Any]:
        if not self._token.startswith('"'):
            self._fail("Expecting property name enclosed in double quotes")
        key = self._string()
        self._pass(":")
        return key, self._value()

    def _string(self) -> Any:
        token = self._token
        if self._options.get("strict", True) and (raw := re.search(r"[\x00-\x1f]", token)):
            self._fail("Invalid control character at", raw.start())
        if not re.fullmatch(r'(?s)"(?:[^"\\]|\\.)*"', token):
            escape = self._text[self._place + len(token) :][:2]
            if not escape and re.fullmatch(r'(?s)"(?:[^\\]|\\.)*\\u....', token):
                self._fail("Invalid \\uXXXX escape", len(token) - 5)  # CPython wants one more
            if len(escape) < 2:
                self._fail("Unterminated string starting at")
            is_code = escape == "\\u"
            self._fail(f"Invalid \\{'uXXXX ' * is_code}escape", len(token) + is_code)
        self._step()
        try:
            return json.loads("".join([json.dumps(c)[1:-1] if c < " " else c for c in token]))
        except ValueError:
            raise NotImplementedError("text cannot hold half of a surrogate pair") from None
