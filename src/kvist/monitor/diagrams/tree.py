"""The tree diagram: a session with its ancestors, forks and branches. Start at `tree_of`.

Each session and each branch is a line, which splits from another line just after some entry. The
tree shows a line as the points where other lines split from it, in order, and then a leaf.

A family can be deeper than Python's recursion limit, so nothing here recurses.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kvist.core import entries as e
from kvist.engine.journal import read_log
from kvist.errors import StoreError
from kvist.history.overview import replaced_in
from kvist.monitor.diagrams.branches import Branch, own_branches
from kvist.monitor.diagrams.choices import (
    Step,
    choice_labels,
    choice_of,
    distinct_labels,
    is_choice,
    later_differences,
)
from kvist.monitor.diagrams.labels import entry_label
from kvist.monitor.diagrams.marks import UNMARKED, Mark, marks_in
from kvist.monitor.diagrams.outputs import FIRST_PAGE, back_from, last_output
from kvist.monitor.log_cache import cached_log
from kvist.stores.protocol import SessionRecord, Store

MAX_SESSIONS = 1000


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
        self.logs = {id: cached_log(store, record) for id, record in family.items()}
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
            branches = own_branches(self.logs[record.id], record.inherited, record.length)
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
                logs = {id: self._whole(id) for id in group}
                steps |= later_differences({id: log for id, log in logs.items() if log}, at, steps)
        uses = Counter(step.text for step in steps.values())
        return {
            id: Step(self._qualified(f"{id}: {text}" if uses[text] > 1 else text, id, seq), seq)
            for id, (text, seq) in steps.items()
        }

    def _mark(self, session: str, seq: int) -> Mark:
        until = min(seq, self.family[session].length)
        return marks_in(self.logs[session], until).get(seq, UNMARKED)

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
        return last_output(self.logs[session], length, {line.stack for line in aside})

    def _after(self, session: str, seq: int) -> Iterator[e.AnyEntry]:
        size, length = FIRST_PAGE, self.family[session].length
        while page := self._read(session, seq, min(seq + size, length)):
            yield from page
            seq, size = seq + size, size * 2

    def _back_from(self, session: str, seq: int) -> Iterator[e.AnyEntry]:
        with suppress(StoreError):
            yield from back_from(self.store, session, seq)

    def _whole(self, session: str) -> list[e.AnyEntry]:
        try:
            return self.logs[session].entries(self.family[session].length)
        except StoreError:
            return []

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
