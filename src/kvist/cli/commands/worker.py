"""`kvist worker`, which starts a worker from `kvist.fleet`."""

import click

from kvist.cli.exits import Exit
from kvist.cli.options import Invocation, shared_options
from kvist.errors import KvistError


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

    from kvist.cli.turns import require_temporal
    from kvist.cli.workspace import WorkspaceFactory
    from kvist.sessions.detaching import checked_queue
    from kvist.stores.schedule import schedule_of

    if invocation.app is None:
        raise KvistError("kvist worker needs --app, such as --app shop.py or --app builtin")
    require_temporal("kvist worker")
    terminal, factory = invocation.terminal, WorkspaceFactory(invocation, create=False)
    app = factory.hosted()
    schedule_of(app.store)
    from kvist.fleet.worker import Settings, Worker

    def announce() -> None:
        terminal.note(f"Working on the queue {queue} of {factory.stored.name}, with {app.name}.")
        terminal.data({"queue": queue})

    settings = Settings(temporal, checked_queue(queue), concurrency, heartbeat, grace)
    running = Worker(app.store, app.open, settings, terminal.warn)
    asyncio.run(running.run(announce, lambda: terminal.note("Handing the sessions over.")))
    return Exit.DONE
