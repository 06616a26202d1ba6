"""`run` and `chat`."""

from typing import Any

import click

from kvist.cli import options
from kvist.cli.exits import BrokenRunError, Exit, show_error
from kvist.cli.options import Invocation, shared_options
from kvist.errors import KvistError, StoreError
from kvist.values import to_json

_EXIT_WORDS = ("exit", "quit")
_ONLY_FOR_PROGRAMS = "it only skips `Run it?`, which is not asked here, and approves no tool"


@click.command()
@click.argument("request", required=False)
@click.option("--agent", metavar="NAME", help="Send REQUEST to this agent, and compile nothing.")
@click.option(
    "--task",
    "tasks",
    metavar="NAME[:AGENT]",
    multiple=True,
    help="Run this task in place of a REQUEST. Repeat it to start several together.",
)
@click.option(
    "--file",
    "files",
    metavar="[NAME=]PATH",
    multiple=True,
    help="Send this file with an agent's prompt. For a program or a task, put it in NAME.",
)
@click.option("--step", is_flag=True, help="Stop before each effect, show it, and take commands.")
@options.session_id
@options.memory
@options.metadata
@options.variables
@options.yes
@options.preview
@options.no_input
@options.detaching
@shared_options
@options.limits
def run(
    invocation: Invocation,
    request: str | None,
    agent: str | None,
    tasks: tuple[str, ...],
    files: tuple[str, ...],
    step: bool,
    id: str | None,
    memory: str | None,
    metadata: dict[str, Any],
    variables: dict[str, Any],
    yes: bool,
    preview: bool | None,
    no_input: bool,
    detach: bool,
    queue: str | None,
    temporal: str | None,
    limits: options.Limits,
) -> Exit:
    """Compile a request, show the program, and run it.

    REQUEST is plain language, line syntax that starts with a sign (? ! @ : =), a .kv file of line
    syntax, a .py script, a .md or .txt file of plain language, or the name of one of the app's
    programs or of a saved one.
    """
    from kvist.cli.attaching import files_in
    from kvist.cli.programs import Source, refuse_unknown_name, source_of
    from kvist.cli.turns import TurnRunner, chosen_queue
    from kvist.cli.workspace import WorkspaceFactory

    if (request is None) != bool(tasks):
        raise KvistError("give either a request or --task; `kvist run --help` says more")
    attached, named = files_in(files, for_prompt=agent is not None and not tasks)
    workspace = WorkspaceFactory(invocation, create=True).open(
        id, request if agent is None else None
    )
    workspace.session._handle.files.offer_all_in(named)
    variables = variables | to_json(named)
    queue = chosen_queue(workspace, detach, queue, temporal)
    workspace.describe(metadata)
    if memory is not None:
        workspace.session._confine(memory)
    if id is None and memory is None and not metadata:
        invocation.cleanup.callback(workspace.drop_if_unused)
    if queue:
        invocation.ignores("a fleet's workers never ask here", no_input=no_input)
    if step or tasks or preview or agent is not None:
        invocation.ignores(_ONLY_FOR_PROGRAMS, yes=yes)
    if tasks and all(task.partition(":")[2] for task in tasks):
        invocation.ignores("each --task names its own agent", agent=agent)
    terminal = invocation.terminal
    is_program = request is not None and agent is None
    source = source_of(request or "", workspace, invocation.folder) if is_program else None
    is_words = source.plain if source else request is not None
    follows_up = is_words and terminal.has_person and not terminal.json
    runner = TurnRunner(
        workspace, limits, no_input=no_input, debug=step, queue=queue, follows_up=follows_up
    )
    if request is None:
        return runner.tasks(tasks, agent, variables, bool(preview))
    if not (source and source.saved):
        workspace.session.scope.update(variables)
    if source:
        refuse_unknown_name(source, workspace, is_expected=bool(preview))
        if preview is None:
            preview = source.plain and terminal.has_person and not (yes or step or queue)
        status = runner.run(
            source, confirm=not (yes or step), preview=preview, parameters=variables
        )
    else:
        status = runner.call(
            agent or "", workspace.session._handle.files.attach(request, attached), bool(preview)
        )
    while follows_up and (reason := runner.refusal):
        try:
            if agent is None:
                status = runner.run(Source(reason, plain=True), confirm=False, preview=True)
            else:
                status = runner.call(agent, reason, preview=True)
        except KvistError as error:  # the plan was refused, whatever became of the reason
            show_error(terminal, error)
            return Exit.FAILED
    return status


@click.command()
@click.option("--agent", metavar="NAME", help="Talk to this agent, and compile nothing.")
@options.session_id
@options.memory
@options.metadata
@options.variables
@options.yes
@options.preview
@shared_options
@options.limits
def chat(
    invocation: Invocation,
    agent: str | None,
    id: str | None,
    memory: str | None,
    metadata: dict[str, Any],
    variables: dict[str, Any],
    yes: bool,
    preview: bool | None,
    limits: options.Limits,
) -> Exit:
    """Run turn after turn on one scope.

    Each line is a request, as for `kvist run`. End with Ctrl-D or `exit`.
    """
    from kvist.cli.programs import Source, source_of
    from kvist.cli.turns import TurnRunner
    from kvist.cli.workspace import WorkspaceFactory

    workspace = WorkspaceFactory(invocation, create=True).open(id)
    workspace.describe(metadata)
    if memory is not None:
        workspace.session._confine(memory)
    if id is None and memory is None and not metadata:
        invocation.cleanup.callback(workspace.drop_if_unused)
    terminal, session = workspace.terminal, workspace.session
    if workspace.queue:
        raise KvistError(f"session {id!r} is run by a fleet: add turns to it with `kvist run`")
    if preview or agent is not None:
        invocation.ignores(_ONLY_FOR_PROGRAMS, yes=yes)
    if agent is not None:
        workspace.catalog.setup_of(workspace.state, agent)
    session.scope.update(variables)
    runner = TurnRunner(workspace, limits, brief=True, follows_up=True)

    def take_turn(line: str, is_reason: bool) -> Exit:
        if agent is not None:
            return runner.call(agent, line, bool(preview) or is_reason)
        source = Source(line, True) if is_reason else source_of(line, workspace, invocation.folder)
        unseen = source.plain or bool(source.name)  # line syntax that was just typed has been read
        by_default = preview is None and source.plain and terminal.has_person and not yes
        names = source.saved.parameters if source.saved else {}
        return runner.run(
            source,
            show=unseen,
            confirm=unseen and not yes,
            preview=bool(preview) or by_default or is_reason,
            parameters={name: variables[name] for name in names if name in variables},
        )

    terminal.note((f"Session {session.id}. End with Ctrl-D or exit.", "dim"))
    status = runner.resume() if workspace.state.open_turn else Exit.DONE
    while status != Exit.WAITING:
        reason, runner.refusal = runner.refusal, ""
        try:
            line = reason or terminal.read_line("> ")
        except EOFError:
            return Exit.DONE
        except KeyboardInterrupt as stop:
            again = {"id": session.id} | ({"agent": agent} if agent else {})
            if workspace.state.turns:
                stop.add_note(f"To carry on:\n  {workspace.stored.command('chat', **again)}")
            raise
        if line.strip().lower() in _EXIT_WORDS:
            return Exit.DONE
        try:
            status = take_turn(line, bool(reason)) if line.strip() else status
        except (BrokenRunError, StoreError):
            raise
        except KvistError as error:
            show_error(terminal, error)
    return status
