"""`mcp`."""

import importlib.util

import click

from kvist.cli.exits import Exit
from kvist.cli.invocation import Invocation, shared_options
from kvist.errors import KvistError, missing_extra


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


COMMANDS = [mcp]
