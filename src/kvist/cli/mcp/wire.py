"""The protocol, on standard input and output."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from importlib.metadata import version
from typing import Any, cast

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from kvist.cli.mcp.desk import Desk, Report
from kvist.errors import KvistError, describe
from kvist.threads import in_thread, run_blocking
from kvist.values import Json


class Wire:
    """Takes both streams for the rest of the process.

    Whatever else is printed, by Python or by a child process, goes to standard error. Whatever
    else reads meets the end of its input.
    """

    def __init__(self) -> None:
        self._incoming = os.fdopen(os.dup(0), encoding="utf-8-sig", errors="replace", closefd=False)
        self._outgoing = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n", closefd=False)
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    def serve(self, desk: Desk) -> None:
        """Until the client closes its end."""
        run_blocking(self._serve(_server_for(desk)))

    async def _serve(self, server: Server[Any]) -> None:
        lines = cast(anyio.AsyncFile[str], self._lines())
        try:
            async with stdio_server(lines, anyio.wrap_file(self._outgoing)) as (reading, writing):
                await server.run(reading, writing, server.create_initialization_options())
        except* BrokenPipeError:
            pass  # the client has gone

    async def _lines(self) -> AsyncIterator[str]:
        """The SDK's own reader cannot be interrupted, so it would outlast Ctrl-C and SIGTERM."""
        while line := await in_thread(self._incoming.readline):
            yield line


def _server_for(desk: Desk) -> Server[Any]:
    async def list_tools(_: object, __: object) -> types.ListToolsResult:
        tools = [
            types.Tool(name=spec.name, description=spec.description, input_schema=spec.parameters)
            for spec in desk.specs
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        report = await _cancelled_once(asyncio.create_task(_run(desk, call.name, call.arguments)))
        result = types.CallToolResult(
            content=[types.TextContent(text=report.text)], is_error=report.is_error
        )
        if report.data:
            result.structured_content = report.data
        return result

    return Server(
        "kvist", version=version("kvist"), on_list_tools=list_tools, on_call_tool=call_tool
    )


async def _run(desk: Desk, tool: str, arguments: dict[str, Json] | None) -> Report:
    try:
        return await desk.call(tool, arguments or {})
    except KvistError as error:
        return Report(str(error), is_error=True)
    except SystemExit as error:  # one tool must not end the other calls
        return Report(f"the run was stopped by {describe(error)}", is_error=True)


async def _cancelled_once(run: asyncio.Task[Report]) -> Report:
    """anyio cancels at every `await`, which would deny a driver its moment to wind down."""
    try:
        return await asyncio.shield(run)
    except asyncio.CancelledError:
        run.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.wait([run])
        raise
