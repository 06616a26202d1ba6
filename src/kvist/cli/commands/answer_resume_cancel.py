"""`answer`, `resume` and `cancel`, and `plan`, which shows what an answer would approve."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from kvist.cli import options
from kvist.cli.exits import BrokenRunError, Exit
from kvist.cli.options import Invocation, shared_options
from kvist.cli.stores import only_for_its_store
from kvist.core.questions import prompt_of
from kvist.errors import KvistError, SessionBusyError

if TYPE_CHECKING:
    from kvist.cli.workspace import Workspace


@click.command()
@click.argument("id")
@click.argument("text")
@click.option(
    "--question", metavar="Q", help="Which question. It makes the command safe to repeat."
)
@click.option(
    "--strike",
    metavar="NUMBERS",
    multiple=True,
    help="With yes: leave these changes out of the plan, as in 2,5-7.",
)
@click.option(
    "--edit",
    metavar="[N.]NAME=VALUE",
    multiple=True,
    help="With yes: give an argument of the call, or of the plan's change N, a new value.",
)
@click.option("--by", metavar="NAME", help="Who answers, for the log.  [default: your login name]")
@click.option("--no-resume", is_flag=True, help="Only record the answer.")
@options.no_input
@shared_options
def answer(
    invocation: Invocation,
    id: str,
    text: str,
    question: str | None,
    strike: tuple[str, ...],
    edit: tuple[str, ...],
    by: str | None,
    no_resume: bool,
    no_input: bool,
) -> Exit:
    """Answer a session's question, and carry on."""
    from kvist.app.io import login_name
    from kvist.app.redaction import NeedsRedactorError
    from kvist.cli.reporting import emit
    from kvist.cli.turns import NeedsAppError, TurnRunner
    from kvist.cli.workspace import WorkspaceFactory

    factory = WorkspaceFactory(invocation, create=False)
    bare = factory.open_without_app(id)
    question = _only_question(bare) if question is None else question
    amendments = _amendments(bare, question, strike, edit)
    loaded = factory.open(id) if edit else None  # an edit is checked against the tool
    if loaded and not loaded.has_app:
        raise KvistError(
            f"an edit is checked against the tool: give --app, as {id!r} remembers none"
        )
    amendments["by"] = login_name() if by is None else by
    try:
        (loaded or bare).session.answer(question, text, **amendments)
    except NeedsRedactorError:
        loaded = loaded or factory.open(id)
        loaded.session.answer(question, text, **amendments)

    uses_app = bool(edit or bare.state.turns[-1].start.redacted)

    def recorded(sequel: str, status: Exit) -> Exit:
        _runs_nothing(replace(invocation, app=None) if uses_app else invocation, no_input)
        invocation.terminal.note(f"The answer is recorded{sequel}")
        emit(bare, bare.last_result)
        return status

    if bare.queue:
        return recorded(". The fleet carries on with it.", Exit.DONE)
    elsewhere = ". Another process is running the session, and carries on with it."
    if factory.stored.record(id).driven:
        return recorded(elsewhere, Exit.DONE if no_resume else Exit.WAITING)
    if no_resume and not bare.state.open_turn:
        return recorded(", and the turn has ended.", Exit.DONE)
    if no_resume:
        return recorded(f". To carry on:\n  {bare.command('resume')}", Exit.DONE)
    try:
        return TurnRunner(loaded or factory.open(id), {}, no_input=no_input).resume()
    except SessionBusyError:
        return recorded(elsewhere, Exit.WAITING)
    except NeedsAppError as error:
        return recorded(f", but {error}", Exit.WAITING)
    except KvistError as error:
        if not isinstance(error, BrokenRunError):
            error.add_note(f"The answer is recorded. To carry on:\n  {bare.command('resume')}")
        raise


