"""A session's family as a decision tree.

Each session and each branch is a line, which leaves another line just after some entry. A line is
drawn as the places where others leave it, in order, and then a leaf. Nothing here recurses.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kvist.core import entries as e
from kvist.engine.journal import read_log
from kvist.errors import StoreError
from kvist.monitor.pictures.branches import Branch, own_branches
from kvist.monitor.pictures.gists import entry_gist
from kvist.stores.protocol import SessionRecord, Store

MAX_SESSIONS = 1000
_NEARBY = 24  # how many entries are searched for a choice, its question or a last output


@dataclass
class Edge:
    """What a path chose, and the entry that says so."""

    kind: Literal["original", "fork", "branch"]
    text: str
    session: str
    seq: int | None = None


@dataclass
class Node:
    """A place where paths part, or the end of one. `parent` is an index into the tree's nodes."""

    kind: Literal["question", "tool", "model", "agent", "entry", "session", "branch"]
    text: str
    session: str
    seq: int
    stack: str = ""
    status: str | None = None
    parent: int | None = None
    edge: Edge | None = None
    current: bool = False


@dataclass
class Tree:
    """`nodes` are in depth-first order. `orphaned` says that the eldest has lost its parent."""

    nodes: list[Node]
    orphaned: bool
    omitted: int


class _Line(NamedTuple):
    """A session, or the branch on `stack` that its entry `seq` made."""

    session: str
    seq: int = 0
    stack: str = ""


@dataclass
class _Parting:
    forks: list[str] = field(default_factory=list)
    branches: list[_Line] = field(default_factory=list)


def tree_of(
    store: Store, current: SessionRecord, status_of: Callable[[SessionRecord], str]
) -> Tree:
    records = {record.id: record for record in store.sessions()} | {current.id: current}
    eldest, family = _family(records, current)
    kept = {record.id: record for record in family[:MAX_SESSIONS]}
    statuses = {id: status_of(record) for id, record in kept.items()}
    nodes = _Grower(store, kept, statuses).grow()
    own = (
        n for n, node in enumerate(nodes) if (node.kind, node.session) == ("session", current.id)
    )
    index = next(own, None)
    while index is not None:
        nodes[index].current, index = True, nodes[index].parent
    return Tree(nodes, eldest.inherited > 0, len(family) - len(kept))


def _family(
    records: dict[str, SessionRecord], current: SessionRecord
) -> tuple[SessionRecord, list[SessionRecord]]:
    """The eldest, and all of them: the ancestors first, and any other after its parent."""
    ancestors = {current.id: current}
    eldest = current
    while eldest.parent in records and eldest.parent not in ancestors:
        eldest = records[eldest.parent]
        ancestors[eldest.id] = eldest
    forks = defaultdict(list)
    for record in records.values():
        if record.id not in ancestors:
            forks[record.parent].append(record)
    family = list(reversed(ancestors.values()))
    for record in family:  # it grows as it is walked
        family.extend(forks[record.id])
    return eldest, family


