"""A server's command or URL, and the secrets in it that no message may show."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias
from urllib.parse import parse_qsl, urlsplit

from kvist.errors import KvistError

Word: TypeAlias = str | os.PathLike[str]

_SHORTEST_SECRET = 6  # hiding every "1" or "true" would only garble a message
_PLAIN_STEP = re.compile(r"[a-z_-]{0,16}|v\d")


@dataclass(frozen=True, repr=False)
class Command:
    program: str
    arguments: list[str]
    env: dict[str, str]
    folder: str

    @property
    def name(self) -> str:
        """The program and its script or package. Other arguments may hold a key."""
        for before, word in itertools.pairwise(["", *self.arguments]):
            if before in ("", "-m", "-y") and re.fullmatch(r"[\w@./][\w@./ -]*", word):
                return f"{os.path.basename(self.program)} {word}"
        return os.path.basename(self.program)

    def secrets(self) -> Iterator[str]:
        yield from self.env.values()


@dataclass(frozen=True, repr=False)
class Endpoint:
    url: str
    headers: dict[str, str]

    @property
    def name(self) -> str:
        """Without the user, the query, and the parts of the path that may be a key."""
        parts = urlsplit(self.url)
        steps = [step if _PLAIN_STEP.fullmatch(step) else "***" for step in parts.path.split("/")]
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{'/'.join(steps)}"

    def secrets(self) -> Iterator[str]:
        parts = urlsplit(self.url)
        yield parts.password or ""
        yield from (value for _, value in parse_qsl(parts.query))
        for value in self.headers.values():
            yield from (value, value.rpartition(" ")[2])  # "Bearer KEY", and the key alone


Address: TypeAlias = Command | Endpoint


def address_of(
    words: Sequence[Word],
    env: Mapping[str, str] | None,
    cwd: Word | None,
    headers: Mapping[str, str] | None,
) -> Address:
    if not all(isinstance(word, str | os.PathLike) for word in words) or not str(words[0]).strip():
        raise KvistError(
            'MCPServer takes a URL, or a command word by word: MCPServer("python", "server.py")'
        )
    first, *rest = (os.fspath(word) for word in words)
    if "://" in first:
        if rest or env is not None or cwd is not None:
            raise KvistError("MCPServer: arguments, env= and cwd= are for a command, not a URL")
        return Endpoint(_checked_url(first.strip()), _checked_headers(headers))
    if headers is not None:
        raise KvistError("MCPServer: headers= is for a URL, which starts with http:// or https://")
    if not isinstance(cwd, str | os.PathLike | None):
        raise KvistError(f"MCPServer: cwd= takes a folder, not {cwd!r}")
    # Settled now, so that a server that is started again starts in the same place.
    folder = os.path.abspath(os.path.expanduser(cwd or "."))
    return Command(os.path.expanduser(first), rest, _texts("env", env), folder)


def without_secrets(text: str, address: Address) -> str:
    for secret in sorted(address.secrets(), key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return text


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        fits = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        fits = False
    if not fits:
        raise KvistError("MCPServer: a URL has the form http://HOST:PORT/PATH or https://HOST/PATH")
    return url


def _checked_headers(given: Mapping[str, str] | None) -> dict[str, str]:
    # A key that was read from a file ends in a new line.
    headers = {name: value.strip() for name, value in _texts("headers", given).items()}
    for name, value in headers.items():
        if not value.isascii() or not value.isprintable():
            raise KvistError(f"MCPServer: headers[{name!r}] must be one line of ASCII")
    return headers


def _texts(option: str, given: Mapping[str, str] | None) -> dict[str, str]:
    if not isinstance(given, Mapping | None):
        raise KvistError(f"MCPServer: {option}= takes a dict, not {type(given).__name__}")
    for name, value in (given or {}).items():
        if not isinstance(name, str) or not isinstance(value, str | os.PathLike):
            kind = type(value).__name__
            raise KvistError(f"MCPServer: {option}[{name!r}] must be text, not {kind}")
    return {name: os.fspath(value) for name, value in (given or {}).items()}
