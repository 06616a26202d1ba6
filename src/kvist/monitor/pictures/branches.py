"""The branches in a session's log: where each left from, and how it ended."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import cast

from kvist.core import entries as e
from kvist.core.directives import Job
from kvist.core.state import Root
from kvist.engine.journal import Journal
from kvist.monitor.pictures.gists import gist
from kvist.stores.protocol import SessionRecord, Store

_KEPT_SESSIONS = 2000  # more than the largest tree shows
_BRANCH_SIGNS = (b'"of":"', b'"branches":[{')


@dataclass
class Branch:
    """It was made by entry `seq`, from entry `at`, which may belong to the branch `within`."""

    seq: int
    stack: str
    prompt: str
    at: int
    within: "Branch | None"
    status: str | None = None  # None while it stands as its session does
    output: str = ""
    last: int = 0


def own_branches(store: Store, record: SessionRecord) -> list[Branch]:
    """Without those that it has inherited."""
    version = record.created, record.inherited, record.length
    return _own_branches(cast(Hashable, store), record.id, *version)


@lru_cache(maxsize=_KEPT_SESSIONS)
def _own_branches(
    store: Store, session: str, created: float, inherited: int, length: int
) -> list[Branch]:
    """`created` tells apart sessions that have had one id. Only a log with branches is folded."""
    own = store.read(session, inherited, length)
    if not any(sign in line for line in own for sign in _BRANCH_SIGNS):
        return []
    return [branch for branch in _branches(store, session, length) if branch.seq > inherited]


def _branches(store: Store, session: str, length: int) -> list[Branch]:
    journal = Journal(store, session)
    log = journal.catch_up(length)
    roots = {turn.start.seq: turn.roots for turn in journal.state.turns}
    found: list[Branch] = []
    on_stack: dict[str, Branch] = {}
    unfinished: dict[str, Branch] = {}

    def add(seq: int, stack: str, work: Job | e.ProgramBranch, root: Root | None = None) -> None:
        if isinstance(work, Job) and not work.of:
            return
        if isinstance(work, Job):
            prompt, of = work.prompt, work.of
        else:
            prompt, of = work.program, log[work.at - 1].stack
        found.append(branch := Branch(seq, stack, gist(prompt), work.at, on_stack.get(of)))
        if "#" in stack:  # a main stack goes on as the session itself
            on_stack[stack] = branch
        if root and root.entry and isinstance(work, e.ProgramBranch):
            _end(branch, root.entry, root.outcome.value or "", root.outcome.error)
        else:
            unfinished[stack] = branch

    for entry in log:
        match entry:
            case e.TurnStart():
                works: list[Job | e.ProgramBranch] = [*entry.jobs, *entry.branches]
                for work, (stack, root) in zip(works, roots[entry.seq].items(), strict=False):
                    add(entry.seq, stack, work, root)
            case e.AgentCall():
                add(entry.seq, f"{entry.job.agent}#{entry.seq}", entry.job)
            case e.TaskResult(then=None) if entry.stack in unfinished:
                _end(unfinished.pop(entry.stack), entry.seq, entry.value, entry.error)
            case e.TurnEnd():
                for branch in unfinished.values():
                    branch.status = entry.status
                unfinished.clear()
    return found


def _end(branch: Branch, seq: int, value: object, error: str | None) -> None:
    branch.status = "done" if error is None else "failed"
    branch.last, branch.output = seq, gist(value if error is None else error)
