"""`monitor` and `mcp`."""

import importlib.util

import click

from kvist.cli.exits import Exit
from kvist.cli.invocation import Invocation, shared_options
from kvist.errors import KvistError, missing_extra


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8765, help="0 picks one.  [default: 8765]"
)
@click.option(
    "--host",
    metavar="ADDRESS",
    default="127.0.0.1",
    help="Beyond loopback, reading needs the token too.  [default: 127.0.0.1]",
)
@click.option(
    "--allow-host",
    "hosts",
    metavar="NAME",
    multiple=True,
    help="Also answer to this name, as behind a proxy. Reading then needs the token too.",
)
@click.option(
    "--allow-origin",
    "origins",
    metavar="URL",
    multiple=True,
    help="Let the pages of this origin call the routes, with the token.",
)
@shared_options
def monitor(
    invocation: Invocation, port: int, host: str, hosts: tuple[str, ...], origins: tuple[str, ...]
) -> Exit:
    """Watch, answer, step and fork sessions in the browser.

    It runs only the app given with --app, or else the built-in one. Changes need the token in the
    link that it prints; KVIST_MONITOR_TOKEN sets one that lasts.
    """
    if not all(map(importlib.util.find_spec, ["starlette", "uvicorn"])):
        raise missing_extra("monitor", "kvist monitor")
    from kvist.cli.workspace import Opener
    from kvist.monitor.backend import Backend
    from kvist.monitor.guard import Access
    from kvist.monitor.server import address_of, bound_socket, serve

    terminal, opener = invocation.terminal, Opener(invocation, create=True)
    listener = invocation.cleanup.enter_context(bound_socket(host, port))
    access = Access.at(host, listener, hosts, origins)
    backend, url = Backend(opener.hosted(), opener.stored.name), address_of(listener)

    def announce() -> None:
        terminal.note(f"Watching {opener.stored.name}, with the app {backend.app.name}. Open:")
        if not terminal.json:
            terminal.out(f"{url}/#token={access.token}")
        if access.private:
            terminal.note(("Reading needs the token too. The connection is not encrypted.", "dim"))
        terminal.data({"url": url, "token": access.token})

    serve(backend, access, listener, announce)
    return Exit.DONE


@click.command()
@click.option(
    "--allow-approval",
    is_flag=True,
    help="Let the calling model approve calls and settle those in doubt, with no person involved.",
)
@shared_options
def mcp(invocation: Invocation, allow_approval: bool) -> Exit:
    """Serve an app's agents, tasks and programs as MCP tools, on standard input and output.

    Each call runs in a session of its own, which the other commands can read and answer.
    """
    if invocation.app is None:
        raise KvistError("kvist mcp needs --app, such as --app shop.py or --app builtin")
    if not importlib.util.find_spec("mcp"):
        raise missing_extra("mcp", "kvist mcp")
    from kvist.cli.mcp.desk import Desk
    from kvist.cli.mcp.wire import Wire
    from kvist.cli.workspace import Opener

    wire = Wire()  # first, since an app may print as it loads
    desk = Desk(Opener(invocation, create=True).open(None), allow_approval=allow_approval)
    names = ", ".join(desk.offers)
    invocation.terminal.note((f"Serving {names}. Sessions go to {desk.store_name}.", "dim"))
    wire.serve(desk)
    return Exit.DONE


COMMANDS = [monitor, mcp]
