"""`string`."""

import re
from typing import Any

from kvist.scripts.library._objects import item
from kvist.scripts.library._text import text_of

ascii_lowercase = "abcdefghijklmnopqrstuvwxyz"
ascii_uppercase = ascii_lowercase.upper()
ascii_letters = ascii_lowercase + ascii_uppercase
digits, octdigits, hexdigits = "0123456789", "01234567", "0123456789abcdefABCDEF"
punctuation = "".join([chr(code) for code in range(33, 127) if not chr(code).isalnum()])
whitespace = " \t\n\r\v\f"
printable = digits + ascii_letters + punctuation + whitespace

_NAME = "[A-Za-z_][A-Za-z_0-9]*"
_PART = re.compile(rf"[^$]+|\$(?:\$|{_NAME}|\{{{_NAME}\}})?")


def capwords(s: str, sep: str | None = None) -> str:
    return (sep or " ").join([word.capitalize() for word in s.split(sep)])


def _name_in(part: str) -> str:
    return part.strip("${}") if part[0] == "$" else ""


class Template:
    def __init__(self, template: str) -> None:
        self.template = template

    def substitute(self, mapping: Any = None, /, **named: Any) -> str:
        return self._filled({} if mapping is None else mapping, named, is_safe=False)

    def safe_substitute(self, mapping: Any = None, /, **named: Any) -> str:
        return self._filled({} if mapping is None else mapping, named, is_safe=True)

    def is_valid(self) -> bool:
        return "$" not in _PART.findall(self.template)

    def get_identifiers(self) -> list[str]:
        return [name for name in dict.fromkeys(map(_name_in, _PART.findall(self.template))) if name]

    def _filled(self, mapping: Any, named: dict[str, Any], is_safe: bool) -> str:
        parts = []
        for found in _PART.finditer(self.template):
            part = found.group()
            if name := _name_in(part):
                try:
                    part = text_of(named[name] if name in named else item(mapping, name))
                except KeyError:
                    if not is_safe:
                        raise
            elif part == "$" and not is_safe:
                lines = self.template[: found.end()].splitlines()
                place = f"line {len(lines)}, col {len(lines[-1])}"
                raise ValueError(f"Invalid placeholder in string: {place}")
            parts.append("$" if found.group() == "$$" else part)
        return "".join(parts)
