"""`monitor`, `worker` and `mcp`."""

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
    "--temporal",
    metavar="HOST:PORT",
    envvar="TEMPORAL_ADDRESS",
    required=True,
    help="Temporal's address.  [default: TEMPORAL_ADDRESS]",
)
@click.option("--queue", metavar="NAME", default="default", help="For a store with several apps.")
@click.option(
    "--concurrency",
    metavar="N",
    type=click.IntRange(1, 100_000),
    default=100,
    help="Sessions to drive at once.  [default: 100]",
)
@click.option(
    "--heartbeat",
    metavar="SECONDS",
    type=click.IntRange(1, 3600),
    default=10,
    help="After this long a silence, another worker takes over.  [default: 10]",
)
@click.option(
    "--grace",
    metavar="SECONDS",
    type=click.IntRange(0, 86400),
    default=25,
    help="How long running tools get after SIGTERM.  [default: 25]",
)
@shared_options
def worker(
    invocation: Invocation, temporal: str, queue: str, concurrency: int, heartbeat: int, grace: int
) -> Exit:
    """Run detached sessions, as one of a fleet. It needs a Postgres store.

    Temporal's own variables set the rest: TEMPORAL_NAMESPACE, TEMPORAL_API_KEY, TEMPORAL_TLS, and
    TEMPORAL_TLS_SERVER_CA_CERT_PATH, _CLIENT_CERT_PATH and _CLIENT_KEY_PATH.
    """
    import asyncio

    from kvist.cli import fleet
    from kvist.cli.workspace import Opener
    from kvist.engine.detaching import checked_queue
    from kvist.stores.schedule import schedule_of

    if invocation.app is None:
        raise KvistError("kvist worker needs --app, such as --app shop.py or --app builtin")
    terminal, opener = invocation.terminal, Opener(invocation, create=False)
    app = opener.hosted()
    schedule_of(app.store)
    fleet.require_temporal("kvist worker")
    from kvist.cluster.worker import Settings, Worker

    def announce() -> None:
        terminal.note(f"Working on the queue {queue} of {opener.stored.name}, with {app.name}.")
        terminal.data({"queue": queue})

    def warn(text: str) -> None:
        terminal.note(("warning: ", "warning"), text)

    settings = Settings(temporal, checked_queue(queue), concurrency, heartbeat, grace)
    running = Worker(app.store, app.open, settings, warn)
    asyncio.run(running.run(announce, lambda: terminal.note("Handing the sessions over.")))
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


COMMANDS = [monitor, worker, mcp]
