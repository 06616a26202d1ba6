"""`urllib.parse`: taking addresses apart, and quoting, for text in UTF-8."""

import re
from collections import namedtuple
from typing import Any

from kvist.scripts.library._objects import extends, extends_attributes
from kvist.scripts.library._text import text_of

SplitResult = namedtuple("SplitResult", "scheme netloc path query fragment")
ParseResult = namedtuple("ParseResult", "scheme netloc path params query fragment")

_URL = re.compile(r"(?s)(?:([A-Za-z][A-Za-z0-9+.-]*):)?(?://([^/?#]*))?([^?#]*)\??([^#]*)#?(.*)")
_WITH_PARAMETERS = " ftp hdl prospero http imap https shttp rtsp rtsps rtspu sip sips mms sftp tel"
_WITH_HOST = "file ftp git git+ssh http https imap nfs rsync rtsp sftp svn svn+ssh telnet ws wss"


def urlsplit(url: str, scheme: str = "") -> Any:
    found: Any = _URL.fullmatch(re.sub(r"^[\x00- ]+|[\t\r\n]", "", url))
    own, host, *rest = [part or "" for part in found.groups()]
    if ("[" in host) != ("]" in host):
        raise ValueError("Invalid IPv6 URL")
    return SplitResult(own.lower() or scheme, host, *rest)


def urlparse(url: str, scheme: str = "") -> Any:
    scheme, host, path, query, fragment = urlsplit(url, scheme)
    parameters = ""
    if scheme in _WITH_PARAMETERS.split(" "):
        folder, slash, last = path.rpartition("/")
        last, _, parameters = last.partition(";")
        path = folder + slash + last
    return ParseResult(scheme, host, path, parameters, query, fragment)


def urlunsplit(components: Any) -> str:
    scheme, host, path, query, fragment = [part or "" for part in components]
    if host or (scheme in _WITH_HOST.split() and not path.startswith("//")):
        path = f"//{host}{'/' if path and path[0] != '/' else ''}{path}"
    ending = (query and f"?{query}") + (fragment and f"#{fragment}")
    return f"{scheme and scheme + ':'}{path}{ending}"


def urlunparse(components: Any) -> str:
    scheme, host, path, parameters, *rest = components
    return urlunsplit([scheme, host, f"{path};{parameters}" if parameters else path, *rest])


@extends(SplitResult, ParseResult)
class _Address:
    def geturl(self: Any) -> str:
        return urlunparse(self) if len(self) == 6 else urlunsplit(self)


@extends_attributes(SplitResult, ParseResult)
class _Host:
    def username(self: Any) -> Any:
        user, at, _ = self.netloc.rpartition("@")
        return user.partition(":")[0] if at else None

    def password(self: Any) -> Any:
        _, colon, password = self.netloc.rpartition("@")[0].partition(":")
        return password if colon else None

    def hostname(self: Any) -> Any:
        return _host_and_port(self.netloc)[0].lower() or None

    def port(self: Any) -> Any:
        if not (port := _host_and_port(self.netloc)[1]):
            return None
        if not re.fullmatch("[0-9]+", port):
            raise ValueError(f"Port could not be cast to integer value as {port!r}")
        if int(port) > 65535:
            raise ValueError("Port out of range 0-65535")
        return int(port)


def _host_and_port(netloc: str) -> tuple[str, str]:
    place = netloc.rpartition("@")[2]
    host, _, rest = place.partition("[")[2].partition("]")
    return (host, rest.partition(":")[2]) if "[" in place else place.partition(":")[::2]


def quote(string: Any, safe: str = "/") -> str:
    kept = f"_.-~{safe}"
    letters = [chr(byte) for byte in (string.encode() if type(string) is str else string)]
    return "".join(
        [c if c.isascii() and (c.isalnum() or c in kept) else f"%{ord(c):02X}" for c in letters]
    )


def quote_plus(string: Any, safe: str = "") -> str:
    return quote(string, safe + " ").replace(" ", "+")


def unquote(string: str) -> str:
    runs = re.findall("((?:%[0-9A-Fa-f]{2})+)|([^%]+|%)", string)
    parts = [(bytes.fromhex(coded.replace("%", "")), plain) for coded, plain in runs]
    return "".join([plain or data.decode("utf-8", "replace") for data, plain in parts])


def unquote_plus(string: str) -> str:
    return unquote(string.replace("+", " "))


def parse_qsl(qs: str, keep_blank_values: bool = False, *, separator: str = "&") -> list[Any]:
    pairs = [part.partition("=") for part in qs.split(separator) if part]
    return [(unquote_plus(k), unquote_plus(v)) for k, _, v in pairs if v or keep_blank_values]


def parse_qs(qs: str, keep_blank_values: bool = False, *, separator: str = "&") -> Any:
    values: dict[str, list[str]] = {}
    for name, value in parse_qsl(qs, keep_blank_values, separator=separator):
        values.setdefault(name, []).append(value)
    return values


def urlencode(query: Any, doseq: bool = False, safe: str = "", *, quote_via: Any = None) -> str:
    def quoted(value: Any) -> Any:
        return (quote_via or quote_plus)(value if type(value) is bytes else text_of(value), safe)

    parts = []
    for name, value in query.items() if isinstance(query, dict) else query:
        is_many = doseq and isinstance(value, (list, tuple, set, dict, range))
        parts += [f"{quoted(name)}={quoted(one)}" for one in (value if is_many else [value])]
    return "&".join(parts)