class _Grower:
    def __init__(
        self, store: Store, family: dict[str, SessionRecord], statuses: dict[str, str]
    ) -> None:
        self.store, self.family, self.statuses = store, family, statuses
        self.eldest = next(iter(family))
        self.partings: dict[_Line, dict[int, _Parting]] = defaultdict(lambda: defaultdict(_Parting))
        self.branches: dict[_Line, Branch] = {}
        for record in sorted(family.values(), key=lambda record: record.created):
            if record.parent and record.id != self.eldest:
                origin = _Line(self._writer(record.parent, record.inherited))
                self.partings[origin][record.inherited].forks.append(record.id)
            self._add_branches(record)

    def grow(self) -> list[Node]:
        nodes: list[Node] = []
        # Each is a line, the entry after which it goes on, and the node and edge that lead there.
        todo: list[tuple[_Line, int, int | None, Edge | None]]
        todo = [(_Line(self.eldest), -1, None, None)]
        while todo:
            line, after, parent, edge = todo.pop()
            at = min((seq for seq in self.partings[line] if seq > after), default=None)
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
            self.partings[origin][branch.at].branches.append(line)

    def _writer(self, session: str, seq: int) -> str:
        """The session that wrote entry `seq` of this one, or else the eldest that is left."""
        record = self.family[session]
        while record.parent and record.id != self.eldest and seq <= record.inherited:
            record = self.family[record.parent]
        return record.id

    def _decision(self, line: _Line, at: int) -> tuple[Node, Edge, list[tuple[_Line, Edge]]]:
        parting = self.partings[line][at]
        sessions = [line.session, *parting.forks] if parting.forks else []
        choices = {session: self._choice(session, at) for session in sessions}
        node = next(
            filter(None, (self._asked(id, choice) for id, choice in choices.items() if choice)),
            None,
        )
        if not node:
            before = "".join(map(entry_gist, self._read(line.session, at - 1, at)))
            node = Node("entry", before, line.session, max(at, 1))
        onward = Edge("original", "as it was", line.session)
        if choice := choices.get(line.session):
            onward.text, onward.seq = entry_gist(choice), choice.seq
        others = []
        for fork in parting.forks:
            choice = choices[fork]
            text, seq = (entry_gist(choice), choice.seq) if choice else ("nothing chosen yet", None)
            others.append((_Line(fork), Edge("fork", text, fork, seq)))
        for other in parting.branches:
            prompt = self.branches[other].prompt
            others.append((other, Edge("branch", prompt, other.session, other.seq)))
        return node, onward, others

    def _choice(self, session: str, at: int) -> e.AnyEntry | None:
        """The first entry after `at` that could have been otherwise."""
        kinds = (
            e.HumanResponse | e.ToolResult | e.OracleResponse | e.OracleFailure | e.AgentResult
            | e.TurnStart | e.OutsideInput | e.Configure
        )  # fmt: skip
        following = self._read(session, at, at + _NEARBY)
        return next((entry for entry in following if isinstance(entry, kinds)), None)

    def _asked(self, session: str, choice: e.AnyEntry) -> Node | None:
        """The question or call that `choice` is the answer to, if it is one."""
        match choice:
            case e.HumanResponse():
                seq = int(choice.question.removeprefix("q"))
                text = "".join(map(entry_gist, self._read(session, seq - 1, seq)))
                return Node("question", text, session, seq)
            case e.ToolResult():
                for entry in reversed(self._read(session, choice.seq - _NEARBY, choice.seq - 1)):
                    is_call = isinstance(entry, e.ToolCall | e.ToolResult)
                    if is_call and _slot(entry) == _slot(choice):
                        if isinstance(entry, e.ToolCall):
                            return Node("tool", entry_gist(entry), session, entry.seq)
                        break
                return Node("tool", choice.tool, session, choice.seq)
            case e.OracleResponse() | e.OracleFailure():
                return Node("model", f"The reply on {choice.stack}", session, choice.seq)
            case e.AgentResult():
                return Node("agent", f"The answer of {choice.agent}", session, choice.seq)
        return None

    def _leaf(self, line: _Line) -> Node:
        status = self.statuses[line.session]
        if branch := self.branches.get(line):
            seq, status = branch.last or branch.seq, branch.status or status
            return Node("branch", branch.output, line.session, seq, line.stack, status)
        length = self.family[line.session].length
        return Node("session", self._output(line.session, length), line.session, length, "", status)

    def _output(self, session: str, length: int) -> str:
        """Its last, apart from those of its branches, which have leaves of their own."""
        aside = [line for line in self.branches if line.session == session and "#" in line.stack]
        stacks = {line.stack for line in aside}
        for end in sorted({length, *(line.seq for line in aside)}, reverse=True):
            tail = self._read(session, end - _NEARBY, end)
            for output in _outputs([entry for entry in tail if entry.stack not in stacks]):
                return output
        return ""

    def _read(self, session: str, after: int, until: int) -> list[e.AnyEntry]:
        try:
            return read_log(self.store, session, max(after, 0), until)
        except StoreError:
            return []


def _slot(entry: e.AnyEntry) -> tuple[str, int | None]:
    return entry.stack, getattr(entry, "slot", None)


def _outputs(tail: list[e.AnyEntry]) -> Iterator[str]:
    """The latest first. An open question counts as one."""
    answered = {entry.question for entry in tail if isinstance(entry, e.HumanResponse)}
    for entry in reversed(tail):
        match entry:
            case e.Say(captured=False) | e.TaskResult() | e.Halt() | e.TurnEnd(error=str()):
                yield entry_gist(entry)
            case e.AskHuman() if f"q{entry.seq}" not in answered:
                yield entry_gist(entry)
