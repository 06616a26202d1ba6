"""`kvist monitor`, which starts the web server in `kvist.monitor`."""

import importlib.util

import click

from kvist.cli.exits import Exit
from kvist.cli.options import Invocation, shared_options
from kvist.errors import missing_extra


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
    from kvist.cli.workspace import WorkspaceFactory
    from kvist.monitor.backend import Backend
    from kvist.monitor.security import AccessPolicy
    from kvist.monitor.server import address_of, bound_socket, serve

    terminal, factory = invocation.terminal, WorkspaceFactory(invocation, create=True)
    listener = invocation.cleanup.enter_context(bound_socket(host, port))
    access = AccessPolicy.at(host, listener, hosts, origins)
    backend, url = Backend(factory.hosted(), factory.stored.name), address_of(listener)

    def announce() -> None:
        terminal.note(f"Watching {factory.stored.name}, with the app {backend.app.name}. Open:")
        terminal.plain(f"{url}/#token={access.token}")
        if access.private:
            terminal.note(("Reading needs the token too. The connection is not encrypted.", "dim"))
        terminal.data({"url": url, "token": access.token})

    serve(backend, access, listener, announce)
    return Exit.DONE
