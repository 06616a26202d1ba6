"""An MCP server as a set of tools."""

import functools
import importlib.util
import math
import re
import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

from kvist.errors import KvistError, missing_extra, unknown
from kvist.threads import in_thread
from kvist.tools.definition import Tool
from kvist.tools.mcp.address import Word, address_of, without_secrets
from kvist.tools.mcp.results import schema_of_value, text_of, value_of
from kvist.tools.toolset import Toolset
from kvist.values import Json, storable_text

if TYPE_CHECKING:
    from mcp import types

    from kvist.tools.mcp.connection import Connection


class MCPToolError(KvistError):
    """A tool's failure, in its server's words."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _RemoteTool(Tool):
    _value_schema: dict[str, Json] | None

    @functools.cached_property
    def _returns(self) -> dict[str, Json] | None:
        return self._value_schema


class MCPServer(Toolset):
    """The tools of an MCP server: a command, given word by word, or a URL.

    It connects on first use, and again after the server has died. `only`, `approve` and
    `idempotent` take the server's own names, without `prefix`. With `idempotent="hints"`, the
    server is believed about which tools are safe to repeat. The time-outs are in seconds.
    """

    def __init__(
        self,
        command_or_url: Word,
        /,
        *arguments: Word,
        env: Mapping[str, str] | None = None,
        cwd: Word | None = None,
        headers: Mapping[str, str] | None = None,
        name: str | None = None,
        prefix: str = "",
        only: Collection[str] | None = None,
        approve: bool | Collection[str] = False,
        idempotent: bool | Collection[str] | Literal["hints"] = False,
        timeout: float | None = 120,
        connect_timeout: float = 60,
    ) -> None:
        self._address = address_of([command_or_url, *arguments], env, cwd, headers)
        self.name = name or self._address.name + (f" ({prefix})" if prefix else "")
        if not isinstance(prefix, str) or not re.fullmatch(r"[\w-]*", prefix, re.ASCII):
            raise KvistError(f"MCPServer: prefix= takes letters, digits, _ and -, not {prefix!r}")
        self._prefix = prefix
        self._trusts_hints = idempotent == "hints"
        self._only = _Choice("only", True if only is None else only)
        self._approve = _Choice("approve", approve)
        self._idempotent = _Choice("idempotent", False if self._trusts_hints else idempotent)
        self._timeout = None if timeout is None else _seconds("timeout", timeout)
        self._connect_timeout = _seconds("connect_timeout", connect_timeout)
        self._lock = threading.Lock()
        self._connections: list[Connection] = []  # the last is in use; others may still be ending
        self._tools: list[Tool] | None = None

    def __repr__(self) -> str:
        return f"<MCPServer {self.name!r}>"

    def tools(self) -> list[Tool]:
        if self._tools is None:
            listed = self._connection().listing.result()
            try:
                self._tools = self._chosen(listed)
            except KvistError as error:
                self.close()
                raise KvistError(f"MCP server {self.name!r}: {error}") from None
        return list(self._tools)

    def close(self) -> None:
        with self._lock:
            connections = list(self._connections)
        for connection in connections:
            connection.close()

    def __enter__(self) -> Self:
        self.tools()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return await in_thread(self.__enter__)

    async def __aexit__(self, *_: object) -> None:
        await in_thread(self.close)

    def _connection(self) -> "Connection":
        with self._lock:
            if not self._connections or not self._connections[-1].is_open:
                if not importlib.util.find_spec("mcp"):
                    raise missing_extra("mcp", "MCPServer")
                from kvist.tools.mcp.connection import Connection

                new = Connection(self.name, self._address, self._connect_timeout)
                self._connections = [*(old for old in self._connections if not old.is_gone), new]
            return self._connections[-1]

    def _chosen(self, listed: list["types.Tool"]) -> list[Tool]:
        by_name = {tool.name: tool for tool in listed}
        for choice in self._only, self._approve, self._idempotent:
            choice.check(by_name)
        chosen: dict[str, types.Tool] = {}
        for tool in (tool for tool in by_name.values() if tool.name in self._only):
            name = self._prefix + re.sub(r"[^\w-]", "_", tool.name, flags=re.ASCII)
            if (other := chosen.setdefault(name, tool)) is not tool:
                raise KvistError(
                    f"{other.name!r} and {tool.name!r} would both be {name!r}; pick one with only="
                )
        return [self._local(name, tool) for name, tool in chosen.items()]

    def _local(self, name: str, remote: "types.Tool") -> Tool:
        async def call(**arguments: Json) -> Json:
            result = await self._call(remote.name, arguments)
            if result.is_error:
                text = text_of(result) or f"{remote.name} failed, and gave no reason"
                raise MCPToolError(without_secrets(text, self._address))
            return value_of(result, remote)

        hints = remote.annotations if self._trusts_hints else None
        is_hinted = bool(hints and (hints.idempotent_hint or hints.read_only_hint))
        return _RemoteTool(
            name,
            storable_text(remote.description or remote.title or ""),
            remote.input_schema,
            call,
            approve=remote.name in self._approve,
            idempotent=is_hinted or remote.name in self._idempotent,
            timeout=self._timeout,
            _value_schema=schema_of_value(remote),
        )

    async def _call(self, tool: str, arguments: dict[str, Json]) -> "types.CallToolResult":
        from kvist.tools.mcp.connection import StaleConnectionError

        try:
            return await self._connection().call(tool, arguments)
        except StaleConnectionError:
            return await self._connection().call(tool, arguments)


class _Choice:
    """All of a server's tools, none, or those that are named."""

    def __init__(self, option: str, given: bool | Collection[str]) -> None:
        self._option, self._all = option, given is True
        names = () if isinstance(given, bool) else given
        is_list = isinstance(names, Collection) and not isinstance(names, str | Mapping)
        if not is_list or not all(isinstance(name, str) for name in names):
            raise KvistError(f"MCPServer: {option}= takes a list of tool names, not {given!r}")
        self._names = list(names)

    def __contains__(self, name: str) -> bool:
        return self._all or name in self._names

    def check(self, known: Collection[str]) -> None:
        """A misspelt name would leave a tool without its approval."""
        for name in self._names:
            if name not in known:
                raise KvistError(f"in {self._option}=, {unknown('tool', name, known)}")


def _seconds(option: str, given: float) -> float:
    if type(given) not in (int, float) or not 0 < given < math.inf:
        raise KvistError(f"MCPServer: {option}= takes a number of seconds above 0, not {given!r}")
    return given
