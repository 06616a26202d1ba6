"""The tree diagram: a session with its ancestors, forks and branches. Start at `tree_of`.

Each session and each branch is a line, which splits from another line just after some entry. The
tree shows a line as the points where other lines split from it, in order, and then a leaf.

A family can be deeper than Python's recursion limit, so nothing here recurses.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple, cast

from kvist.core import entries as e
from kvist.core.directives import Job
from kvist.core.state import Root
from kvist.engine.journal import Journal, read_log
from kvist.errors import StoreError
from kvist.history.overview import replaced_in
from kvist.monitor.diagrams.choices import (
    Step,
    choice_labels,
    choice_of,
    distinct_labels,
    is_choice,
    later_differences,
)
from kvist.monitor.diagrams.labels import entry_label, label
from kvist.monitor.diagrams.marks import UNMARKED, Mark, marks_of
from kvist.stores.protocol import SessionRecord, Store

_CACHED_SESSIONS = 2000  # more than the largest tree shows
_BRANCH_MARKERS = (b'"of":"', b'"branches":[{')
MAX_SESSIONS = 1000
_FIRST_PAGE = 24  # entries; a search reads twice as many each time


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


def own_branches(store: Store, record: SessionRecord) -> list[Branch]:
    """Return the branches that the session started itself, without the inherited ones."""
    version = record.created, record.inherited, record.length
    return _own_branches(cast(Hashable, store), record.id, *version)


@lru_cache(maxsize=_CACHED_SESSIONS)
def _own_branches(
    store: Store, session: str, created: float, inherited: int, length: int
) -> list[Branch]:
    """Fold the log only if its raw bytes show a branch.

    `created` is part of the cache key, because a new session can reuse a removed one's id.
    """
    own = store.read(session, inherited, length)
    if not any(sign in line for line in own for sign in _BRANCH_MARKERS):
        return []
    return [branch for branch in _branches(store, session, length) if branch.seq > inherited]


def _branches(store: Store, session: str, length: int) -> list[Branch]:
    journal = Journal(store, session)
    log = journal.take(journal.unread(length))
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
        found.append(branch := Branch(seq, stack, prompt, work.at, on_stack.get(of)))
        if "#" in stack:  # an agent's main stack is drawn as the session itself
            on_stack[stack] = branch
        if root and root.entry and isinstance(work, e.ProgramBranch):
            _end(branch, root.entry, root.outcome.value or "", root.outcome.error)
        else:
            unfinished[stack] = branch

    marks = marks_of(store, session, length)
    for entry in log:
        mark = marks.get(entry.seq, UNMARKED)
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


@dataclass
class Edge:
    """The choice that a path made, and the entry that records it."""

    kind: Literal["original", "fork", "branch"]
    text: str
    session: str
    seq: int | None = None


@dataclass
class Node:
    """A point where paths split, or the end of a path. `parent` is an index into `Tree.nodes`."""

    kind: Literal["question", "tool", "model", "agent", "entry", "session", "branch"]
    text: str
    session: str
    seq: int
    stack: str = ""
    status: str | None = None
    parent: int | None = None
    edge: Edge | None = None
    current: bool = False
    forked_at: int | None = None


@dataclass
class Tree:
    """`nodes` are in depth-first order. `orphaned` means that the root's parent was removed."""

    nodes: list[Node]
    orphaned: bool
    omitted: int


class _Line(NamedTuple):
    """A session, or the branch on `stack` that its entry `seq` made."""

    session: str
    seq: int = 0
    stack: str = ""


@dataclass
class _Split:
    """The forks and the branches that leave a line at one entry."""

    forks: list[str] = field(default_factory=list)
    branches: list[_Line] = field(default_factory=list)


def tree_of(
    store: Store, current: SessionRecord, status_of: Callable[[SessionRecord], str]
) -> Tree:
    records = {record.id: record for record in store.sessions()} | {current.id: current}
    root, family = _family(records, current)
    kept = {record.id: record for record in family[:MAX_SESSIONS]}
    statuses = {id: status_of(record) for id, record in kept.items()}
    nodes = _TreeBuilder(store, kept, statuses).build()
    own = (
        n for n, node in enumerate(nodes) if (node.kind, node.session) == ("session", current.id)
    )
    index = next(own, None)
    while index is not None:
        nodes[index].current, index = True, nodes[index].parent
    return Tree(nodes, root.inherited > 0, len(family) - len(kept))


