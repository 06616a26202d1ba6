"""`--detach`: which fleet a session goes to, and handing it over."""

import importlib.util

from kvist.cli.exits import Exit
from kvist.cli.workspace import Workspace
from kvist.core.budget import Budget
from kvist.errors import KvistError, missing_extra
from kvist.sessions.detaching import DEFAULT_QUEUE, checked_queue
from kvist.stores.schedule import schedule_of
from kvist.threads import run_blocking


def chosen_queue(
    workspace: Workspace, detach: bool, queue: str | None, temporal: str | None
) -> str | None:
    """None to run here. A fleet's session stays with it, also without `--detach`."""
    if not detach and queue is None and temporal is None:
        return workspace.queue
    schedule = schedule_of(workspace.stored.store)
    if not detach and not workspace.queue:
        raise KvistError("--queue and --temporal go with --detach")
    queue = checked_queue(queue) if queue is not None else workspace.queue or DEFAULT_QUEUE
    if temporal is not None:
        require_temporal("--temporal")
        from kvist.fleet.connection import has_workers

        if not run_blocking(has_workers(temporal, schedule, queue)):
            warning = f"the queue {queue} has no worker; the session waits until one starts"
            workspace.terminal.warn(warning)
    return queue


def hand_over(workspace: Workspace, queue: str, budget: Budget | None = None) -> Exit:
    terminal, session = workspace.terminal, workspace.session
    session.detach(queue, budget=budget)
    terminal.note(f"Handed to the queue {queue}. To see it:\n  {workspace.command('log')}")
    if not terminal.json:
        terminal.out(session.id)
    terminal.data({"session": session.id, "status": "queued", "queue": queue})
    return Exit.DONE


def require_temporal(purpose: str) -> None:
    if not importlib.util.find_spec("temporalio"):
        raise missing_extra("temporal", purpose)