@click.command()
@click.argument("id")
@shared_options
def plan(invocation: Invocation, id: str) -> Exit:
    """Show the plan that a session waits at, or what became of its last one."""
    from kvist.cli import plans
    from kvist.cli.reporting import answer_command
    from kvist.cli.workspace import WorkspaceFactory
    from kvist.core import changes
    from kvist.values import to_json

    workspace = WorkspaceFactory(only_for_its_store(invocation), create=False).open_without_app(id)
    terminal, state = invocation.terminal, workspace.state
    question = next((one for one in workspace.session.questions if one.kind == "plan"), None)
    earlier = (turn.changes for turn in reversed(state.turns) if turn.changes)
    if not (found := workspace.changes or next(earlier, [])):
        raise KvistError(f"session {id!r} has had no plan: it is {state.status}")
    terminal.data(to_json({"session": id, "question": question, "changes": found}))
    if question:
        lines = [*changes.outcome(list(filter(plans.is_begun, found)))]
        lines += changes.plan(question.changes, question.dropped, question.partial)
    else:
        lines = [*changes.outcome(found)]
    last = plans.heading_of(question) if question else changes.tally(found)
    terminal.plain(*plans.styled(lines, terminal.out_width), last)
    if question:
        terminal.note("  ", (answer_command(workspace, question), "bold"))
    return Exit.DONE


@click.command()
@click.argument("id")
@options.no_input
@options.detaching
@shared_options
@options.limits
def resume(
    invocation: Invocation,
    id: str,
    no_input: bool,
    detach: bool,
    queue: str | None,
    temporal: str | None,
    limits: options.Limits,
) -> Exit:
    """Carry on with a session's unfinished turn.

    A limit is for the whole turn, so it counts what is already spent.
    """
    from kvist.cli.turns import TurnRunner, chosen_queue
    from kvist.cli.workspace import WorkspaceFactory

    factory = WorkspaceFactory(invocation, create=False)
    bare = factory.open_without_app(id)
    queue = chosen_queue(bare, detach, queue, temporal)
    if not bare.state.open_turn:
        given = {f"max_{name}": True for name in limits}
        invocation.ignores("the session has no unfinished turn", **given)
    if queue:
        _runs_nothing(invocation, no_input)
        return TurnRunner(bare, limits, queue=queue).resume()
    return TurnRunner(factory.open(id), limits, no_input=no_input).resume()


@click.command()
@click.argument("id")
@shared_options
def cancel(invocation: Invocation, id: str) -> Exit:
    """End a session's unfinished turn.

    It works also while another process is running the session.
    """
    from kvist.cli import plans
    from kvist.cli.workspace import WorkspaceFactory

    workspace = WorkspaceFactory(only_for_its_store(invocation), create=False).open_without_app(id)
    was_open = bool(workspace.state.open_turn or workspace.state.queue)
    workspace.session.cancel()
    status = workspace.state.status
    note = f"Cancelled {id}." if was_open else f"Nothing to cancel: {id} is {status}."
    plans.show_progress(invocation.terminal, workspace.changes if was_open else [])
    invocation.terminal.note(note)
    invocation.terminal.data({"session": id, "status": status})
    return Exit.DONE


def _runs_nothing(invocation: Invocation, no_input: bool) -> None:
    """Without --store, --app has still said where the store is."""
    app = invocation.app if invocation.store is not None else None
    invocation.ignores("nothing runs here", app=app, model=invocation.model, no_input=no_input)


def _amendments(
    workspace: "Workspace", id: str, strike: tuple[str, ...], edit: tuple[str, ...]
) -> dict[str, Any]:
    """Read `--strike` and `--edit` as options of `Session.answer`."""
    from kvist.cli.approving import Amendments

    state = workspace.state
    if not (strike or edit) or id in state.answers:  # the answer is refused, with the first shown
        return {}
    if id not in state.asked:
        raise KvistError(f"there is no open approval or plan {id!r}")
    amendments = Amendments(state.question(id))
    for numbers in strike:
        amendments.strike(numbers)
    for text in edit:
        amendments.edit(text)
    return amendments.options


def _only_question(workspace: "Workspace") -> str:
    from kvist.core.doubts import cut_off_calls, question_about
    from kvist.core.state import question_in

    id, questions = workspace.session.id, workspace.session.questions
    if not questions and not workspace.stored.record(id).driven:
        calls = cut_off_calls(workspace.state).values()
        questions = [question_in(question_about(call, "it was cut off"), None) for call in calls]
    if not questions:
        raise KvistError(f"session {id!r} has no open question: it is {workspace.state.status}")
    if len(questions) > 1:
        listed = "".join(f"\n  {question.id}  {prompt_of(question)}" for question in questions)
        raise KvistError(f"several questions are open, so name one with --question:{listed}")
    return questions[0].id
