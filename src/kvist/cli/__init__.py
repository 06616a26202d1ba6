"""The `kvist` command."""

from collections.abc import Sequence

import click

from kvist.cli.commands import (
    checking,
    compiling,
    monitoring,
    moving,
    reading,
    remembering,
    running,
    serving_mcp,
    starting,
    steering,
    travelling,
    working,
)
from kvist.cli.exits import Exit
from kvist.text import printable, without_passwords


@click.group(
    commands=[
        *starting.COMMANDS,
        *running.COMMANDS,
        *compiling.COMMANDS,
        *checking.COMMANDS,
        *reading.COMMANDS,
        *steering.COMMANDS,
        *travelling.COMMANDS,
        *moving.COMMANDS,
        *remembering.COMMANDS,
        *monitoring.COMMANDS,
        *working.COMMANDS,
        *serving_mcp.COMMANDS,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit status: 0 done, 1 failed, 2 bad input, 3 waiting, paused or at a limit.",
)
@click.version_option(package_name="kvist", message="kvist %(version)s")
def kvist() -> None:
    """Turn plain language into a small program, and run it on a history that lasts.

    \b
      kvist run "Ask me for a file, and have the assistant summarise it"
      kvist run ": Hello, {name}" --set name=world
    """


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return int(kvist.main(arguments, "kvist", standalone_mode=False))
    except click.Abort:
        return Exit.INTERRUPTED
    except click.ClickException as error:
        error.message = printable(without_passwords(error.message))  # type: ignore[misc]
        error.show()
        if isinstance(error, click.NoSuchOption) and not error.option_name.startswith("--"):
            click.echo("Text that starts with a dash goes last, after --.", err=True)
        return Exit.BAD_INPUT
