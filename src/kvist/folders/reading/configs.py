"""A file in `configs/`."""

import re
import shlex
import sys
from pathlib import Path

from kvist.core.budget import Budget
from kvist.errors import KvistError, nearest, unknown
from kvist.folders.contents import ConfigFile, ToolName
from kvist.folders.reading.conforming import conformed
from kvist.folders.reading.machines import machine_of
from kvist.folders.reading.nodes import Node
from kvist.folders.reading.prompts import Prompts
from kvist.folders.reading.references import References
from kvist.folders.reading.shapes import NUMBER
from kvist.oracles.names import oracle_named
from kvist.stores.ids import checked_scope
from kvist.tools.mcp.toolset import MCPServer

_ALIASES = {
    f"{size}-latest": f"anthropic:claude-{size}-4-5" for size in ("haiku", "sonnet", "opus")
}


def config_of(
    name: str, node: Node, root: Path, names: References, prompts: Prompts, of_tasks: set[ToolName]
) -> ConfigFile:
    """`of_tasks` are the tools that a task may bring, which `approve` can name too."""
    if "#" in name:
        node["name"].place.fault(f"a config's name cannot hold '#', as {name!r} does")
    tools = names.tools(node["tools"])
    machine = machine_of(node["state_machine"], tools, names)
    of_states = [tool for own in machine.own_tools.values() for tool in own] if machine else []
    rights = {space: right.value for space, right in node["namespaces"].entries.items()}
    return ConfigFile(
        name,
        node["description"].value or "",
        prompts.source(node.either("instructions", "system_template")) or "",
        _model(node.either("model", "llm_model")),
        tools,
        bool(node["interactive"].value),
        {space.value: "rw" for space in node["state_namespaces"]}
        | {space: right for space, right in rights.items() if right},
        machine,
        _without_nulls(node["options"]).plain or {},
        _servers(node["mcp"], root),
        _budget(node["budget"]),
        _approved(node["approve"], {*tools, *of_states, *of_tasks}, names, node["mcp"].is_set),
        _memory(node["memory"]),
        _bash_seconds(node["options"]["bash"]),
    )


def _bash_seconds(bash: Node) -> float | None:
    # Never tolerated: a command that was meant for a container must not run on this machine.
    if (backend := bash["backend"]).is_set and backend.written.strip().lower() != "local":
        backend.place.fault(
            f"the bash backend {backend.written!r} is not supported: use 'local' and run Kvist "
            "itself in the container or on the host, or give the agent an MCP server that is there"
        )
    timeout = conformed(bash["policy"]["timeout_s"], NUMBER, "'timeout_s'")
    seconds: float | None = timeout.value
    if seconds is not None and seconds <= 0:
        timeout.place.fault(f"'timeout_s' must be above 0, not {timeout.written}")
    return seconds


def _memory(node: Node) -> str | None:
    try:
        return checked_scope(node.value) if node.is_set else None
    except KvistError as error:
        node.place.fault(str(error))
        return None


def _without_nulls(node: Node) -> Node:
    kept = {key: _without_nulls(value) for key, value in node.entries.items() if value.is_set}
    return Node(kept, node.place) if node.entries else node


def _model(node: Node) -> str | None:
    name: str = node.value
    if not name:
        return None
    if name.lower() in _ALIASES:
        return _ALIASES[name.lower()]
    if re.fullmatch(r"(claude-|gpt-|o\d)[^:]*", name.lower()):
        return f"{'anthropic' if name.lower().startswith('claude') else 'openai'}:{name.lower()}"
    try:
        oracle_named(name)
    except KvistError as error:
        # The folder still runs on a model that is given in this one's place.
        message = unknown("model", name, _ALIASES) if nearest(name, _ALIASES) else str(error)
        node.place.fault(message, tolerated=True)
    return name


def _budget(node: Node) -> Budget | None:
    try:
        return Budget(**limits) if (limits := _without_nulls(node).plain) else None
    except KvistError as error:
        node.place.fault(str(error))
        return None


def _approved(
    listed: Node, tools: set[ToolName], names: References, has_servers: bool
) -> frozenset[str]:
    """A name that guards nothing is never tolerated, since the tool would run unasked."""
    approved: set[str] = set()
    for item in listed:
        meant = {tool for tool in tools if item.value in (tool.shown, tool.registered)}
        if any(tool.registered not in names.functions for tool in meant):
            item.place.fault(f"{item.value!r} is an agent: approve its tools, in its own config")
        if not meant:
            hint = " (an MCP server has its own 'approve')" if has_servers else ""
            item.place.fault(unknown("tool", item.value, {tool.shown for tool in tools}) + hint)
        approved |= {tool.shown for tool in meant}
    return frozenset(approved)


def _servers(node: Node, root: Path) -> tuple[MCPServer, ...]:
    servers = []
    for name, server in node.entries.items() or [(None, item) for item in node]:
        try:
            servers += [_server(name, server, root)] if server.is_set else []
        except (KvistError, ValueError) as error:
            server.place.fault(str(error))
    return tuple(servers)


def _server(name: str | None, node: Node, root: Path) -> MCPServer:
    options = {"name": name, **_without_nulls(node).plain}
    command, url = options.pop("command", None), options.pop("url", None)
    arguments = options.pop("args", [])
    if isinstance(command, str):
        command = [command] if arguments else shlex.split(command)
    if bool(command) == bool(url):
        raise KvistError("an MCP server needs either a 'command' or a 'url'")
    if url:
        if "://" not in url:  # `MCPServer` would take it for a command
            raise KvistError("an MCP server's 'url' starts with http:// or https://")
        return MCPServer(url, *arguments, **options)
    program, *rest = command
    options["cwd"] = root / Path(options.get("cwd", "")).expanduser()
    return MCPServer(
        sys.executable if program == "python" else program, *rest, *arguments, **options
    )