def _family(
    records: dict[str, SessionRecord], current: SessionRecord
) -> tuple[SessionRecord, list[SessionRecord]]:
    """Return the oldest ancestor and the whole family, with every parent before its forks."""
    ancestors = {current.id: current}
    root = current
    while root.parent in records and root.parent not in ancestors:
        root = records[root.parent]
        ancestors[root.id] = root
    forks = defaultdict(list)
    for record in records.values():
        if record.id not in ancestors:
            forks[record.parent].append(record)
    family = list(reversed(ancestors.values()))
    for record in family:  # it grows as it is walked
        family.extend(forks[record.id])
    return root, family


class _TreeBuilder:
    def __init__(
        self, store: Store, family: dict[str, SessionRecord], statuses: dict[str, str]
    ) -> None:
        self.store, self.family, self.statuses = store, family, statuses
        self.root = next(iter(family))
        self.splits: dict[_Line, dict[int, _Split]] = defaultdict(lambda: defaultdict(_Split))
        self.branches: dict[_Line, Branch] = {}
        self._searched: dict[str, tuple[int, e.AnyEntry | None]] = {}
        for record in sorted(family.values(), key=lambda record: record.created):
            if record.parent and record.id != self.root:
                origin = _Line(self._writer(record.parent, record.inherited))
                self.splits[origin][record.inherited].forks.append(record.id)
            self._add_branches(record)

    def build(self) -> list[Node]:
        nodes: list[Node] = []
        # Each is a line, the entry after which it goes on, and the node and edge that lead there.
        todo: list[tuple[_Line, int, int | None, Edge | None]]
        todo = [(_Line(self.root), -1, None, None)]
        while todo:
            line, after, parent, edge = todo.pop()
            at = min((seq for seq in self.splits[line] if seq > after), default=None)
            if at is None:
                node = self._leaf(line)
            else:
                node, onward, others = self._decision(line, at)
                todo += [(other, -1, len(nodes), way) for other, way in reversed(others)]
                todo.append((line, at, len(nodes), onward))
            node.parent, node.edge = parent, edge
            nodes.append(node)
        return nodes

    def _add_branches(self, record: SessionRecord) -> None:
        try:
            branches = own_branches(self.store, record)
        except StoreError:  # one damaged session must not hide its family
            return
        for branch in branches:
            line = _Line(record.id, branch.seq, branch.stack)
            if within := branch.within:
                origin = _Line(self._writer(record.id, within.seq), within.seq, within.stack)
            else:
                origin = _Line(self._writer(record.id, branch.at))
            self.branches[line] = branch
            self.splits[origin][branch.at].branches.append(line)

    def _writer(self, session: str, seq: int) -> str:
        """Return the session that wrote this one's entry `seq`, or the root if that one is gone."""
        record = self.family[session]
        while record.parent and record.id != self.root and seq <= record.inherited:
            record = self.family[record.parent]
        return record.id

    def _decision(self, line: _Line, at: int) -> tuple[Node, Edge, list[tuple[_Line, Edge]]]:
        """Return a split's node, the edge that stays on `line`, and the lines that leave."""
        split = self.splits[line][at]
        sessions = [line.session, *split.forks] if split.forks else []
        choices = {id: choice for id in sessions if (choice := self._choice(id, at))}
        node = next(filter(None, (self._asked(*item) for item in choices.items())), None)
        if not node:
            before = "".join(map(entry_label, self._read(line.session, at - 1, at)))
            before = self._qualified(before, line.session, at)
            node = Node("entry", before, line.session, max(at, 1))
        steps = self._steps(choices, at)
        text, seq = steps.get(line.session, ("as it was", None))
        onward, others = Edge("original", text, line.session, seq), []
        for fork in split.forks:
            is_over = self.statuses[fork] == "done"
            text, seq = steps.get(
                fork, ("no new choice" if is_over else "nothing chosen yet", None)
            )
            others.append((_Line(fork), Edge("fork", text, fork, seq)))
        prompts = [self.branches[other].prompt for other in split.branches]
        firsts: dict[str, _Line] = {}
        for other, prompt, text in zip(
            split.branches, prompts, distinct_labels(prompts), strict=True
        ):
            if (first := firsts.setdefault(prompt, other)) != other:
                text = f"the same prompt as {first.stack}"
            others.append((other, Edge("branch", text, other.session, other.seq)))
        return node, onward, others

    def _steps(self, choices: dict[str, e.AnyEntry], at: int) -> dict[str, Step]:
        """Label each session's path. Whole logs are read only if first choices do not suffice."""
        labels = choice_labels(list(choices.values()))
        steps = {id: Step(text, choices[id].seq) for id, text in zip(choices, labels, strict=True)}
        in_step = len({_subject(choice) for choice in choices.values()}) == 1
        alike = defaultdict(list)
        for id, choice in choices.items():
            alike[choice_of(choice) if in_step else b""].append(id)
        for group in alike.values():
            if len(group) > 1:
                logs = {id: self._read(id, 0, self.family[id].length) for id in group}
                steps |= later_differences({id: log for id, log in logs.items() if log}, at, steps)
        uses = Counter(step.text for step in steps.values())
        return {
            id: Step(self._qualified(f"{id}: {text}" if uses[text] > 1 else text, id, seq), seq)
            for id, (text, seq) in steps.items()
        }

    def _mark(self, session: str, seq: int) -> Mark:
        return marks_of(self.store, session, seq).get(seq, UNMARKED)

    def _qualified(self, text: str, session: str, seq: int | None) -> str:
        """`text` is about entry `seq`."""
        return f"(in a preview) {text}" if seq and self._mark(session, seq).tentative else text

    def _choice(self, session: str, at: int) -> e.AnyEntry | None:
        """Return the first entry after `at` that could have been different."""
        since, found = self._searched.get(session, (at + 1, None))
        if since > at or (found and found.seq <= at):
            found = next(filter(is_choice, self._after(session, at)), None)
            self._searched[session] = at, found
        return found

    def _asked(self, session: str, choice: e.AnyEntry) -> Node | None:
        """Return the question or the call that `choice` answers, if there is one."""
        match choice:
            case e.HumanResponse() | e.Edit():
                seq = int(choice.question.removeprefix("q"))
                text = "".join(map(entry_label, self._read(session, seq - 1, seq)))
                return Node("question", text, session, seq)
            case e.ToolResult():
                for entry in self._back_from(session, choice.seq - 1):
                    is_call = isinstance(entry, e.ToolCall | e.ToolResult)
                    if is_call and _slot(entry) == _slot(choice):
                        if isinstance(entry, e.ToolCall):
                            return Node("tool", entry_label(entry), session, entry.seq)
                        break
                return Node("tool", choice.tool, session, choice.seq)
            case e.OracleResponse() | e.OracleFailure():
                agent = self._mark(session, choice.seq).by
                text = f"The reply of {agent}" if agent else f"The reply on {choice.stack}"
                return Node("model", text, session, choice.seq)
            case e.AgentResult():
                return Node("agent", f"The answer of {choice.agent}", session, choice.seq)
        return None

    def _leaf(self, line: _Line) -> Node:
        status = self.statuses[line.session]
        if branch := self.branches.get(line):
            seq, status = branch.last or branch.seq, branch.status or status
            return Node("branch", branch.output, line.session, seq, line.stack, status)
        record = self.family[line.session]
        output = self._output(record.id, record.length)
        at = replaced_in(self.store, record) or record.inherited or None
        return Node("session", output, record.id, record.length, status=status, forked_at=at)

    def _output(self, session: str, length: int) -> str:
        """Return the session's last output. Its branches have their own leaves, so skip them."""
        aside = [line for line in self.branches if line.session == session and "#" in line.stack]
        stacks = {line.stack for line in aside}
        entries = self._back_from(session, length)
        return _last_output(
            entry
            for entry in entries
            if entry.stack not in stacks
            and not (isinstance(entry, e.TaskResult) and self._mark(session, entry.seq).tentative)
        )

    def _after(self, session: str, seq: int) -> Iterator[e.AnyEntry]:
        size = _FIRST_PAGE
        while page := self._read(session, seq, seq + size):
            yield from page
            seq, size = seq + size, size * 2

    def _back_from(self, session: str, seq: int) -> Iterator[e.AnyEntry]:
        size = _FIRST_PAGE
        while seq > 0 and (page := self._read(session, seq - size, seq)):
            yield from reversed(page)
            seq, size = seq - size, size * 2

    def _read(self, session: str, after: int, until: int) -> list[e.AnyEntry]:
        try:
            return read_log(self.store, session, max(after, 0), until)
        except StoreError:
            return []


def _slot(entry: e.AnyEntry) -> tuple[str, int | None]:
    return entry.stack, getattr(entry, "slot", None)


def _subject(choice: e.AnyEntry) -> Hashable:
    """What the choice answers."""
    return _slot(choice), getattr(choice, "question", None)


def _last_output(latest_first: Iterable[e.AnyEntry]) -> str:
    """An open question counts as an output, and so does a turn's end other than success."""
    answered, is_over = set(), False
    for entry in latest_first:
        match entry:
            case e.Mend():  # the failure before it no longer stands
                return ""
            case e.HumanResponse():
                answered.add(entry.question)
            case e.Say(captured=False, held=False) | e.TaskResult() | e.Halt():
                return entry_label(entry)
            case e.TurnEnd(status="failed" | "cancelled"):
                return entry_label(entry)
            case e.TurnEnd():
                is_over = True
            case e.AskHuman() if not is_over and f"q{entry.seq}" not in answered:
                return entry_label(entry)
    return ""
