"""The branches that a session has started, for the tree. Start at `own_branches`."""

from dataclasses import dataclass

from kvist.core import entries as e
from kvist.core.directives import Job
from kvist.core.state import Root
from kvist.engine.journal import Journal
from kvist.monitor.diagrams.labels import label
from kvist.monitor.diagrams.marks import Mark, take_marked
from kvist.monitor.log_cache import CachedLog

_BRANCH_MARKERS = (b'"of":"', b'"branches":[{')
_TELLING = e.TurnStart | e.AgentCall | e.TaskResult | e.TurnEnd


@dataclass
class Branch:
    """A branch that entry `seq` started from entry `at`, which may lie in the branch `within`."""

    seq: int
    stack: str
    prompt: str
    at: int
    within: "Branch | None"
    status: str | None = None  # None means the same as its session's
    output: str = ""
    last: int = 0


def own_branches(log: CachedLog, inherited: int, length: int) -> list[Branch]:
    """Return the branches that the session started itself, without the inherited ones."""
    with log.note(_Search) as search:
        return [branch for branch in search.branches(inherited, length) if branch.seq > inherited]


class _Search:
    """Reads each entry once, and folds the log only if its raw bytes show a branch."""

    def __init__(self, log: CachedLog) -> None:
        self._log = log
        self._length = 0
        self._found: list[Branch] | None = None

    def branches(self, inherited: int, length: int) -> list[Branch]:
        if self._found is None:
            new = self._log.peek(max(self._length, inherited), length)
            if not any(sign in line for line in new for sign in _BRANCH_MARKERS):
                self._length = max(self._length, length)
                return []
        if self._found is None or length != self._length:
            with self._log.fold(_Branching) as branching:
                self._length, self._found = length, branching.branches(length)
        return self._found


class _Branching:
    """The entries that tell of branches: from one that starts a branch, to the end of its turn."""

    def __init__(self, log: CachedLog) -> None:
        self._log, self._journal = log, Journal(log.store, log.session)
        self._marked: list[tuple[e.AnyEntry, Mark]] = []
        self._roots: dict[int, dict[str, Root]] = {}
        self._stacks: list[str] = []
        self._has_branched = False  # in this turn

    def branches(self, length: int) -> list[Branch]:
        if length < self._journal.state.length:  # a later request has overtaken this one
            return _Branching(self._log).branches(length)
        for line in self._log.read(self._journal.state.length, length):
            self._take(*take_marked(self._journal, line))
        return _branches(self._marked, self._roots, self._stacks)

    def _take(self, entry: e.AnyEntry, mark: Mark) -> None:
        self._stacks.append(entry.stack)
        if self._has_branched or _starts_branch(entry):
            turn = self._journal.state.turns[-1]  # a new one, each time that a pass is undone
            self._roots[turn.start.seq] = turn.roots
            self._has_branched = not isinstance(entry, e.TurnEnd)
            if mark.back_to or isinstance(entry, _TELLING):
                self._marked.append((entry, mark))


def _starts_branch(entry: e.AnyEntry) -> bool:
    if isinstance(entry, e.TurnStart):
        return bool(entry.branches) or any(job.of for job in entry.jobs)
    return isinstance(entry, e.AgentCall) and bool(entry.job.of)


def _branches(
    marked: list[tuple[e.AnyEntry, Mark]], roots: dict[int, dict[str, Root]], stacks: list[str]
) -> list[Branch]:
    """`roots` is by turn, and `stacks` has the stack of each entry of the log."""
    found: list[Branch] = []
    on_stack: dict[str, Branch] = {}
    unfinished: dict[str, Branch] = {}

    def add(seq: int, stack: str, work: Job | e.ProgramBranch, root: Root | None = None) -> None:
        if isinstance(work, Job) and not work.of:
            return
        if isinstance(work, Job):
            prompt, of = work.prompt, work.of
        else:
            prompt, of = work.program, stacks[work.at - 1]
        found.append(branch := Branch(seq, stack, prompt, work.at, on_stack.get(of)))
        if "#" in stack:  # an agent's main stack is drawn as the session itself
            on_stack[stack] = branch
        if root and root.entry and isinstance(work, e.ProgramBranch):
            _end(branch, root.entry, root.outcome.value or "", root.outcome.error)
        else:
            unfinished[stack] = branch

    for entry, mark in marked:
        if mark.back_to:  # the next pass starts these branches anew
            found[:] = [branch for branch in found if branch.seq <= mark.back_to]
        match entry:
            case e.TurnStart():
                works: list[Job | e.ProgramBranch] = [*entry.jobs, *entry.branches]
                for work, (stack, root) in zip(works, roots[entry.seq].items(), strict=False):
                    add(entry.seq, stack, work, root)
            case e.AgentCall():
                add(entry.seq, f"{entry.job.agent}#{entry.seq}", entry.job)
            case e.TaskResult(then=None) if entry.stack in unfinished:
                if not mark.tentative:
                    _end(unfinished.pop(entry.stack), entry.seq, entry.value, entry.error)
            case e.TurnEnd():
                for branch in unfinished.values():
                    branch.status = entry.status
                unfinished.clear()
    return found


def _end(branch: Branch, seq: int, value: object, error: str | None) -> None:
    branch.status = "done" if error is None else "failed"
    branch.last, branch.output = seq, label(value if error is None else error)
